"""The default `hexcast build` of each case, beside its fp16 and plain 16a8w builds.

Stock ExecuTorch runs the default build's .pte on 8 samples that the build has not seen. Top-1 is that of the quantized
model on the host engine, over all evaluation samples.
"""

import argparse
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from tools import hexcast, qnn_environment, spread_list

CHIP = ["-m", "SM8750"]


def sqnr_in_executorch(case: Path, pte: str, work: Path) -> str:
    samples = spread_list(case / "evaluation.txt", 8, work / case.name)
    script = Path(__file__).with_name("stock_sqnr.py")
    command = [sys.executable, str(script), str(case / f"{case.name}.pt2"), pte, str(samples)]
    done = subprocess.run(command, env=qnn_environment(work), capture_output=True, text=True, check=True)
    return done.stdout.splitlines()[-1]


def cost_of(result: Any) -> str:
    moved = result["estimate"]["read_bytes"] + result["estimate"]["written_bytes"]
    return f"{Path(result['pte']).stat().st_size / 1e6:.2f} MB, moves {moved / 1e6:.2f} MB"


def measure(case: Path, work: Path) -> None:
    model, out = case / f"{case.name}.pt2", work / case.name
    build = ["build", "-a", model, "-i", case / "calibration.txt", *CHIP]
    unseen = ["--eval_list", spread_list(case / "evaluation.txt", 8, out), "--emulate", 0]

    def say(text: str) -> None:
        print(f"{case.name}: {text}", flush=True)

    start = time.perf_counter()
    found = hexcast(*build, "-o", out / "auto")
    seconds = time.perf_counter() - start
    say(f"auto {cost_of(found)}; {seconds:.0f} s; met: {found['search']['met']}; {found['search']['layers']}")
    say(f"auto {sqnr_in_executorch(case, found['pte'], work)} in ExecuTorch")
    if (case / "labels.txt").exists():
        files = ["--float", model, "--quantized", found["quantized"], "--labels", case / "labels.txt"]
        top1 = hexcast("compare", "-i", case / "evaluation.txt", *files, "-o", out)["top1"]
        say(f"top-1 {top1['quantized']['percent']:.1f}%, in floats {top1['float']['percent']:.1f}%")
    plain = hexcast(*build, "-c", "16a8w", *unseen, "-o", out / "16a8w")
    say(f"16a8w {cost_of(plain)}; {plain['sqnr_db']['float_vs_quantized']:.1f} dB on the host engine")
    say(f"fp16 {cost_of(hexcast('compile', '-a', model, *CHIP, '-o', out / 'fp16'))}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a folder for the files")
    parser.add_argument("cases", type=Path, nargs="+", help="case folders")
    options = parser.parse_args()
    for case in options.cases:
        measure(case.resolve(), options.work.resolve())


if __name__ == "__main__":
    main()
