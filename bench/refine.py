"""SQNR of `hexcast quantize --refine` beside that of ExecuTorch's CLI with its best observer, on unseen samples.

Both calibrate on 16 samples. The host engine runs both tools' files on 8 others.
"""

import argparse
import statistics
import subprocess
from pathlib import Path

from tools import EXECUTORCH, hexcast, qnn_environment, spread_list

OBSERVERS = ["MinMaxObserver", "MovingAverageMinMaxObserver", "HistogramObserver"]


def quantize_words(case: Path, scheme: str, out: Path) -> list[str]:
    samples = spread_list(case / "calibration.txt", 16, out)
    model = case / f"{case.name}.pt2"
    flags = ["-c", f"use_{scheme}", "-m", "SM8750", "--per_channel", "--per_row"]
    return ["quantize", "-a", str(model), "-i", str(samples), "-o", str(out), *flags]


def sqnr_of(case: Path, out: Path) -> float:
    quantized = out / f"{case.name}_quantized.pt2"
    files = ["--float", case / f"{case.name}.pt2", "--quantized", quantized]
    result = hexcast("compare", "-i", spread_list(case / "evaluation.txt", 8, out), *files, "-o", out)
    quantized.unlink()
    return float(result["sqnr_db"]["float_vs_quantized"])


def with_executorch(case: Path, scheme: str, observer: str, work: Path) -> float:
    """It is slow, so a figure is kept in the work folder."""
    out = work / f"{case.name}-{scheme}-{observer}"
    kept = out / "sqnr.txt"
    if not kept.exists():
        command = [*EXECUTORCH, *quantize_words(case, scheme, out), "--activation_observer", observer]
        done = subprocess.run(command, env=qnn_environment(work), cwd=out, capture_output=True, text=True)
        (out / "log.txt").write_text(done.stderr)
        kept.write_text(str(sqnr_of(case, out)) if done.returncode == 0 else "-inf")
    return float(kept.read_text())


def with_hexcast(case: Path, scheme: str, work: Path) -> float:
    out = work / f"{case.name}-{scheme}"
    hexcast(*quantize_words(case, scheme, out), "--refine")
    return sqnr_of(case, out)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a folder for the files")
    parser.add_argument("cases", type=Path, nargs="+", help="case folders")
    options = parser.parse_args()
    work = options.work.resolve()

    for scheme in ("8a8w", "16a8w"):
        gains = []
        for case in (each.resolve() for each in options.cases):
            theirs = [with_executorch(case, scheme, observer, work) for observer in OBSERVERS]
            ours = with_hexcast(case, scheme, work)
            gains.append(ours - max(theirs))
            listed = ", ".join(f"{each:.1f}" for each in theirs)
            print(f"{scheme} {case.name}: hexcast {ours:.1f} dB; ExecuTorch {listed}", flush=True)
        print(f"{scheme}: mean gain {statistics.mean(gains):.1f} dB, least {min(gains):.1f} dB", flush=True)


if __name__ == "__main__":
    main()
