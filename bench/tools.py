"""How the benchmarks call hexcast and ExecuTorch's CLI."""

import importlib.util
import json
import math
import os
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from cost import MISSED_TARGET, Cost, measure

HEXCAST = Path(os.environ.get("HEXCAST", Path(__file__).resolve().parents[1] / "build" / "bin" / "hexcast"))
EXECUTORCH_CLI = "executorch.examples.qualcomm.util_scripts.cli"
EXECUTORCH = [sys.executable, "-m", EXECUTORCH_CLI]
# ExecuTorch does not run what it compiles, so a comparison of times leaves the emulator out.
UNCHECKED = ["--emulate", "0"]

Item = TypeVar("Item")


def hexcast(*words: object) -> Any:
    """The JSON result of a command that wrote its files."""
    done = subprocess.run([HEXCAST, *map(str, words), "--json"], capture_output=True, text=True)
    if done.returncode not in (0, MISSED_TARGET):
        sys.exit(done.stderr)
    return json.loads(done.stdout)


def measured_hexcast(folder: Path, *words: object) -> tuple[Any, Cost]:
    """The same, with its time and memory. It runs in the folder, without the cache."""
    cost = measure([HEXCAST, *words, "--json"], os.environ | {"HEXCAST_CACHE_MB": "0"}, folder)
    return json.loads((folder / "output.txt").read_text()), cost


def misses(name: str, value: float, least: float = -math.inf, most: float = math.inf) -> bool:
    """Prints a figure, and whether it lies outside its bars."""
    is_missed = not least <= value <= most
    print(
        f"{name}: {value:.5g}" + (f"; MISSED, as the bars are {least:g} and {most:g}" if is_missed else ""), flush=True
    )
    return is_missed


def qnn_environment(folder: Path) -> dict[str, str]:
    """ExecuTorch opens Qualcomm's libraries by bare name, and downloads an SDK unless it is told of one."""
    wheel = importlib.util.find_spec("onnxruntime_qnn")
    if wheel is None or wheel.origin is None:
        sys.exit("onnxruntime-qnn is not installed")
    libraries = folder / "sdk" / "lib" / "x86_64-linux-clang"
    if not libraries.exists():
        libraries.parent.mkdir(parents=True)
        libraries.symlink_to(Path(wheel.origin).parent)
    return os.environ | {"LD_LIBRARY_PATH": str(libraries), "QNN_SDK_ROOT": str(folder / "sdk")}


@dataclass
class Job:
    model: Path
    samples: Path
    scheme: str
    chip: str = "SM8750"


def quantize_and_compile(program: Sequence[object], job: Job, folder: Path, flags: Sequence[str] = ()) -> Cost:
    """Both tools take the same words, and `flags` go to `compile`.

    The folder is left with the files, the cache, and what `compile` printed.
    """
    environment = qnn_environment(folder) | {"XDG_CACHE_HOME": str(folder.resolve() / "cache")}
    common = ["-m", job.chip, "-o", folder]
    recipe = ["-i", job.samples, "-c", f"use_{job.scheme}", "--per_channel", "--per_row"]
    quantizing = measure([*program, "quantize", "-a", job.model, *recipe, *common], environment, folder)
    quantized = folder / f"{job.model.stem}_quantized.pt2"
    return quantizing.then(measure([*program, "compile", "-a", quantized, *common, *flags], environment, folder))


def spread(items: Sequence[Item], count: int) -> list[Item]:
    """At most `count` items, evenly spaced, as data sets are often sorted by class."""
    count = min(count, len(items))
    return [items[i * len(items) // count] for i in range(count)]


def spread_list(source: Path, count: int, folder: Path) -> Path:
    """Writes a list of at most `count` evenly spaced samples."""
    lines = spread(source.read_text().splitlines(keepends=True), count)
    path = folder / f"{source.stem}_{len(lines)}.txt"
    folder.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(lines))
    return path
