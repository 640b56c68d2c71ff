"""Quantize and compile one model with hexcast and with ExecuTorch's CLI, and compare time and peak memory.

Run it with the Python of .venv-test. ExecuTorch's `compile` also needs Graphviz's `dot`.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from tools import EXECUTORCH, HEXCAST, qnn_environment

POLL_SECONDS = 0.01


@dataclass
class Cost:
    seconds: float
    megabytes: float


def resident_bytes(pid: int) -> int:
    """Of a process and all its descendants."""
    try:
        pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
        children = " ".join(path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/children"))
    except (FileNotFoundError, ProcessLookupError):
        return 0
    return pages * os.sysconf("SC_PAGE_SIZE") + sum(resident_bytes(int(child)) for child in children.split())


def measure(command: list[str], environment: dict[str, str], folder: Path) -> Cost:
    """The peak is the larger of the kernel's figure for one process and the sampled sum over all."""
    log = folder / "log.txt"
    start = time.perf_counter()
    with log.open("w") as output:
        process = subprocess.Popen(command, env=environment, cwd=folder, stdout=output, stderr=output)
    peak = 0
    while True:
        pid, status, usage = os.wait4(process.pid, os.WNOHANG)
        if pid != 0:
            break
        peak = max(peak, resident_bytes(process.pid))
        time.sleep(POLL_SECONDS)
    if status != 0:
        sys.exit(f"{' '.join(command)} failed:\n{log.read_text()[-2000:]}")
    return Cost(time.perf_counter() - start, max(peak, usage.ru_maxrss * 1024) / 1e6)


def quantize_and_compile(program: list[str], options: argparse.Namespace) -> Cost:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        environment = qnn_environment(folder)
        common = ["-m", options.chip, "-o", name]
        recipe = ["-i", str(options.samples.resolve()), "-c", f"use_{options.scheme}", "--per_channel", "--per_row"]
        steps = [
            ["quantize", "-a", str(options.model.resolve()), *recipe, *common],
            ["compile", "-a", f"{name}/{options.model.stem}_quantized.pt2", *common],
        ]
        costs = [measure(program + step, environment, folder) for step in steps]
    return Cost(sum(cost.seconds for cost in costs), max(cost.megabytes for cost in costs))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a float .pt2")
    parser.add_argument("samples", type=Path, help="an input list, with absolute paths")
    parser.add_argument("--scheme", default="8a8w")
    parser.add_argument("--chip", default="SM8750")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--hexcast", type=Path, default=HEXCAST)
    options = parser.parse_args()

    programs = {"hexcast": [str(options.hexcast.resolve())], "ExecuTorch": EXECUTORCH}
    runs = [{name: quantize_and_compile(each, options) for name, each in programs.items()} for _ in range(options.runs)]
    seconds = {name: statistics.median(run[name].seconds for run in runs) for name in programs}
    memory = {name: max(run[name].megabytes for run in runs) for name in programs}
    for name in programs:
        print(f"{name:11} {seconds[name]:6.2f} s {memory[name]:6.0f} MB")
    speed, share = seconds["ExecuTorch"] / seconds["hexcast"], memory["hexcast"] / memory["ExecuTorch"]
    print(f"hexcast is {speed:.1f} times as fast, in {share:.0%} of the peak memory")


if __name__ == "__main__":
    main()
