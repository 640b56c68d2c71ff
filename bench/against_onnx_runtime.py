"""Sets hexcast beside ONNX Runtime's own QNN flow, from one ONNX file to a model with a context binary.

The cases come from `zoo.py --onnx`. Stock ONNX Runtime runs every result on the emulator, on samples that no
calibration has seen.
"""

import argparse
import os
import shutil
import sys
from pathlib import Path

import numpy
import onnx
import stock_onnx_runtime
from cost import Cost, measure
from onnx_cases import first_samples, outputs_in, samples_in, sqnr_db
from onnx_export import onnx_file
from tools import UNCHECKED, measured_hexcast, spread_list

# The Snapdragon X Elite, with its id and its NPU's version.
CHIP, SOC_ID, HTP_ARCH = "SC8380XP", 60, 73
SCHEME = "16a8w"
# ONNX Runtime calibrates on all samples, so the builds at its scheme hold none out.
HEXCAST_FLAGS = {
    f"hexcast, {SCHEME}": ["-c", SCHEME, "--hold_out", "0"],
    f"hexcast, {SCHEME} with `--refine`": ["-c", SCHEME, "--hold_out", "0", "--refine"],
    "hexcast, default": [],
}


def build_with_onnx_runtime(model: Path, calibration: Path, folder: Path) -> tuple[Path, Cost]:
    names = [port.name for port in onnx.load(model).graph.input]
    stacks = map(numpy.stack, zip(*samples_in(calibration), strict=True))
    numpy.savez(folder / "samples.npz", allow_pickle=False, **dict(zip(names, stacks, strict=True)))
    output = folder / "model_ctx.onnx"
    words = [stock_onnx_runtime.__file__, model, folder / "samples.npz", SCHEME, SOC_ID, HTP_ARCH, output]
    return output, measure([sys.executable, *words], os.environ, folder)


def build_with_hexcast(model: Path, calibration: Path, folder: Path, *flags: str) -> tuple[Path, Cost]:
    words = ["-a", model, "-i", calibration, "-m", CHIP, "--format", "onnx", "-o", folder / "out"]
    result, cost = measured_hexcast(folder, "build", *words, *UNCHECKED, *flags)
    return Path(result["onnx"]), cost


def measure_case(case: Path, work: Path, options: argparse.Namespace) -> bool:
    """Returns whether hexcast is faster and at least as accurate at the equal scheme."""
    shutil.rmtree(work, ignore_errors=True)
    model, calibration = onnx_file(case, "torchscript"), spread_list(case / "calibration.txt", 16, work)
    samples = samples_in(first_samples(case, options.samples, work))
    expected = outputs_in(case / "expected", len(samples))
    figures = []
    for number, name in enumerate([f"ONNX Runtime, {SCHEME}", *HEXCAST_FLAGS]):
        folder = work / str(number)
        folder.mkdir()
        if number == 0:
            file, cost = build_with_onnx_runtime(model, calibration, folder)
        else:
            file, cost = build_with_hexcast(model, calibration, folder, *HEXCAST_FLAGS[name])
        size = sum(each.stat().st_size for each in file.parent.glob(f"{file.stem}*"))
        sqnr = sqnr_db(expected, stock_onnx_runtime.run(file, samples))
        figures.append((cost.seconds, sqnr))
        row = [case.name, name, f"{cost.seconds:.1f}", f"{cost.megabytes:.0f}", f"{size / 1e6:.1f}", f"{sqnr:.1f}"]
        print(f"| {' | '.join(row)} |", flush=True)
    (their_seconds, their_sqnr), (our_seconds, our_sqnr), *_ = figures
    return our_seconds < their_seconds and our_sqnr >= their_sqnr


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a folder for the files")
    parser.add_argument("cases", type=Path, nargs="+", help="case folders")
    parser.add_argument("--samples", type=int, default=8, help="how many evaluation samples the emulator runs")
    options = parser.parse_args()
    print("| Model | Tool | Time, s | Peak, MB | Size, MB | SQNR, dB |\n|---|---|---|---|---|---|")
    wins = [measure_case(case.resolve(), options.work.resolve() / case.name, options) for case in options.cases]
    sys.exit(not all(wins))


if __name__ == "__main__":
    main()
