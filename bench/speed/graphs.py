"""What Qualcomm's compiler estimates of each tool's graph. The figures are exact, so each is taken once,
and several models are compiled side by side."""

import json
import re
import shutil
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from cost import CommandFailed
from tools import HEXCAST, UNCHECKED, Job, quantize_and_compile

from .setup import HERE, Case, Setup, say
from .table import Table, rounded

TRANSFORMERS = ["vit", "dinov2", "detr", "minilm", "distilbert-sst2", "whisper-tiny", "swin_t"]
CNNS = ["resnet18", "resnet50", "mobilenetv2", "mobilenetv3", "efficientnet_b0", "convnext_tiny", "deeplabv3"]
SMALL_CNNS = ["unet", "superres", "simple"]


def job_for(case: Case) -> Job:
    """The compiler estimates latency for few chips, and this is one."""
    return Job(case.model, case.calibration(1), "16a8w", chip="SA8255")


def estimate_of(program: Path, case: Case, setup: Setup) -> Any:
    folder = setup.empty_folder(f"graph-{case.name}")
    quantize_and_compile([program], job_for(case), folder, ["--json", *(UNCHECKED if program == HEXCAST else [])])
    return json.loads((folder / "output.txt").read_text())["estimate"]


def bytes_moved_by_executorch(case: Case, setup: Setup) -> int | None:
    """Summed over its delegates; None if it cannot compile the model."""
    folder = setup.empty_folder(f"graph-{case.name}")
    program: Sequence[object] = [sys.executable, HERE / "executorch_debug.py"]
    try:
        quantize_and_compile(program, job_for(case), folder)
    except CommandFailed as failure:
        say(f"ExecuTorch: {str(failure).splitlines()[-1]}")
        return None
    log = (folder / "output.txt").read_text() + (folder / "log.txt").read_text()
    return sum(int(count) for count in re.findall(r"(?:read|write)_total_bytes=(\d+)", log)) or None


@dataclass
class Figures:
    microseconds: int
    moved: int
    baseline_microseconds: int | None
    moved_by_executorch: int | None


def figures_of(case: Case, setup: Setup) -> Figures:
    say(f"compiling {case.name}")
    ours = estimate_of(HEXCAST, case, setup)
    baseline = estimate_of(setup.baseline, case, setup)["microseconds"] if setup.baseline else None
    theirs = bytes_moved_by_executorch(case, setup)
    shutil.rmtree(setup.empty_folder(f"graph-{case.name}"))
    return Figures(ours["microseconds"], ours["read_bytes"] + ours["written_bytes"], baseline, theirs)


def measure_all(setup: Setup) -> Table:
    columns = ["Model", "Latency, ms", *(["The baseline's, ms"] if setup.baseline else [])]
    table = Table("The NPU's graph", [*columns, "Moved, MB", "ExecuTorch's, MB", "Share"])
    latency_shares, byte_shares = {}, []
    cases = setup.cases(TRANSFORMERS + CNNS + SMALL_CNNS)
    with ThreadPoolExecutor(setup.threads) as pool:
        all_figures = list(pool.map(lambda case: figures_of(case, setup), cases))
    for case, figures in zip(cases, all_figures, strict=True):
        row = [case.name, rounded(figures.microseconds / 1000)]
        if baseline := figures.baseline_microseconds:
            latency_shares[case.name] = figures.microseconds / baseline
            row.append(rounded(baseline / 1000))
        moved, theirs = figures.moved, figures.moved_by_executorch
        row.append(rounded(moved / 1e6))
        if theirs is None:
            row += ["does not compile", ""]
        else:
            byte_shares.append(moved / theirs)
            row += [rounded(theirs / 1e6), rounded(moved / theirs)]
        table.rows.append(row)

    table.target("Greatest share of ExecuTorch's bytes", max(byte_shares), most=1)
    if setup.baseline:
        transformers = geometric_mean(latency_shares[name] for name in TRANSFORMERS)
        table.target("Mean share of the baseline's latency, on transformers", transformers, most=0.85)
        table.target("Greatest on CNNs", max(latency_shares[name] for name in CNNS + SMALL_CNNS), most=1)
    return table
