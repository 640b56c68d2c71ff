"""Times a .pt2 in PyTorch: time_pytorch.py MODEL SAMPLES contiguous|channels_last CALLS OUTPUT."""

import sys
from pathlib import Path

import torch
from torch.utils import _pytree as pytree

from speed.timing import print_times


def main(model: str, samples: str, layout: str, calls: str, output: str) -> None:
    module = torch.export.load(model).module()
    inputs = [torch.load(path) for path in Path(samples).read_text().split()]
    if layout == "channels_last":
        module.to(memory_format=torch.channels_last)
        inputs = [each.to(memory_format=torch.channels_last) if each.dim() == 4 else each for each in inputs]
    with torch.inference_mode():
        result = print_times(lambda: module(*inputs), int(calls))
    pytree.tree_leaves(result)[0].numpy().tofile(output)


if __name__ == "__main__":
    main(*sys.argv[1:])
