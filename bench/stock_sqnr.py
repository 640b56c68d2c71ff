"""SQNR of a .pte in stock ExecuTorch against its .pt2 in PyTorch. Qualcomm's libraries must be on the loader's path."""

import argparse
from pathlib import Path

import torch
from stock import run_in_executorch, worst_score
from torch.utils import _pytree as pytree


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("pte", type=Path)
    parser.add_argument("samples", type=Path, help="an input list of .pt files")
    options = parser.parse_args()

    lines = options.samples.read_text().splitlines()
    module = torch.export.load(options.model).module()
    with torch.no_grad():
        expected = [pytree.tree_leaves(module(*map(torch.load, line.split()))) for line in lines]
    actual, all_on_npu = run_in_executorch(options.pte, lines)
    worst = worst_score(expected, actual, exact=False)
    print(f"{worst:.1f} dB" + ("" if all_on_npu else " (partly on the CPU)"))


if __name__ == "__main__":
    main()
