"""Compiles the models that the parameters are fitted to, and keeps what hexcast says of each graph."""

import json
from pathlib import Path
from typing import Any

import torch
from tools import UNCHECKED, hexcast

from .models import example_of

# Qualcomm AI Hub's names for the precisions, with hexcast's.
SCHEMES = {"float": "fp16", "w8a16": "16a8w", "w8a8": "8a8w"}


def export(name: str, folder: Path) -> None:
    """Writes a case folder with one sample."""
    torch.manual_seed(0)
    module, inputs = example_of(name)
    folder.mkdir(parents=True, exist_ok=True)
    torch.export.save(torch.export.export(module.eval(), inputs), folder / f"{folder.name}.pt2")
    files = [folder / f"input_{index}.pt" for index in range(len(inputs))]
    for tensor, file in zip(inputs, files, strict=True):
        torch.save(tensor, file)
    (folder / "calibration.txt").write_text(" ".join(map(str, files)) + "\n")


def case_of(name: str, work: Path) -> Path:
    folder = work / "models" / name.rpartition("/")[2].replace(":", "-")
    if not (folder / "calibration.txt").exists():
        export(name, folder)
    return folder


def source_of(case: Path, scheme: str, chip: str, work: Path) -> Path:
    """The file to compile. A graph's time does not depend on its ranges, so one sample calibrates it."""
    model = case / f"{case.name}.pt2"
    folder = work / "quantized" / f"{case.name}-{scheme}-{chip}"
    if scheme != "fp16" and not folder.exists():
        samples = work / f"{case.name}.txt"
        samples.write_text((case / "calibration.txt").read_text().splitlines(keepends=True)[0])
        hexcast("quantize", "-a", model, "-i", samples, "-c", scheme, "-m", chip, "--no_cache", "-o", folder)
    return model if scheme == "fp16" else folder / f"{case.name}_quantized.pt2"


def estimate_of(case: Path, scheme: str, chip: str, work: Path) -> Any:
    """The basis of the prediction, from the JSON of `compile`. A result that is in the folder already is used."""
    saved = work / "results" / f"{case.name}-{scheme}-{chip}.json"
    if not saved.exists():
        source = source_of(case, scheme, chip, work)
        # Qualcomm AI Hub's quantized models take and return integers.
        flags = [*UNCHECKED, "--no_cache", *([] if scheme == "fp16" else ["--quantized_io"])]
        result = hexcast("compile", "-a", source, "-m", chip, *flags, "-o", saved.with_suffix(""))
        Path(result["pte"]).unlink()
        saved.write_text(json.dumps(result["latency_ms"]["basis"]))
    return json.loads(saved.read_text())
