"""Quantize and compile, with hexcast and with ExecuTorch's CLI."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import geometric_mean, median

from cost import Cost, measure
from tools import EXECUTORCH, HEXCAST, UNCHECKED, Job, hexcast, quantize_and_compile

from .setup import Case, Setup, say
from .table import Table, median_and_spread, rounded

WIDE = ["resnet50", "mobilenetv2", "vit", "minilm"]
# On one sample, a single flipped rounding can move the SQNR by a few dB.
TOLERANCE_DB = 6


@dataclass
class Runs:
    costs: list[Cost] = field(default_factory=list)
    sqnr_db: float = 0

    def seconds(self) -> list[float]:
        return [cost.seconds for cost in self.costs]

    def megabytes(self) -> float:
        return max(cost.megabytes for cost in self.costs)


@dataclass
class Outcome:
    ours: Runs = field(default_factory=Runs)
    theirs: Runs = field(default_factory=Runs)
    warm: Runs = field(default_factory=Runs)
    warm_files_agree: bool = True
    checks: Runs = field(default_factory=Runs)

    def speedup(self) -> float:
        return median(self.theirs.seconds()) / median(self.ours.seconds())

    def warm_speedup(self) -> float:
        return median(self.ours.seconds()) / median(self.warm.seconds())

    def memory_share(self) -> float:
        return self.ours.megabytes() / self.theirs.megabytes()


def sqnr_on_emulator(case: Case, folder: Path) -> float:
    files = ["--float", case.model, "--compiled", folder / f"{case.name}_quantized.pte"]
    return float(hexcast("compare", "-i", case.evaluation(1), *files, "-o", folder)["sqnr_db"]["float_vs_compiled"])


def build_again(job: Job, folder: Path, outcome: Outcome) -> None:
    """With the cache that the cold build left."""
    files = [folder / f"{job.model.stem}_quantized.{kind}" for kind in ("pt2", "pte")]
    cold_files = [file.rename(file.with_name(f"cold{file.suffix}")) for file in files]
    outcome.warm.costs.append(quantize_and_compile([HEXCAST], job, folder, UNCHECKED))
    outcome.warm_files_agree &= all(a.read_bytes() == b.read_bytes() for a, b in zip(files, cold_files, strict=True))


def compile_with_check(job: Job, folder: Path) -> Cost:
    """The cache has the compiled model, so this is what the emulator's check adds to a cold build."""
    words = ["compile", "-a", folder / f"{job.model.stem}_quantized.pt2", "-m", job.chip, "-o", folder]
    return measure([HEXCAST, *words], os.environ | {"XDG_CACHE_HOME": str(folder.resolve() / "cache")}, folder)


def run_in_turn(case: Case, job: Job, setup: Setup) -> Outcome:
    outcome = Outcome()
    tools: list[tuple[Sequence[object], Runs]] = [([HEXCAST], outcome.ours), (EXECUTORCH, outcome.theirs)]
    for run in range(setup.runs):
        say(f"building {case.name}, run {run + 1}")
        for program, runs in tools:
            folder = setup.empty_folder("build")
            runs.costs.append(quantize_and_compile(program, job, folder, UNCHECKED if runs is outcome.ours else []))
            if runs is outcome.ours:
                build_again(job, folder, outcome)
                outcome.checks.costs.append(compile_with_check(job, folder))
            if run == 0:
                runs.sqnr_db = sqnr_on_emulator(case, folder)
    return outcome


def add_row(table: Table, name: str, outcome: Outcome) -> None:
    ours, theirs = outcome.ours, outcome.theirs
    table.rows.append(
        [
            name,
            median_and_spread(ours.seconds()),
            rounded(median(cost.worker_seconds for cost in ours.costs)),
            median_and_spread(theirs.seconds()),
            rounded(outcome.speedup()),
            median_and_spread(outcome.checks.seconds()),
            median_and_spread(outcome.warm.seconds()),
            rounded(outcome.warm_speedup()),
            f"{rounded(ours.megabytes())}, {rounded(theirs.megabytes())}",
            f"{ours.sqnr_db:.1f}, {theirs.sqnr_db:.1f}",
        ]
    )
    table.check(ours.sqnr_db >= theirs.sqnr_db - TOLERANCE_DB, f"{name} is less accurate than ExecuTorch's")
    table.check(outcome.warm_files_agree, f"{name} gives other files with a warm cache")


def measure_all(setup: Setup) -> Table:
    columns = ["Job", "hexcast, s", "Qualcomm's share, s", "ExecuTorch, s", "Ratio", "Emulator's check, s"]
    table = Table("Quantize and compile", [*columns, "Warm, s", "Cold to warm", "Peaks, MB", "SQNRs, dB"])
    *cases, resnet18 = setup.cases([*WIDE, "resnet18"])
    outcomes = []
    for case, scheme, count in [*((case, "16a8w", 16) for case in cases), (resnet18, "8a8w", 128)]:
        outcomes.append(run_in_turn(case, Job(case.model, case.calibration(count), scheme), setup))
        add_row(table, f"{case.name}, {scheme}, {count} samples", outcomes[-1])

    *wide, narrow = outcomes
    table.target("Mean ratio at 16a8w", geometric_mean(each.speedup() for each in wide), least=20)
    table.target("Least ratio at 16a8w", min(each.speedup() for each in wide), least=10)
    table.target("Greatest share of ExecuTorch's memory at 16a8w", max(each.memory_share() for each in wide), most=0.5)
    table.target("Ratio at 8a8w", narrow.speedup(), least=10)
    table.target("Least ratio of cold to warm", min(each.warm_speedup() for each in outcomes), least=5)
    return table
