"""Time a job beside its limit and its peer, in one run."""

import statistics
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

Command = Sequence[str | Path]


@dataclass(frozen=True)
class Peer:
    name: str
    command: Command
    speedup: float  # how many times as fast we should be; below 1 allows us to be slower
    other: "Peer | None" = None  # another build of it, of which the faster counts


@dataclass(frozen=True)
class Job:
    name: str
    command: Command
    inputs: Sequence[Path] = ()  # what its limit reads; none for a job that has no limit
    within: float | None = None  # times the limit
    peer: Peer | None = None
    scales: bool = False  # it is bound by the processor, so two threads should be 1.7x one
    mebibytes: int = 64
    warms_up: bool = True


def peers_of(job: Job) -> list[Peer]:
    return [peer for peer in (job.peer, job.peer and job.peer.other) if peer]


@dataclass
class Sample:
    seconds: list[float] = field(default_factory=list)
    mebibytes: float = 0

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)


@dataclass(frozen=True)
class Bench:
    programs: Path  # the folder of the bench_ programs
    output: Path  # the one file that jobs write; it is removed before every run
    rounds: int

    def run(self, command: Command, sample: Sample) -> None:
        self.output.unlink(missing_ok=True)
        done = subprocess.run(
            [self.programs / "bench_watch", *command], capture_output=True, text=True
        )
        if done.returncode != 0:
            raise SystemExit(f"{' '.join(map(str, command))} failed:\n{done.stderr[-2000:]}")
        seconds, kibibytes = done.stdout.split()
        sample.seconds.append(float(seconds))
        sample.mebibytes = max(sample.mebibytes, int(kibibytes) / 1024)

    def race(self, job: Job) -> dict[str, Sample]:
        """Warm up, then run each contender once a round, with another one first each time."""
        if job.warms_up:
            self.run(job.command, Sample())
        written = self.output.stat().st_size if self.output.exists() else 0
        contenders = {"ours": job.command}
        if job.inputs:
            contenders["limit"] = [
                self.programs / "bench_limit",
                self.output,
                str(written),
                *job.inputs,
            ]
        contenders |= {peer.name: peer.command for peer in peers_of(job)}
        if job.scales:
            contenders["one"] = [*job.command, "--threads", "1"]

        samples = {name: Sample() for name in contenders}
        names = list(contenders)
        for turn in range(self.rounds):
            first = turn % len(names)
            for name in names[first:] + names[:first]:
                self.run(contenders[name], samples[name])
        self.output.unlink(missing_ok=True)
        return samples


HEADING = "| job | seconds | MiB | limit | peer | two threads | targets |\n" + "| --- " * 7 + "|"


def table_row(job: Job, samples: dict[str, Sample]) -> str:
    """A line of Markdown, under HEADING."""
    ours = samples["ours"]
    limit = peer = threads = ""
    missed = [f"{job.mebibytes} MiB"] if ours.mebibytes >= job.mebibytes else []
    if "limit" in samples:
        ratio = ours.median / samples["limit"].median
        limit = f"{ratio:.2f}x of {samples['limit'].median:.3f} s"
        if job.within and ratio > job.within:
            missed.append(f"{job.within}x the limit")
    if job.peer:
        seconds, name = min((samples[peer.name].median, peer.name) for peer in peers_of(job))
        ratio = seconds / ours.median
        peer = f"{ratio:.2f}x as fast as {name}, {seconds:.3f} s"
        if ratio < job.peer.speedup:
            missed.append(f"{job.peer.speedup:.3g}x the peer")
    if job.scales:
        ratio = samples["one"].median / ours.median
        threads = f"{ratio:.2f}x"
        if ratio < 1.7:
            missed.append("1.7x on two threads")
    verdict = "missed " + ", ".join(missed) if missed else "met"
    cells = [job.name, f"{ours.median:.3f}", f"{ours.mebibytes:.0f}", limit, peer, threads, verdict]
    return f"| {' | '.join(cells)} |"
