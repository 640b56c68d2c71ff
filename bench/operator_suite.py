"""Export the operator tests of ExecuTorch's Qualcomm back end as plain float models.

Needs the packages of requirements/bench.txt: the executorch wheel ships those tests, and they import timm.
Each distinct (module, inputs) pair becomes a case folder under DIR (see case_folder.py).
"""

import argparse
import contextlib
import sys
import unittest
from pathlib import Path
from typing import Any
from unittest import mock

import case_folder
import torch

DEFAULT_CLASSES = ["TestQNNFloatingPointOperator"]
LEFT_OUT = ["_empty", "example_models"]  # Undefined outputs; weights to download.


def load_upstream_tests() -> Any:
    for model in ("edsr", "wav2letter"):  # They need packages that no operator test uses.
        sys.modules[f"executorch.examples.models.{model}"] = mock.MagicMock()
    from executorch.backends.qualcomm.utils import check_qnn_version as sdk

    sdk.is_qnn_sdk_version_less_than = lambda _: False
    sdk.is_qnn_sdk_version_greater_than = lambda _: True
    from executorch.backends.qualcomm.tests import test_qnn_delegate

    test_qnn_delegate.TestQNN.backend = "htp"
    return test_qnn_delegate


def write_if_new(folder: Path, module: torch.nn.Module, inputs: case_folder.Sample, seen: set[str]) -> bool:
    program, tensors = case_folder.export(module, inputs), case_folder.tensors_of(inputs)
    signature = program.graph_module.code + str([(t.shape, t.dtype) for t in tensors])
    if signature in seen or not tensors:
        return False
    seen.add(signature)
    case_folder.write(folder, program, [inputs])
    return True


def export_test(test: Any, root: Path, seen: set[str]) -> int:
    """Run one upstream test with its lowering step replaced by an export."""
    name = test.id().rsplit(".", 1)[1].removeprefix("test_qnn_").removeprefix("backend_")
    written = 0

    def capture(module: torch.nn.Module, sample_inputs: case_folder.Sample, *_: Any, **__: Any) -> None:
        nonlocal written
        written += write_if_new(root / f"{name}_{written}", module, tuple(sample_inputs), seen)

    test.lower_module_and_test_output = capture
    test.get_qdq_module = lambda module, *_, **__: module
    test.subTest = lambda *_, **__: contextlib.nullcontext()
    torch.manual_seed(0)
    try:
        getattr(test, test.id().rsplit(".", 1)[1])()
    except Exception as error:  # A few tests need a device or more than a lowering.
        print(f"left out: {name}: {type(error).__name__}", file=sys.stderr)
    return written


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dir", type=Path)
    parser.add_argument("--classes", nargs="+", default=DEFAULT_CLASSES)
    args = parser.parse_args()
    upstream, loader = load_upstream_tests(), unittest.TestLoader()
    seen: set[str] = set()
    tests: list[Any] = [t for c in args.classes for t in loader.loadTestsFromTestCase(getattr(upstream, c))]
    tests = [t for t in tests if not any(word in t.id() for word in LEFT_OUT)]
    print(sum(export_test(test, args.dir.resolve(), seen) for test in tests), "cases")


if __name__ == "__main__":
    main()
