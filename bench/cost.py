"""The time and peak memory of a command."""

import os
import subprocess
import sys
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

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


def measure(command: list[str], environment: Mapping[str, str], folder: Path) -> Cost:
    """The peak is the larger of the kernel's figure for one process and the sampled sum over all.

    What the command prints is left in the folder's output.txt and log.txt.
    """
    log = folder / "log.txt"
    start = time.perf_counter()
    with (folder / "output.txt").open("w") as output, log.open("w") as errors:
        process = subprocess.Popen(command, env=environment, cwd=folder, stdout=output, stderr=errors)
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
