"""Prints the seconds that the advice gives for each program of tests/programs/time, and what its fix then gains.

Usage: bench_advice.py CUTRACE. It needs nvcc and a GPU that nothing else uses.
"""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

PROGRAMS = Path(__file__).resolve().parent.parent / "programs/time"


def measure(cutrace: str, source: Path, flags: list[str], folder: Path) -> tuple[float, float]:
    """The seconds that the program's steps take, and those that the advice of its rule calls lost."""

    def output(*command: str | Path) -> str:
        return subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout

    output("nvcc", "-g", "-arch=native", *flags, source, "-o", "app")
    seconds = output(cutrace, "run", "--gpu", "--no-timeline", "-o", "app", "--", "./app").removeprefix("seconds=")
    output(cutrace, "stats", "--json", "stats.json", "app.cutrace")
    rules = re.findall(r"^// RULE: (.*)", source.read_text(), re.MULTILINE)
    advice = json.loads((folder / "stats.json").read_text())["advice"]
    return float(seconds), sum(row["seconds_lost"] for row in advice if row["rule"] in rules)


def main(cutrace: str, folder: Path) -> None:
    for source in sorted(PROGRAMS.glob("*.cu")):
        (slow, lost), (fast, still_lost) = (measure(cutrace, source, flags, folder) for flags in ([], ["-DFIXED"]))
        print(f"{source.stem:32}advice={lost:.3f} gain={slow - fast:.3f} advice_once_fixed={still_lost:.3f}", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(str(Path(sys.argv[1]).resolve()), Path(scratch))
