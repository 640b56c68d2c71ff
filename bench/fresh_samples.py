"""How often a target that was met on 32 samples, and the stated bound, hold on 1,000 fresh ones.

Each seed makes a small model and its data. PyTorch gives the right answers, and the emulator runs the .pte.
"""

import argparse
import math
import sys
from collections.abc import Callable
from dataclasses import dataclass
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


class Head(nn.Module):
    """An MLP, and a function of its result and its input."""

    def __init__(self, outputs: int, ending: Callable[[Tensor, Tensor], Tensor]) -> None:
        super().__init__()
        self.body = mlp(16, outputs, nn.ReLU())
        self.ending = ending

    def forward(self, x: Tensor) -> Tensor:
        return self.ending(self.body(x), x)


def masked_softmax(scores: Tensor, x: Tensor) -> Tensor:
    """The first eight inputs above 0.8 mask their scores. The first score is never masked, so no row is empty."""
    is_masked = (x[:, :8] > 0.8) & (torch.arange(8) > 0)
    return (5 * scores).masked_fill(is_masked, -math.inf).softmax(-1)


def flags_and_features(count: int) -> Tensor:
    return torch.cat([(torch.rand(count, 8) < 0.2).float(), torch.randn(count, 8)], 1)


@torch.no_grad()
def rare_relu() -> nn.Module:
    """Each of its two outputs is above zero on a tenth of the samples."""
    body = mlp(16, 2, nn.ReLU())
    body.get_parameter("2.bias").sub_(body(torch.randn(1000, 16)).quantile(0.9, dim=0))
    return nn.Sequential(body, nn.ReLU())


def normal(*shape: int) -> Draw:
    return lambda count: torch.randn(count, *shape)


def log_normal(sigma: float) -> Draw:
    return lambda count: (sigma * torch.randn(count, 16)).exp()


KINDS: dict[str, tuple[Callable[[], nn.Module], Draw]] = {
    "classifier": (lambda: mlp(16, 10, nn.ReLU()), normal(16)),
    "regressor": (lambda: mlp(8, 1, nn.Tanh()), normal(8)),
    "log-normal inputs": (lambda: mlp(16, 4, nn.GELU()), log_normal(0.5)),
    "cnn": (cnn, lambda count: torch.rand(count, 3, 8, 8)),
    "transformer": (lambda: nn.TransformerEncoderLayer(16, 2, 32, batch_first=True), normal(6, 16)),
    "exp head": (lambda: Head(4, lambda y, _: (4 * y).exp()), normal(16)),
    "scaled exp head": (lambda: Head(2, lambda y, _: (3 * y).exp() * torch.tensor([50, 80]) + 10), normal(16)),
    "softmax masked by a threshold": (lambda: Head(8, masked_softmax), normal(16)),
    "rare ReLU head": (rare_relu, normal(16)),
    "wide log-normal inputs": (lambda: mlp(16, 4, nn.ReLU()), log_normal(1)),
    "softmax masked by flags": (lambda: Head(8, masked_softmax), flags_and_features),
}


@dataclass
class Figures:
    bound_db: float
    fresh_db: float


@torch.no_grad()
def build_and_run(seed: int, folder: Path) -> Figures | None:
    """None if the build does not say that the target is met."""
    torch.manual_seed(seed)
    kind = list(KINDS)[seed % len(KINDS)]
    make, draw = KINDS[kind]
    model = make().eval()
    samples, fresh = draw(SAMPLES), draw(FRESH_SAMPLES)
    folder.mkdir(parents=True, exist_ok=True)
    torch.export.save(torch.export.export(model, (samples[:1].clone(),)), folder / "model.pt2")
    torch.save(samples, folder / "samples.pt")
    torch.save(fresh, folder / "fresh.pt")
    built = hexcast("build", "-a", folder / "model.pt2", "-i", folder / "samples.pt", "-m", "SM8750", "-o", folder)
    if not built["check"]["passed"]:
        print(f"seed {seed}, {kind}: {built['check']['problems'][0]}", flush=True)
        return None
    hexcast("execute", "-a", built["pte"], "-i", folder / "fresh.pt", "-o", folder / "outputs")
    found = torch.cat([torch.load(folder / f"outputs/output_{n}_0.pt") for n in range(FRESH_SAMPLES)])
    wanted = model(fresh)
    figures = Figures(built["check"]["bound_db"], 20 * math.log10(float(wanted.norm() / (wanted - found).norm())))
    print(f"seed {seed}, {kind}: a bound of {figures.bound_db:.1f} dB, and {figures.fresh_db:.1f} dB", flush=True)
    return figures


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a folder for the files")
    parser.add_argument("--seeds", type=int, default=110)
    parser.add_argument("--first_seed", type=int, default=0)
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    builds = [build_and_run(seed, options.work.resolve() / str(seed)) for seed in seeds]
    met = [figures for figures in builds if figures is not None]
    print(f"{len(met)} of {len(builds)} builds meet the target")
    holding = {
        "the target": sum(figures.fresh_db >= TARGET_DB for figures in met),
        "the stated bound": sum(figures.fresh_db >= figures.bound_db for figures in met),
    }
    missed = [misses(f"Of those, the share that holds {name}", n / len(met), least=0.95) for name, n in holding.items()]
    return any(missed)


if __name__ == "__main__":
    sys.exit(main())
