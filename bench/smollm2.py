"""Builds and scores SmolLM2-135M-Instruct (hybrid, context 512, SM8650), and fails if a figure misses its bar."""

import argparse
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from tools import hexcast

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@dataclass
class Bars:
    sqnr_db: float
    perplexity_rise: float
    megabytes: float


BARS = {"16a8w": Bars(24, 0.01, 180), "16a4w_block": Bars(7, 0.12, 140)}


def meets_its_bars(scheme: str, texts: Path, work: Path) -> bool:
    bundle = work / scheme
    start = time.perf_counter()
    flags = ["-m", "SM8650", "--ptq", scheme, "--calibration", texts / "calibration.txt"]
    megabytes = hexcast("llm", "build", "-a", MODEL, "-o", bundle, *flags)["pte_bytes"] / 1e6
    seconds = time.perf_counter() - start
    report = hexcast("llm", "eval", "-a", bundle, "--text", texts / "evaluation.txt")
    sqnr_db = report["sqnr_db"]["float_vs_compiled"]
    rise = report["perplexity"]["quantized"] / report["perplexity"]["float"] - 1
    print(f"{scheme}: {sqnr_db:.1f} dB on the emulator, perplexity {rise:+.1%}, {megabytes:.0f} MB, {seconds:.0f} s")
    bars = BARS[scheme]
    return bool(sqnr_db >= bars.sqnr_db and rise <= bars.perplexity_rise and megabytes <= bars.megabytes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("texts", type=Path, help="a folder with calibration.txt and evaluation.txt of WikiText-2")
    parser.add_argument("work", type=Path, help="a folder for the bundles")
    options = parser.parse_args()
    missed = [scheme for scheme in BARS if not meets_its_bars(scheme, options.texts, options.work)]
    if missed:
        sys.exit(f"below the bars: {', '.join(missed)}")


if __name__ == "__main__":
    main()
