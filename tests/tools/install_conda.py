"""Installs packages of conda-forge into a folder. Usage: install_conda.py FOLDER PACKAGE[=VERSION]...

CONDA_SUBDIR names another platform than this machine's, such as linux-aarch64.
"""

import asyncio
import os
import sys

from rattler import Platform, VirtualPackage, install, solve


async def main(folder: str, packages: list[str]) -> None:
    platform = Platform(os.environ.get("CONDA_SUBDIR") or str(Platform.current()))
    platforms = [platform, Platform("noarch")]
    records = await solve(["conda-forge"], packages, platforms=platforms, virtual_packages=VirtualPackage.detect())
    await install(records, folder, platform=platform, show_progress=False)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], sys.argv[2:]))
    # rattler's threads can crash the interpreter while it shuts down.
    os._exit(0)
