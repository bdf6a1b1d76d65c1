"""Tests the pool sources against real wheels. Usage: check_allocators.py CUTRACE [PACKAGE==VERSION...]

TensorFlow's and RMM's allocators run over the simulated driver's memory. JAX's plugin needs a GPU to make a pool, so it is
only loaded, and its vtable is read back.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

TESTS = Path(__file__).resolve().parent.parent
PACKAGES = [
    *("jax-cuda12-pjrt==0.4.38", "jax-cuda12-pjrt==0.6.2", "jax-cuda13-pjrt==0.11.2", "jax-cuda13-pjrt==0.12.1"),
    *("tensorflow==2.16.2", "tensorflow==2.19.1", "tensorflow==2.22.1"),
    *("librmm-cu13==25.12.0", "librmm-cu13==26.6.0", "librmm-cu13==26.8.0", "librmm-cu13==26.10.0"),
]
PLATFORMS = ["manylinux2014_x86_64", *(f"manylinux_2_{minor}_x86_64" for minor in (24, 27, 28))]
RMM_NEEDS = ["rapids-logger", "nvidia-cuda-runtime==13.0.96", "nvidia-cuda-crt==13.0.88"]
COUNT_PATCHED_SLOTS = """
import ctypes, sys
path, vtable, size, entry = sys.argv[1], *(int(number, 16) for number in sys.argv[2:])
bias = ctypes.cast(ctypes.CDLL(path, 1).GetPjrtApi, ctypes.c_void_p).value - entry
ranges = [line.split()[0].split("-") for line in open("/proc/self/maps") if "libcutrace" in line]
slots = (ctypes.c_size_t * (size // 8)).from_address(bias + vtable)
print(sum(int(start, 16) <= slot < int(end, 16) for slot in slots for start, end in ranges))
"""

# What was checked, what was seen, and what was expected.
Checks = Iterator[tuple[str, object, object]]


def output(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


class Lab:
    def __init__(self, cutrace: Path, simulator: Path, folder: Path) -> None:
        self.cutrace, self.simulator, self.folder = cutrace, simulator, folder

    def unpack(self, *packages: str) -> None:
        platforms = (f"--platform={platform}" for platform in PLATFORMS)
        download = ["-m", "pip", "download", "-q", "--no-deps", "--only-binary=:all:", "--python-version=3.12"]
        output(sys.executable, *download, *platforms, f"--dest={self.folder}", *packages)
        for wheel in self.folder.glob("*.whl"):
            with zipfile.ZipFile(wheel) as archive:
                archive.extractall(self.folder)

    def build(self, source: str, *flags: str) -> None:
        linked = [f"-L{self.simulator}", "-l:libcudart.so.13"]
        output("g++", "-g1", "-w", "-DNDEBUG", TESTS / "programs/pools" / source, *flags, *linked, f"-o{self.folder}/app")

    def library(self, folder: str, name: str) -> list[str]:
        return [f"-L{self.folder / folder}", f"-Wl,--disable-new-dtags,-rpath,{self.folder / folder}", f"-l:{name}"]

    def trace(self, *program: str) -> tuple[str, list[str], bool]:
        """What the program printed, the rules of its errors and warnings, and whether the run was complete."""
        command = [str(self.cutrace), "run", "--no-timeline", "-o", "out", "--json", "report.json", "--", *program]
        environment = {**os.environ, "LD_LIBRARY_PATH": str(self.simulator)}
        run = subprocess.run(command, cwd=self.folder, env=environment, capture_output=True, text=True, check=False)
        report = json.loads((self.folder / "report.json").read_text())
        rules = [finding["rule"] for finding in report["findings"] if finding["severity"] != "note"]
        return run.stdout, rules, report["summary"]["complete"]

    def blocks(self) -> tuple[list[int], int]:
        """The sizes of the last run's blocks, and the bytes that those which were never freed take in their pool."""
        sizes, live = [], {}
        changes = r"block (?:allocated|freed): address=(\w+)(?:, size=(\d+), pool_size=(\d+))?"
        for address, size, pool_size in re.findall(changes, output(self.cutrace, "dump", self.folder / "out.cutrace")):
            sizes += [int(size)] if size else []
            live[address] = int(pool_size or 0)
        return sizes, sum(live.values())


def check_jax(lab: Lab, package: str) -> Checks:
    lab.unpack(package)
    plugin = next(lab.folder.glob("jax_plugins/*/xla_cuda_plugin.so"))
    symbols = output("nm", "--print-size", plugin)
    vtable = re.findall(r"\n(\w{16}) (\w{16}) . _ZTVN3tsl12BFCAllocatorE\n", symbols)[0]
    entry = re.findall(r"\n(\w{16}) \w{16} . GetPjrtApi\b", symbols)[0]
    # The plugin aborts as it is loaded if it finds the simulated runtime.
    program = ["env", "-u", "LD_LIBRARY_PATH", sys.executable, "-c", COUNT_PATCHED_SLOTS, str(plugin), *vtable, entry]
    yield "patched slots", lab.trace(*program)[0], "2\n"


def check_tensorflow(lab: Lab, package: str) -> Checks:
    lab.unpack(package)
    library = lab.library("tensorflow", "libtensorflow_framework.so.2")
    lab.build("real-tensorflow.cpp", "-std=c++17", f"-I{lab.folder}/tensorflow/include", *library)
    printed, rules, is_complete = lab.trace("./app")
    sizes, live = lab.blocks()
    yield "a correct program", (rules, is_complete, sizes), ([], True, [4004, 1, 1000, 70000, 3000])
    yield "live bytes", f"bytes_in_use={live}\n", printed
    for mistake in ("use-after-free", "out-of-memory"):
        yield mistake, lab.trace("./app", mistake)[1], [mistake]


def check_rmm(lab: Lab, package: str) -> Checks:
    lab.unpack(package, *RMM_NEEDS)
    headers = ["librmm/include/rapids", "librmm/include", "rapids_logger/include", "nvidia/cu13/include"]
    libraries = [*lab.library("librmm/lib64", "librmm.so"), *lab.library("rapids_logger/lib64", "librapids_logger.so")]
    flags = ["-std=c++20", "-DSIMULATED", "-DLIBCUDACXX_ENABLE_EXPERIMENTAL_MEMORY_RESOURCE"]
    lab.build("real-rmm.cpp", *flags, *(f"-I{lab.folder / it}" for it in headers), *libraries)
    is_seen_whole = [int(part) for part in package.split("==")[1].split(".")] >= [26, 6]
    yield "no pool", (*lab.trace("./app", "plain")[1:], lab.blocks()), ([], True, ([], 0))
    blocks = ([4004, 1024] if is_seen_whole else [4004], 0)
    yield "a pool", (*lab.trace("./app", "pool")[1:], lab.blocks()), ([], is_seen_whole, blocks)
    for mistake in ["out-of-memory", "use-after-free"][: 1 + is_seen_whole]:
        yield mistake, lab.trace("./app", "pool", mistake)[1], [mistake]
    print(f"{package}: SKIPPED: the arena and the resources without a pool, which need a real GPU")


def main(cutrace: Path, packages: list[str], scratch: Path) -> bool:
    output("make", "--silent", "-C", TESTS / "sim", f"OUT={scratch}/sim")
    has_failed = False
    for package in packages:
        check = {"jax": check_jax, "tensorflow": check_tensorflow, "librmm": check_rmm}[re.split("[-=]", package)[0]]
        with tempfile.TemporaryDirectory(dir=scratch) as folder:
            for what, seen, expected in check(Lab(cutrace, scratch / "sim", Path(folder)), package):
                has_failed |= seen != expected
                print(f"{package}: {what}:", "ok" if seen == expected else f"FAILED: {seen!r}, not {expected!r}", flush=True)
    return has_failed


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        sys.exit(main(Path(sys.argv[1]).resolve(), sys.argv[2:] or PACKAGES, Path(temporary)))
