"""The default build, which searches for a mix of precisions, without the emulator's check."""

import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

from cost import measure
from tools import HEXCAST, UNCHECKED

from .setup import SAMPLES, Case, Setup, say
from .table import Table, median_and_spread, rounded

MODELS = ["resnet50", "minilm", "dinov2"]


@dataclass
class Runs:
    seconds: list[float] = field(default_factory=list)
    megabytes: float = 0
    result: Any = None

    def milliseconds(self) -> float:
        return float(self.result["estimate"]["microseconds"] / 1000)


def build(program: Path, case: Case, setup: Setup, runs: Runs) -> None:
    folder = setup.empty_folder("default")
    words = ["build", "-a", case.model, "-i", case.calibration(SAMPLES), "-m", "SA8255", *UNCHECKED, "--no_cache"]
    cost = measure([program, *words, "-o", folder, "--json"], os.environ, folder)
    runs.seconds.append(cost.seconds)
    runs.megabytes = max(runs.megabytes, cost.megabytes)
    runs.result = json.loads((folder / "output.txt").read_text())


def measure_all(setup: Setup) -> Table:
    baseline_columns = ["The baseline's time, s", "Its estimate, ms"] if setup.baseline else []
    table = Table("The default build", ["Model", "Time, s", "Peak, MB", "SQNR, dB", "Estimate, ms", *baseline_columns])
    times, speedups = [], []
    for case in setup.cases(MODELS):
        ours, theirs = Runs(), Runs()
        for run in range(setup.runs):
            say(f"building {case.name} by default, run {run + 1}")
            build(HEXCAST, case, setup, ours)
            if setup.baseline:
                build(setup.baseline, case, setup, theirs)
        sqnr = ours.result["sqnr_db"]["float_vs_quantized"]
        row = [case.name, median_and_spread(ours.seconds), *map(rounded, [ours.megabytes, sqnr, ours.milliseconds()])]
        times.append(median(ours.seconds))
        if setup.baseline:
            row += [median_and_spread(theirs.seconds), rounded(theirs.milliseconds())]
            speedups.append(median(theirs.seconds) / times[-1])
        table.rows.append(row)
        table.check(ours.result["search"]["met"], f"{case.name} misses its target")

    table.target("Longest time in seconds", max(times), most=10)
    if setup.baseline:
        table.target("Mean ratio to the baseline", geometric_mean(speedups), least=4.5)
    return table
