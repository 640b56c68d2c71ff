"""Exports a module with each of PyTorch's ONNX exporters."""

from pathlib import Path

import torch
from zoo_samples import Sample

EXPORTERS = ["dynamo", "torchscript"]


def onnx_file(folder: Path, exporter: str) -> Path:
    return folder / exporter / f"{folder.name}.onnx"


def export_onnx(module: torch.nn.Module, sample: Sample, folder: Path) -> None:
    for exporter in EXPORTERS:
        file = onnx_file(folder, exporter)
        file.parent.mkdir(parents=True, exist_ok=True)
        torch.onnx.export(module, sample, file, dynamo=exporter == "dynamo", verbose=False)
