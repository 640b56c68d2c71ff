"""Quantize and compile one model with hexcast and with ExecuTorch's CLI, and compare time and peak memory.

Run it with the Python of .venv-test. ExecuTorch's `compile` also needs Graphviz's `dot`.
"""

import argparse
import statistics
import tempfile
from pathlib import Path

from cost import Cost
from tools import EXECUTORCH, HEXCAST, UNCHECKED, Job, quantize_and_compile


def cost_of(program: list[str], job: Job) -> Cost:
    with tempfile.TemporaryDirectory() as name:
        return quantize_and_compile(program, job, Path(name), [] if program == EXECUTORCH else UNCHECKED)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a float .pt2")
    parser.add_argument("samples", type=Path, help="an input list, with absolute paths")
    parser.add_argument("--scheme", default="8a8w")
    parser.add_argument("--chip", default="SM8750")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--hexcast", type=Path, default=HEXCAST)
    options = parser.parse_args()

    job = Job(options.model.resolve(), options.samples.resolve(), options.scheme, options.chip)
    programs = {"hexcast": [str(options.hexcast.resolve())], "ExecuTorch": EXECUTORCH}
    runs = [{name: cost_of(each, job) for name, each in programs.items()} for _ in range(options.runs)]
    seconds = {name: statistics.median(run[name].seconds for run in runs) for name in programs}
    memory = {name: max(run[name].megabytes for run in runs) for name in programs}
    for name in programs:
        print(f"{name:11} {seconds[name]:6.2f} s {memory[name]:6.0f} MB")
    speed, share = seconds["ExecuTorch"] / seconds["hexcast"], memory["hexcast"] / memory["ExecuTorch"]
    print(f"hexcast is {speed:.1f} times as fast, in {share:.0%} of the peak memory")


if __name__ == "__main__":
    main()
