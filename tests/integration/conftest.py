"""These tests run the hexcast program, and judge it by real PyTorch, ExecuTorch and Qualcomm's emulator."""

import pytest
import torch
from harness import Case, StockRuntime


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def stock():
    runtime = StockRuntime()
    yield runtime
    runtime.close()


@pytest.fixture
def save(tmp_path):
    """Exports a module with its samples into this test's folder."""
    return lambda module, *samples, **options: Case.export(tmp_path, module, list(samples), **options)
