"""The folder layout that zoo.py, operator_suite.py and architectures.py write, and the benchmarks read.

NAME/NAME.pt2           the float model
NAME/calibration.txt    input lists: one sample a line
NAME/evaluation.txt
NAME/expected/output_<sample>_<index>.pt    PyTorch's answers, samples run in order
"""

import copy
from collections.abc import Sequence
from pathlib import Path

import torch
from torch.utils import _pytree as pytree

Sample = tuple[object, ...]


def tensors_of(tree: object) -> list[torch.Tensor]:
    return [leaf for leaf in pytree.tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def export(module: torch.nn.Module, sample: Sample) -> torch.export.ExportedProgram:
    return torch.export.export(copy.deepcopy(module).eval(), copy.deepcopy(sample))


def write_inputs(folder: Path, stem: str, samples: Sequence[Sample]) -> str:
    """Returns the text of their input list."""
    lines = []
    for n, sample in enumerate(samples):
        paths = []
        for i, tensor in enumerate(tensors_of(sample)):
            paths.append(folder / f"{stem}_{n}_{i}.pt")
            torch.save(tensor.detach().clone(), paths[-1])
        lines.append(" ".join(map(str, paths)) + "\n")
    return "".join(lines)


def write(
    folder: Path, program: torch.export.ExportedProgram, samples: Sequence[Sample], calibration: Sequence[Sample] = ()
) -> None:
    """Without `calibration`, the case is calibrated on the samples that it is evaluated on."""
    (folder / "expected").mkdir(parents=True, exist_ok=True)
    torch.export.save(program, folder / f"{folder.name}.pt2")
    module = program.module()
    for n, sample in enumerate(samples):
        with torch.no_grad():
            outputs = tensors_of(module(*copy.deepcopy(sample)))
        for i, output in enumerate(outputs):
            torch.save(output.detach().clone(), folder / "expected" / f"output_{n}_{i}.pt")
    listed = write_inputs(folder, "input", samples)
    (folder / "calibration.txt").write_text(write_inputs(folder, "calibration", calibration) or listed)
    (folder / "evaluation.txt").write_text(listed)
