"""What the ONNX benchmarks share: a case's samples, and the SQNR against PyTorch's outputs."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy
import torch

Outputs = Sequence[Sequence[Any]]


def samples_in(input_list: Path) -> list[list[Any]]:
    return [[torch.load(path).numpy() for path in line.split()] for line in input_list.read_text().splitlines()]


def first_samples(case: Path, count: int, folder: Path) -> Path:
    """Writes a list of the first evaluation samples."""
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / "first_samples.txt"
    path.write_text("".join((case / "evaluation.txt").read_text().splitlines(keepends=True)[:count]))
    return path


def outputs_in(folder: Path, count: int) -> Outputs:
    """Reads the files output_<sample>_<index>.pt."""
    return [[torch.load(path).numpy() for path in sorted(folder.glob(f"output_{n}_*.pt"))] for n in range(count)]


def sqnr_db(expected: Outputs, actual: Outputs) -> float:
    """That of the worst output, over all samples."""
    figures = []
    for wanted, found in zip(zip(*expected, strict=True), zip(*actual, strict=True), strict=True):
        signal = numpy.stack(wanted).astype(float)
        noise = float(numpy.square(signal - numpy.stack(found)).sum())
        figures.append(math.inf if noise == 0 else 10 * math.log10(numpy.square(signal).sum() / noise))
    return min(figures)
