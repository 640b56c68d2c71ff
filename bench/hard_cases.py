"""Export small models whose values are hard for an NPU, as case folders: hard_cases.py DIR [NAME...].

Each model follows a public report, which its docstring names as owner/repository#number on GitHub. Lengths and
vocabularies are realistic, and layers are thin, so that the emulator needs only seconds. No near tie decides an output.
"""

import sys
from pathlib import Path

import case_folder
import torch
from hard_models import attention, audio, detection, numerics, vocabularies

SAMPLES = 8
CASES = {make.__name__: make for topic in (audio, detection, attention, vocabularies, numerics) for make in topic.CASES}


def main(root: Path, names: list[str]) -> None:
    if unknown := sorted(set(names) - set(CASES)):
        sys.exit(f"There is no case named {', '.join(unknown)}. The cases are {', '.join(CASES)}.")
    for name in names or CASES:
        torch.manual_seed(0)
        model, draw = CASES[name]()
        samples = [draw() for _ in range(SAMPLES)]
        case_folder.write(root.resolve() / name, case_folder.export(model, samples[0]), samples)
        print(name, flush=True)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), sys.argv[2:])
