"""Adds the `cutrace` command and its library to the wheel.

CUTRACE_BUILT names a command that is built already. Without it, cargo builds one, with the profile CUTRACE_PROFILE or
`release`. CUTRACE_PLATFORM is the wheel's platform tag, for a command that runs on more systems than this one.
CUTRACE_BUILT_LIBRARY names the library of a command that cannot run here.
"""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


# The number of its type parameters differs between releases of hatchling.
class NativeFiles(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._stage = TemporaryDirectory()
        stage = Path(self._stage.name)
        command = self._command(stage)
        build_data["shared_scripts"][str(command)] = command.name
        if sys.platform == "linux":
            # The command carries the library. With a copy in `../lib`, it needs no cache folder to unpack that into.
            environment = {**os.environ, "XDG_CACHE_HOME": str(stage)}
            library = os.environ.get("CUTRACE_BUILT_LIBRARY")
            if not library:
                library = subprocess.check_output([command, "lib-path"], env=environment, text=True).removesuffix("\n")
            copy = shutil.copyfile(library, stage / "libcutrace.so")
            build_data["shared_data"][str(copy)] = "lib/libcutrace.so"
        platform = os.environ.get("CUTRACE_PLATFORM") or sysconfig.get_platform().replace("-", "_").replace(".", "_")
        build_data.update(pure_python=False, tag=f"py3-none-{platform}")

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._stage.cleanup()

    def _command(self, stage: Path) -> Path:
        """Puts the command in `stage`, where no older library lies beside it."""
        command = stage / "bin" / ("cutrace.exe" if sys.platform == "win32" else "cutrace")
        if built := os.environ.get("CUTRACE_BUILT"):
            command.parent.mkdir()
            shutil.copy(built, command)
            return command
        if not shutil.which("cargo"):
            sys.exit("cutrace is built with Rust, and there is no `cargo` on the PATH; https://rustup.rs installs it")
        profile, source = os.environ.get("CUTRACE_PROFILE", "release"), Path(self.root, "collector")
        subprocess.run(
            ["cargo", "install", "--locked", "--profile", profile, "--path", source, "--root", stage], check=True
        )
        return command
