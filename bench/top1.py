"""Top-1 accuracy of classifiers in .pt2 files, float or quantized, as PyTorch runs them."""

import argparse
from pathlib import Path

import torch
import torch.ao.quantization.fx._decomposed  # Registers the quantize operators.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("samples", type=Path, help="an input list of .pt files")
    parser.add_argument("labels", type=Path, help="a class on each line")
    parser.add_argument("models", type=Path, nargs="+")
    options = parser.parse_args()

    samples = [[torch.load(path) for path in line.split()] for line in options.samples.read_text().splitlines()]
    labels = [int(word) for word in options.labels.read_text().split()]
    for path in options.models:
        model = torch.export.load(path).module()
        with torch.no_grad():
            right = sum(int(model(*sample).argmax()) == label for sample, label in zip(samples, labels, strict=True))
        print(f"{path.name}: {right} of {len(labels)}, {right / len(labels):.1%}")


if __name__ == "__main__":
    main()
