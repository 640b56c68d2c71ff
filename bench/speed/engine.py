"""One float inference on the host engine, in ONNX Runtime and in PyTorch."""

import math
import os
import sys
from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean, median

from cost import measure
from tools import HEXCAST

from .setup import HERE, Case, Setup, run_script, say
from .table import Table, median_and_spread, rounded

MODELS = ["resnet50", "mobilenetv2", "vit", "distilbert-sst2"]
CALLS = 30
FLOOR_DB = 80


@dataclass
class Run:
    milliseconds: float
    megabytes: float
    output: Sequence[float]


def sqnr_db(expected: Sequence[float], actual: Sequence[float]) -> float:
    noise = sum((a - b) ** 2 for a, b in zip(expected, actual, strict=True))
    return math.inf if noise == 0 else 10 * math.log10(sum(value**2 for value in expected) / noise)


def commands_for(case: Case) -> dict[str, list[object]]:
    """Each takes a count of calls and a file for the first output's floats, and prints the seconds of each call."""
    samples, onnx = case.evaluation(1), case.folder / "onnx"
    if not (onnx / "inputs.npz").exists():
        run_script(HERE / "export_onnx.py", case.model, samples, onnx)
    pytorch = [sys.executable, HERE / "time_pytorch.py", case.model, samples]
    return {
        "hexcast": [HEXCAST.with_name("hexcast-time-engine"), case.model, samples],
        "ONNX Runtime": [sys.executable, HERE / "time_onnxruntime.py", onnx],
        "PyTorch": [*pytorch, "contiguous"],
        "PyTorch, channels last": [*pytorch, "channels_last"],
    }


def run_once(command: list[object], folder: Path) -> Run:
    cost = measure([*command, CALLS, folder / "output.raw"], os.environ, folder, poll=False)
    seconds = median(map(float, (folder / "output.txt").read_text().split()))
    return Run(1000 * seconds, cost.megabytes, array("f", (folder / "output.raw").read_bytes()))


def median_time(runs: list[Run]) -> float:
    return median(run.milliseconds for run in runs)


def measure_case(case: Case, setup: Setup, table: Table) -> float:
    """Returns how many times as fast hexcast is as the faster peer."""
    say(f"running {case.name}")
    commands = commands_for(case)
    runs: dict[str, list[Run]] = {name: [] for name in commands}
    for _ in range(setup.runs):
        for name, command in commands.items():
            runs[name].append(run_once(command, setup.empty_folder("engine")))

    sqnrs = {name: sqnr_db(runs["PyTorch"][0].output, each[0].output) for name, each in runs.items()}
    for name, sqnr in sqnrs.items():
        table.check(sqnr >= FLOOR_DB, f"{name} has {sqnr:.1f} dB on {case.name}")

    pytorch = min(runs["PyTorch"], runs["PyTorch, channels last"], key=median_time)
    shown = [runs["hexcast"], runs["ONNX Runtime"], pytorch]
    ratio = min(map(median_time, shown[1:])) / median_time(runs["hexcast"])
    times = [median_and_spread([run.milliseconds for run in each]) for each in shown]
    peaks = ", ".join(rounded(max(run.megabytes for run in each)) for each in shown)
    table.rows.append([case.name, *times, rounded(ratio), peaks, f"{sqnrs['hexcast']:.0f}"])
    return ratio


def measure_all(setup: Setup) -> Table:
    columns = ["Model", "hexcast, ms", "ONNX Runtime, ms", "PyTorch, ms", "Ratio", "Peaks, MB", "SQNR, dB"]
    table = Table("The float engine", columns)
    ratios = [measure_case(case, setup, table) for case in setup.cases(MODELS)]
    table.target("Mean ratio to the faster peer", geometric_mean(ratios), least=1.1)
    table.target("Least ratio", min(ratios), least=0.8)
    return table
