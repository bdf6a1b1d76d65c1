"""Prints how the collector's time and memory grow with the size of a program. Usage: bench_growth.py CUTRACE FOLDER [BASELINE]

FOLDER has what scripts/bench has built. BASELINE is another cutrace to compare with. Each figure but those of the
long traces is the median of several runs.
"""

import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

RUNS = 3
RUNS_IN_TURNS = 7
COLLECTIVES = 1000


class Cost(NamedTuple):
    seconds: float
    """The processor time of the command and its children."""
    own_seconds: float
    megabytes: float
    """The peak memory of the largest of them."""


def run_once(command: list[str], **variables: str) -> Cost:
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, env=os.environ | variables)
    os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
    user, system = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit(f"bench_growth: {' '.join(command[:12])} failed")
    return Cost(usage.ru_utime + usage.ru_stime, (int(user) + int(system)) / os.sysconf("SC_CLK_TCK"), usage.ru_maxrss * 1024 / 1e6)


def median(costs: list[Cost]) -> Cost:
    return Cost(*map(statistics.median, zip(*costs)))


class Bench:
    def __init__(self, cutrace: str, built: Path, scratch: Path) -> None:
        self.cutrace, self.built, self.scratch = cutrace, built, scratch

    def run(self, cutrace: str, scenario: str, count: int, *flags: str) -> Cost:
        command = [cutrace, "run", "--no-timeline", "-o", str(self.scratch / "run"), *flags, "--", str(self.built / "growth")]
        return run_once([*command, scenario, str(count)], LD_LIBRARY_PATH=str(self.built / "instant"))

    def cost(self, scenario: str, count: int, *flags: str) -> Cost:
        return median([self.run(self.cutrace, scenario, count, "--require-complete", *flags) for _ in range(RUNS)])

    def growth(self) -> None:
        def compare(what: str, larger: Cost, smaller: Cost) -> None:
            print(f"  {what}: {larger.seconds / smaller.seconds:.1f} times ({larger.seconds:.2f} s, {smaller.seconds:.2f} s)")

        cost = self.cost
        compare("device waits beside 200 idle streams, against none", cost("idle-streams", 200), cost("idle-streams", 0))
        compare("updating 50,000 graph nodes, against 5,000", cost("updated-nodes", 50_000), cost("updated-nodes", 5_000))
        print(f"  a million live allocations: {cost('allocations', 1_000_000).megabytes:.0f} MB")
        sarif = self.scratch / "run.sarif"
        peak = cost("findings", 10_000, "--sarif", str(sarif)).megabytes
        print(f"  10,000 findings with --sarif: {peak:.0f} MB, and a file of {sarif.stat().st_size / 1e6:.0f} MB")
        entries = self.scratch / "entries.toml"
        entries.write_text("".join(f'[[suppress]]\nfunction = "other_{at}"\n' for at in range(10_000)))
        matched = cost("findings", 10_000, "--suppressions", str(entries))
        compare("10,000 findings with 10,000 suppressions, against none", matched, cost("findings", 10_000))

    def keep(self) -> None:
        for count in [1_000_000, 10_000_000]:
            print(f"  {count:,} rounds of churn under --keep 2MB: {self.cost('churn', count, '--keep', '2MB').megabytes:.0f} MB")

    def long_traces(self) -> None:
        trace = str(self.scratch / "long.cutrace")
        for calls in os.environ.get("CALLS", "10000000 100000000").split():
            record = [self.cutrace, "run", "--gpu", "--require-complete", "--no-timeline", "-o", str(self.scratch / "long")]
            simulator = {"LD_LIBRARY_PATH": str(self.built / "sim"), "CUDA_HOME": str(self.built / "sim/toolkit")}
            run_once([*record, str(self.built / "long-run"), calls], **simulator)
            for name, *traces in [("stats", trace), ("diff --time", trace, trace)]:
                cost = run_once([self.cutrace, *name.split(), *traces])
                print(f"  {name} on {int(calls):,} calls with GPU times: {cost.seconds:.0f} s, {cost.megabytes:.0f} MB", flush=True)

    def ranks(self) -> None:
        for size in [256, 1024]:
            job = {"LD_LIBRARY_PATH": str(self.built / "sim"), "SIM_NCCL_ALONE": "1", "WORLD_SIZE": str(size)}
            program = [str(self.built / "job"), "job", "count", "7", str(COLLECTIVES)]
            for rank in range(size):
                run_once([self.cutrace, "run", "--no-timeline", "-o", str(self.scratch / "%r"), *program], RANK=str(rank), **job)
            report = self.scratch / "report.json"
            traces = [str(self.scratch / f"{rank}.cutrace") for rank in range(size)]
            cost = median([run_once([self.cutrace, "report", "--require-complete", "--json", str(report), *traces]) for _ in range(RUNS)])
            if "collective-mismatch" not in report.read_text():
                sys.exit("bench_growth: the report lacks the mismatch")
            print(f"  report on {size:,} ranks of {COLLECTIVES:,} collectives each: {cost.seconds:.2f} s, {cost.megabytes:.0f} MB")

    def beside(self, baseline: str) -> None:
        for scenario, count in [("repeated-launches", 5_000_000), ("distinct-launches", 2_000_000), ("churn", 1_000_000)]:
            turns = [[self.run(cutrace, scenario, count) for cutrace in (self.cutrace, baseline)] for _ in range(RUNS_IN_TURNS)]
            own, other = (statistics.median(cost.own_seconds for cost in costs) for costs in zip(*turns))
            print(f"  the collector's time on {scenario}, {count:,} rounds: {own / other:.2f} of the baseline's ({own:.2f} s, {other:.2f} s)")


def main(cutrace: str, built: str, baseline: str = "") -> None:
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(cutrace, Path(built).resolve(), Path(scratch))
        if baseline:
            bench.beside(baseline)
        else:
            print("  SKIPPED: BASELINE names no other cutrace to compare with")
        bench.growth()
        bench.keep()
        bench.ranks()
        bench.long_traces()


if __name__ == "__main__":
    main(*sys.argv[1:])
