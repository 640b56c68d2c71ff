"""What all parts of the benchmark share: its settings, its folders and the zoo's models."""

import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from tools import spread_list

HERE = Path(__file__).resolve().parent
# Only ResNet-18 is calibrated on more than 16 samples.
SAMPLES = 128


def say(text: str) -> None:
    """Progress, kept apart from the tables."""
    print(text, file=sys.stderr, flush=True)


def run_script(script: Path, *words: object) -> None:
    done = subprocess.run([sys.executable, script, *map(str, words)], capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(f"{script.name} failed:\n{done.stderr[-2000:]}")


@dataclass
class Case:
    folder: Path

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def model(self) -> Path:
        return self.folder / f"{self.name}.pt2"

    def calibration(self, count: int) -> Path:
        return spread_list(self.folder / "calibration.txt", count, self.folder)

    def evaluation(self, count: int) -> Path:
        return spread_list(self.folder / "evaluation.txt", count, self.folder)


@dataclass
class Setup:
    work: Path
    data: Path | None
    baseline: Path | None
    runs: int
    threads: int

    def cases(self, names: list[str]) -> list[Case]:
        """Exports the models that the work folder lacks."""
        zoo = self.work / ("zoo" if self.data else "zoo-noise")
        if missing := [name for name in names if not (zoo / name / "evaluation.txt").exists()]:
            say(f"exporting {', '.join(missing)}")
            data = ["--data", self.data] if self.data else []
            run_script(HERE.parent / "zoo.py", zoo, *missing, "--calibration", SAMPLES, *data)
        return [Case(zoo / name) for name in names]

    def empty_folder(self, name: str) -> Path:
        folder = self.work / "scratch" / name
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        return folder
