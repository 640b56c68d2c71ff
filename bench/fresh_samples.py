"""How often a target that was met on 32 samples holds on 1,000 fresh ones.

Each seed makes a small model and its data. PyTorch gives the right answers, and the emulator runs the .pte.
"""

import argparse
import math
import sys
from collections.abc import Callable
from pathlib import Path

import torch
from tools import hexcast, misses
from torch import Tensor, nn

TARGET_DB = 30
SAMPLES = 32
FRESH_SAMPLES = 1000

Draw = Callable[[int], Tensor]


def mlp(inputs: int, outputs: int, activation: nn.Module) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, 32), activation, nn.Linear(32, outputs))


def cnn() -> nn.Module:
    return nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(72, 10))


def model_and_data(seed: int) -> tuple[nn.Module, Draw]:
    torch.manual_seed(seed)
    kinds: list[tuple[Callable[[], nn.Module], Draw]] = [
        (lambda: mlp(16, 10, nn.ReLU()), lambda count: torch.randn(count, 16)),
        (lambda: mlp(8, 1, nn.Tanh()), lambda count: torch.randn(count, 8)),
        (lambda: mlp(16, 4, nn.GELU()), lambda count: (torch.randn(count, 16) / 2).exp()),
        (cnn, lambda count: torch.rand(count, 3, 8, 8)),
        (lambda: nn.TransformerEncoderLayer(16, 2, 32, batch_first=True), lambda count: torch.randn(count, 6, 16)),
    ]
    make, draw = kinds[seed % len(kinds)]
    return make().eval(), draw


@torch.no_grad()
def fresh_sqnr(seed: int, folder: Path) -> float | None:
    """None if the build does not say that the target is met."""
    model, draw = model_and_data(seed)
    samples, fresh = draw(SAMPLES), draw(FRESH_SAMPLES)
    folder.mkdir(parents=True, exist_ok=True)
    torch.export.save(torch.export.export(model, (samples[:1].clone(),)), folder / "model.pt2")
    torch.save(samples, folder / "samples.pt")
    torch.save(fresh, folder / "fresh.pt")
    built = hexcast("build", "-a", folder / "model.pt2", "-i", folder / "samples.pt", "-m", "SM8750", "-o", folder)
    if not built["check"]["passed"]:
        print(f"seed {seed}: {built['check']['problems'][0]}", flush=True)
        return None
    hexcast("execute", "-a", built["pte"], "-i", folder / "fresh.pt", "-o", folder / "outputs")
    found = torch.cat([torch.load(folder / f"outputs/output_{n}_0.pt") for n in range(FRESH_SAMPLES)])
    wanted = model(fresh)
    sqnr = 20 * math.log10(float(wanted.norm() / (wanted - found).norm()))
    print(
        f"seed {seed}: a bound of {built['check']['bound_db']:.1f} dB, and {sqnr:.1f} dB on fresh samples", flush=True
    )
    return sqnr


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a folder for the files")
    parser.add_argument("--seeds", type=int, default=40)
    options = parser.parse_args()
    figures = [fresh_sqnr(seed, options.work.resolve() / str(seed)) for seed in range(options.seeds)]
    met = [sqnr for sqnr in figures if sqnr is not None]
    print(f"{len(met)} of {len(figures)} builds meet the target")
    return misses("Of those, the share that holds", sum(sqnr >= TARGET_DB for sqnr in met) / len(met), least=0.95)


if __name__ == "__main__":
    sys.exit(main())
