"""Measures the zoo as ONNX files, and fails past its bars. The cases come from `zoo.py --onnx`.

import: each exporter's file on the host engine, against PyTorch.
build: each file's default build, beside that of the .pt2.
stock: the .pte beside the ONNX model in stock ONNX Runtime, in fp16 and quantized, on the emulator.
"""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

import stock_onnx_runtime
from onnx_cases import first_samples, outputs_in, samples_in, sqnr_db
from onnx_export import EXPORTERS, onnx_file
from tools import UNCHECKED, hexcast, misses, spread_list

# Qualcomm's compiler estimates the latency for this chip.
CHIP = ["-m", "SA8255"]


def default_build(case: Path, model: Path, folder: Path) -> Any:
    """A build that is in the folder already is used as it is."""
    saved = folder / "result.json"
    if not saved.exists():
        samples = spread_list(case / "calibration.txt", 16 if case.name == "whisper-tiny" else 32, folder.parent)
        result = hexcast("build", "-a", model, "-i", samples, *CHIP, "-o", folder)
        saved.write_text(json.dumps(result))
    return json.loads(saved.read_text())


def measure_import(case: Path, work: Path, exporters: list[str]) -> bool:
    missed = False
    for exporter in exporters:
        hexcast("execute", "-a", onnx_file(case, exporter), "-i", first_samples(case, 2, work), "-o", work / "outputs")
        sqnr = sqnr_db(outputs_in(case / "expected", 2), outputs_in(work / "outputs", 2))
        missed |= misses(f"{case.name}, {exporter}: dB against PyTorch", sqnr, least=80)
    return missed


def measure_build(case: Path, work: Path, exporters: list[str]) -> bool:
    missed = False
    usual = default_build(case, case / f"{case.name}.pt2", work / "pt2")
    for exporter in exporters:
        result, name = default_build(case, onnx_file(case, exporter), work / exporter), f"{case.name}, {exporter}"
        missed |= misses(f"{name}: problems of the verdict", len(result["check"]["problems"]), most=0)
        missed |= misses(f"{name}: size by the .pt2's", result["pte_bytes"] / usual["pte_bytes"], most=1.1)
        latency = result["estimate"]["microseconds"] / usual["estimate"]["microseconds"]
        missed |= misses(f"{name}: estimated latency by the .pt2's", latency, most=1.1)
    return missed


def measure_in_stock_runtime(case: Path, work: Path, _: list[str]) -> bool:
    missed = False
    samples, model = first_samples(case, 1, work), case / f"{case.name}.pt2"
    for name, source in {"fp16": model, "quantized": default_build(case, model, work / "pt2")["quantized"]}.items():
        words = ["compile", "-a", source, *CHIP, *UNCHECKED, "-o", work / name]
        hexcast("execute", "-a", hexcast(*words)["pte"], "-i", samples, "-o", work / "outputs")
        stock = stock_onnx_runtime.run(hexcast(*words, "--format", "onnx")["onnx"], samples_in(samples))
        sqnr = sqnr_db(outputs_in(work / "outputs", 1), stock)
        missed |= misses(f"{case.name}, {name}: dB of ONNX Runtime against the .pte", sqnr, least=float("inf"))
    return missed


PARTS = {"import": measure_import, "build": measure_build, "stock": measure_in_stock_runtime}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", type=Path, help="a folder for the files")
    parser.add_argument("cases", type=Path, nargs="+", help="case folders")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--exporters", nargs="+", choices=EXPORTERS, default=EXPORTERS)
    options = parser.parse_args()
    missed = [
        PARTS[part](case.resolve(), options.work.resolve() / case.name, options.exporters)
        for case in options.cases
        for part in options.parts
    ]
    sys.exit(any(missed))


if __name__ == "__main__":
    main()
