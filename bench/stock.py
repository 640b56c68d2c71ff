"""Runs a .pte in stock ExecuTorch on the emulator, and scores its outputs.

The functions import PyTorch and ExecuTorch themselves, so that a script can restart before it has paid for them.
"""

import math
import os
import sys
from pathlib import Path
from typing import Any

from tools import qnn_environment


def restart_with_qnn_on_loader_path() -> None:
    """The loader reads its path only when a process starts."""
    environment = qnn_environment(Path(sys.prefix))
    if os.environ.get("LD_LIBRARY_PATH") != environment["LD_LIBRARY_PATH"]:
        os.execve(sys.executable, [sys.executable, *sys.argv], environment | {"OMP_NUM_THREADS": "1"})


def run_in_executorch(pte: Path, lines: list[str]) -> tuple[list[list[Any]], bool]:
    import torch
    from executorch.exir._serialize._program import deserialize_pte_binary
    from executorch.runtime import Runtime

    program = Runtime.get().load_program(pte)
    method = program.load_method("forward")
    samples = [[torch.load(path).contiguous() for path in line.split()] for line in lines]
    outputs = [[tensor.clone() for tensor in method.execute(sample)] for sample in samples]
    plans = deserialize_pte_binary(pte.read_bytes()).program.execution_plan
    return outputs, all(not plan.operators for plan in plans)


def score(expected: Any, actual: Any, exact: bool, expect_nan: bool = False) -> float:
    """SQNR in dB; for integers, +inf if they agree and -inf if not. Infinities and NaN must be in the same places."""
    import torch

    if (expected.shape, expected.dtype) != (actual.shape, actual.dtype):
        raise ValueError(f"got {actual.dtype}{list(actual.shape)}, not {expected.dtype}{list(expected.shape)}")
    if not expected.is_floating_point():
        return math.inf if (expected == actual).double().mean() >= (1 if exact else 0.9) else -math.inf
    if expected.isnan().any() and not expect_nan:
        raise ValueError("the reference has NaN")
    finite = expected.isfinite()
    if not (finite | (expected == actual) | (expected.isnan() & actual.isnan())).all():
        return -math.inf
    signal, noise = expected[finite].double(), (expected - actual)[finite].double()
    if not noise.any():
        return math.inf
    return float(torch.nan_to_num(20 * torch.log10(signal.norm() / noise.norm()), nan=-math.inf, neginf=-math.inf))


def worst_score(expected: list[list[Any]], actual: list[list[Any]], exact: bool, expect_nan: bool = False) -> float:
    """Both have a list of outputs for each sample. An output is scored over all samples together."""
    import torch

    per_output = zip(zip(*expected, strict=True), zip(*actual, strict=True), strict=True)
    return min(score(torch.stack(wanted), torch.stack(found), exact, expect_nan) for wanted, found in per_output)
