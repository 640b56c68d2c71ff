"""The time and peak memory of a command."""

import os
import resource
import subprocess
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

POLL_SECONDS = 0.01
# hexcast has written its files, but has not shown them to be right.
MISSED_TARGET = 3


class CommandFailed(SystemExit):
    """Uncaught, it ends the script with the command's log."""


@dataclass
class Cost:
    seconds: float
    megabytes: float
    worker_seconds: float = 0
    """While a hexcast-worker was alive: the process that holds Qualcomm's libraries and nothing else."""

    def then(self, other: "Cost") -> "Cost":
        peak = max(self.megabytes, other.megabytes)
        return Cost(self.seconds + other.seconds, peak, self.worker_seconds + other.worker_seconds)


def family_of(pid: int) -> list[tuple[str, int]]:
    """The name and resident bytes of a process and of all its descendants."""
    try:
        name = Path(f"/proc/{pid}/comm").read_text().strip()
        pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
        children = " ".join(path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/children"))
    except (FileNotFoundError, ProcessLookupError):
        return []
    family = [(name, pages * os.sysconf("SC_PAGE_SIZE"))]
    for child in children.split():
        family += family_of(int(child))
    return family


def measure(command: Sequence[object], environment: Mapping[str, str], folder: Path, poll: bool = True) -> Cost:
    """The peak is the larger of the kernel's figure for one process and the sampled sum over all.

    Polling takes a core from the command now and then, so turn it off for a lone process that times itself.
    What the command prints is left in the folder's output.txt and log.txt.
    """
    folder.mkdir(parents=True, exist_ok=True)
    words, log = [str(word) for word in command], folder / "log.txt"
    start = time.perf_counter()
    with (folder / "output.txt").open("w") as output, log.open("w") as errors:
        process = subprocess.Popen(
            words, env=environment, cwd=folder, stdin=subprocess.DEVNULL, stdout=output, stderr=errors
        )
    peak, worker_seconds, last_poll = 0, 0.0, start
    while True:
        pid, status, usage = os.wait4(process.pid, os.WNOHANG if poll else 0)
        if pid != 0:
            break
        family, now = family_of(process.pid), time.perf_counter()
        peak = max(peak, sum(size for _, size in family))
        if any(name == "hexcast-worker" for name, _ in family):
            worker_seconds += now - last_poll
        last_poll = now
        time.sleep(POLL_SECONDS)
    if os.waitstatus_to_exitcode(status) not in (0, MISSED_TARGET):
        raise CommandFailed(f"{' '.join(words)} failed:\n{log.read_text()[-2000:]}")
    # A child starts with its parent's peak, so the kernel's figure says nothing unless it is higher.
    if not poll or usage.ru_maxrss > resource.getrusage(resource.RUSAGE_SELF).ru_maxrss:
        peak = max(peak, usage.ru_maxrss * 1024)
    return Cost(time.perf_counter() - start, peak / 1e6, worker_seconds)
