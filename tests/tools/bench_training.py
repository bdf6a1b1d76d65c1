"""Prints what cutrace costs a training step on a real GPU. Usage: bench_training.py CUTRACE [FLAGS | TOOL]...

Step times drift by several percent, and differ between processes. So several processes of each kind stay alive and take
turns, and each turn is compared with the untraced ones of its own round. With JAX=1 in the environment, the step is a
Flax model's.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

IS_JAX = "JAX" in os.environ
WORKLOAD = Path(__file__).resolve().parent.parent / "programs/bench" / ("jax_training.py" if IS_JAX else "training.py")
UNTRACED = "untraced"
STEP_TIME = "step_ms="
# The large step leaves room on the GPU for fewer processes, and varies less.
COPIES = 2 if "LARGE" in os.environ else 5
ROUNDS = 12
STEPS = 20 if IS_JAX else 5


def is_cutrace(kind: str) -> bool:
    """Any other kind is the untraced program, or the command of another tool."""
    return not kind or kind.startswith("-")


class Worker:
    def __init__(self, kind: str, cutrace: str, prefix: Path) -> None:
        self.kind, self.prefix = kind, prefix
        if is_cutrace(kind):
            tracer = [cutrace, "run", *kind.split(), "-o", str(prefix), "--json", f"{prefix}.json", "--"]
        else:
            tracer = [] if kind == UNTRACED else kind.split()
        command = [*tracer, sys.executable, str(WORKLOAD)]
        self.process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
        )

    def begin(self, steps: int) -> None:
        print(steps, file=self.process.stdin, flush=True)

    def milliseconds(self) -> float:
        assert self.process.stdout
        # Another tool may print lines of its own.
        for line in self.process.stdout:
            if line.startswith(STEP_TIME):
                return float(line.removeprefix(STEP_TIME))
        sys.exit(f"the training step failed under `{self.kind or 'cutrace run'}`")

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
    # One process of another tool is enough, where it is many times slower.
    copies = kinds + [kind for kind in kinds if kind == UNTRACED or is_cutrace(kind)] * (COPIES - 1)
    if IS_JAX:
        # One process compiles for all, so that all run the same kernels.
        os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(folder / "compiled"))
        subprocess.run([sys.executable, str(WORKLOAD)], input="1\n", stdout=subprocess.DEVNULL, text=True, check=True)
    workers = [Worker(kind, cutrace, folder / str(at)) for at, kind in enumerate(copies)]
    for worker in workers:
        worker.begin(40)
    for worker in workers:
        worker.milliseconds()

    ratios: dict[str, list[float]] = {kind: [] for kind in kinds}
    milliseconds: dict[str, list[float]] = {kind: [] for kind in kinds}
    for _ in range(ROUNDS):
        times = [(worker.kind, worker.take_turn()) for worker in workers]
        untraced = statistics.median(taken for kind, taken in times if kind == UNTRACED)
        for kind, taken in times:
            ratios[kind].append(taken / untraced)
            milliseconds[kind].append(taken)

    for worker in workers[: len(kinds)]:
        ending = worker.seconds_to_end()
        low, middle, high = statistics.quantiles(ratios[worker.kind])
        size = f" bytes_a_call={worker.bytes_a_call():.1f}" if is_cutrace(worker.kind) else ""
        ratio = f"step={middle:.3f} ({low:.3f} to {high:.3f}) step_ms={statistics.median(milliseconds[worker.kind]):.1f}"
        print(f"{worker.kind or 'default':36} {ratio} exit_seconds={ending:.2f}{size}")
    for worker in workers:
        worker.process.terminate()
    for worker in workers:
        worker.process.wait()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1], sys.argv[2:], Path(scratch))
