"""Prints what cutrace costs a training step on a real GPU. Usage: bench_training.py CUTRACE [FLAG...]

Step times drift by several percent, and differ between processes. So several processes of each kind stay alive and take
turns, and each turn is compared with the untraced ones of its own round.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

WORKLOAD = Path(__file__).resolve().parent.parent / "programs/bench/training.py"
UNTRACED = "untraced"
COPIES = 5
ROUNDS = 12
STEPS = 5


class Worker:
    def __init__(self, kind: str, cutrace: str, prefix: Path) -> None:
        self.kind, self.prefix = kind, prefix
        tracer = [cutrace, "run", *kind.split(), "-o", str(prefix), "--json", f"{prefix}.json", "--"]
        command = [*(tracer if kind != UNTRACED else []), sys.executable, str(WORKLOAD)]
        self.process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
        )

    def begin(self, steps: int) -> None:
        print(steps, file=self.process.stdin, flush=True)

    def milliseconds(self) -> float:
        assert self.process.stdout
        return float(self.process.stdout.readline())

    def take_turn(self) -> float:
        self.begin(STEPS)
        return self.milliseconds()

    def seconds_to_end(self) -> float:
        start = time.perf_counter()
        self.process.communicate()
        return time.perf_counter() - start

    def bytes_a_call(self) -> float:
        calls: int = json.loads(self.prefix.with_suffix(".json").read_text())["summary"]["calls"]
        return self.prefix.with_suffix(".cutrace").stat().st_size / calls


def main(cutrace: str, flags: list[str], folder: Path) -> None:
    kinds = [UNTRACED, "", *flags]
    workers = [Worker(kind, cutrace, folder / str(at)) for at, kind in enumerate(kinds * COPIES)]
    for worker in workers:
        worker.begin(40)
    for worker in workers:
        worker.milliseconds()

    ratios: dict[str, list[float]] = {kind: [] for kind in kinds}
    for _ in range(ROUNDS):
        times = [(worker.kind, worker.take_turn()) for worker in workers]
        untraced = statistics.median(taken for kind, taken in times if kind == UNTRACED)
        for kind, taken in times:
            ratios[kind].append(taken / untraced)

    for worker in workers[: len(kinds)]:
        ending = worker.seconds_to_end()
        low, middle, high = statistics.quantiles(ratios[worker.kind])
        size = f" bytes_a_call={worker.bytes_a_call():.1f}" if worker.kind != UNTRACED else f" step_ms={untraced:.1f}"
        print(f"{worker.kind or 'default':11}step={middle:.3f} ({low:.3f} to {high:.3f}) exit_seconds={ending:.2f}{size}")
    for worker in workers:
        worker.process.terminate()
    for worker in workers:
        worker.process.wait()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1], sys.argv[2:], Path(scratch))
