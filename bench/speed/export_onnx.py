"""Writes a .pt2 as model.onnx, and a list's one sample as inputs.npz: export_onnx.py MODEL SAMPLES FOLDER."""

import sys
from pathlib import Path

import numpy
import torch


def main(model: Path, samples: Path, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    inputs = tuple(torch.load(path) for path in samples.read_text().split())
    torch.onnx.export(torch.export.load(model), inputs, folder / "model.onnx")
    numpy.savez(folder / "inputs.npz", *(each.numpy() for each in inputs))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
