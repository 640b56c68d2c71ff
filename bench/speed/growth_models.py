"""Writes the case folders of growth.py, in pairs that differ tenfold in one thing: growth_models.py FOLDER."""

import sys
from pathlib import Path

import case_folder
import torch
from torch import Tensor, nn


class Residual(nn.Sequential):
    def __init__(self, width: int, hidden: int) -> None:
        super().__init__(nn.LayerNorm(width), nn.Linear(width, hidden), nn.GELU(), nn.Linear(hidden, width))

    def forward(self, x: Tensor) -> Tensor:
        result: Tensor = x + super().forward(x)
        return result


def write(folder: Path, samples: int, blocks: int, hidden: int, width: int = 256) -> None:
    module = nn.Sequential(*(Residual(width, hidden) for _ in range(blocks)))
    inputs = [(torch.randn(1, 64, width),) for _ in range(samples)]
    case_folder.write(folder, case_folder.export(module, inputs[0]), inputs[:1], inputs)


def main(folder: Path) -> None:
    torch.manual_seed(0)
    for factor in (1, 10):
        write(folder / f"samples_{factor}", samples=200 * factor, blocks=8, hidden=512)
        write(folder / f"nodes_{factor}", samples=8, blocks=100 * factor, hidden=32, width=32)
        write(folder / f"weights_{factor}", samples=8, blocks=8, hidden=1024 * factor, width=1024)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
