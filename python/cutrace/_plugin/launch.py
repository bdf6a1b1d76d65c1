"""Starts pytest again under `cutrace run`, since the library has to be loaded before anything else in a process."""

from __future__ import annotations

import os
import shlex
import shutil
import subprocess
import sys
import traceback
from contextlib import suppress
from importlib import metadata

import pytest

from cutrace._traced import IS_TRACED

_OWN_FLAG = "--pytest"
_OLDEST_PYTEST = 8


def restart_command(config: pytest.Config) -> None:
    """Replaces this process, if it is the `pytest` command. Any other program would repeat what it has done so far."""
    words = config.known_args_namespace.cutrace_options or []
    callers = {frame.f_code.co_name for frame, _ in traceback.walk_stack(None)}
    is_command = callers & {"console_main", "_console_main"} and config.invocation_params.args == tuple(sys.argv[1:])
    if is_command and _needs_launch(words):
        command = _traced([sys.executable, *sys.orig_argv[1:]], words)
        sys.stdout.flush()
        os.execv(command[0], command)


def run_in_child(config: pytest.Config) -> int | None:
    """Runs the session of `pytest.main` in a traced child, and returns its exit code. `None` if this process is traced."""
    words = config.option.cutrace_options or []
    if not _needs_launch(words):
        return None
    if config.invocation_params.plugins:
        raise pytest.UsageError(
            "--cutrace cannot take plugin objects to another process; start this program with `cutrace run --`"
        )
    main = f"import sys; sys.path[:] = {list(map(str, sys.path))!r}; import pytest; sys.exit(pytest.main(sys.argv[1:]))"
    sys.stdout.flush()
    child = subprocess.Popen(_traced([sys.executable, "-c", main, *map(str, config.invocation_params.args)], words))
    while child.returncode is None:
        # Ctrl-C reaches the child too, which then writes its summary.
        with suppress(KeyboardInterrupt):
            child.wait()
    return child.returncode if child.returncode >= 0 else 128 - child.returncode


def _needs_launch(options: list[str]) -> bool:
    if sys.platform != "linux":
        raise pytest.UsageError("--cutrace needs Linux; here, use `cutrace run -- pytest`")
    if int(pytest.__version__.partition(".")[0]) < _OLDEST_PYTEST:
        raise pytest.UsageError(f"--cutrace needs pytest {_OLDEST_PYTEST} or later")
    is_launched = _OWN_FLAG in os.environ.get("CUTRACE_SESSION_COMMAND", "").split()
    if not IS_TRACED:
        # An xdist worker on another machine has its channel open already, so it cannot start again.
        if is_launched or _is_xdist_worker():
            raise pytest.UsageError("--cutrace cannot trace this process: it is a remote worker, or ignores LD_PRELOAD")
        return True
    from cutrace import _library
    from cutrace._plugin.phases import is_inside_test

    if not _library.IS_OWN:
        raise pytest.UsageError(
            "--cutrace cannot work under an older cutrace; use the command that came with the package"
        )
    if not _library.collector_name() or is_inside_test():
        return True
    if options and not is_launched:
        raise pytest.UsageError("pytest runs under `cutrace run` already, so give that command the --cutrace-options")
    return False


def _is_xdist_worker() -> bool:
    """The variable alone would not tell, since a worker's children inherit it."""
    return sys.argv[0] == "-c" and "execnet.gateway_base" in sys.modules and "PYTEST_XDIST_WORKER" in os.environ


def _traced(command: list[str], options: list[str]) -> list[str]:
    try:
        words = [word for text in options for word in shlex.split(text)]
    except ValueError as error:
        raise pytest.UsageError(f"--cutrace-options: {error}") from None
    # With these, `cutrace run` would succeed without running the tests.
    if refused := {"--", "-h", "--help"}.intersection(words):
        raise pytest.UsageError(
            f"--cutrace-options cannot have `{refused.pop()}`; `cutrace run --help` lists the options"
        )
    return [_find_command(), "run", _OWN_FLAG, *words, "--", *command]


def _find_command() -> str:
    """The one that came with this package, whose environment need not be on the PATH."""
    files = (file for package in metadata.distributions(name="cutrace") for file in package.files or ())
    scripts = [str(file.locate()) for file in files if file.name == "cutrace"]
    # `pip install --target` records a path that does not exist.
    for script in [*scripts, "cutrace"]:
        if found := shutil.which(script):
            return found
    raise pytest.UsageError("--cutrace cannot find the `cutrace` command; put it on the PATH")
