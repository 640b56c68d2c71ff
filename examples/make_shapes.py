"""Train a small CNN to tell discs, squares, rings and crosses apart, and save it with samples: make_shapes.py DIR."""

import sys
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

SIZE = 24
CLASSES = 4


def draw(count: int) -> tuple[Tensor, Tensor]:
    """Noisy grey pictures of one shape each, and their classes."""
    labels = torch.randint(CLASSES, (count,))
    radius = 4 + 3 * torch.rand(count, 1, 1)
    pixels = torch.arange(SIZE)
    across = (pixels.view(1, 1, SIZE) - 8 - 8 * torch.rand(count, 1, 1)).abs() / radius
    down = (pixels.view(1, SIZE, 1) - 8 - 8 * torch.rand(count, 1, 1)).abs() / radius
    distance = torch.hypot(across, down)
    disc = distance < 1
    square = torch.maximum(across, down) < 1
    ring = disc & (distance > 0.6)
    cross = square & (torch.minimum(across, down) < 0.3)
    pictures = torch.stack([disc, square, ring, cross])[labels, torch.arange(count)].float()
    return (pictures + 0.2 * torch.randn(count, SIZE, SIZE)).unsqueeze(1), labels


def block(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, padding=1), nn.BatchNorm2d(outputs), nn.ReLU(), nn.MaxPool2d(2))


def train() -> nn.Module:
    head = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(32, CLASSES)]
    model = nn.Sequential(block(1, 16), block(16, 32), block(32, 32), *head)
    optimizer = torch.optim.Adam(model.parameters(), 3e-3)
    for _ in range(400):
        pictures, labels = draw(64)
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(pictures), labels).backward()
        optimizer.step()
    return model.eval()


def save_samples(folder: Path, name: str, count: int) -> None:
    (folder / name).mkdir(parents=True, exist_ok=True)
    files = [f"{name}/{index:02}.npy" for index in range(count)]
    for file, picture in zip(files, draw(count)[0].split(1), strict=True):
        np.save(folder / file, picture.numpy())
    (folder / f"{name}.txt").write_text("\n".join(files) + "\n")


def main(folder: Path) -> None:
    torch.manual_seed(0)
    model = train()
    pictures, labels = draw(1000)
    print(f"accuracy: {(model(pictures).argmax(1) == labels).float().mean():.1%}")
    save_samples(folder, "calibration", 16)
    save_samples(folder, "evaluation", 8)
    program = torch.export.export(model, (pictures[:1].clone(),))
    for node in program.graph.nodes:
        # A stack trace holds the paths of the machine that exported.
        node.meta.pop("stack_trace", None)
    torch.export.save(program, folder / "shapes.pt2")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
