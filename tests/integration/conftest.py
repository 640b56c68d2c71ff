"""These tests run the hexcast program, and judge it by real PyTorch, ExecuTorch and Qualcomm's emulator."""

import os
from pathlib import Path

import pytest
import torch
from encoders import sentences
from harness import CHIP, Case, Lambda, StockRuntime, hexcast
from phones import RealAdbd, StandInPhone
from smolvlms import BUILD_FLAGS, SmolVlm
from t5s import CONTEXT, T5
from torch import nn
from whispers import Whisper, save_sounds

# No test may lean on what another left in the cache, or touch the user's.
os.environ["HEXCAST_CACHE_MB"] = "0"


def pytest_addoption(parser):
    parser.addoption("--altered", type=int, default=48, help="how many damaged copies of a .pt2 and of a .pte to run")
    parser.addoption("--altered_seconds", type=int, default=300, help="how long each may take")
    parser.addoption("--no_skips", action="store_true", help="fail a test that cannot run on this machine")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("no_skips"):
        report.outcome, report.longrepr = "failed", report.longrepr[-1]
    return report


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


@pytest.fixture
def phone(tmp_path, monkeypatch):
    return StandInPhone(tmp_path / "phone", monkeypatch)


@pytest.fixture(scope="session")
def adbd(tmp_path_factory):
    daemon = RealAdbd(tmp_path_factory.mktemp("adbd"))
    yield daemon
    daemon.close()


@pytest.fixture(scope="session")
def mixed(tmp_path_factory):
    """A case and its .pte, with two inputs and outputs, a changing buffer, and a CPU kernel between two delegates."""

    def body(self, x, y):
        self.total.add_(y)
        hidden = self.body_layers(x).mean((2, 3))
        return self.head(self.on_cpu(hidden)) + self.total, hidden

    torch.manual_seed(0)
    layers = nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU(), nn.Conv2d(8, 8, 3))
    model = Lambda(body, body_layers=layers, on_cpu=nn.Tanh(), head=nn.Linear(8, 4), total=torch.zeros(1, 4))
    folder = tmp_path_factory.mktemp("mixed")
    case = Case.export(folder, model, [(torch.randn(1, 3, 12, 12), torch.randn(1, 4)) for _ in range(3)])
    (folder / "recipe.toml").write_text('version = 1\n[[rule]]\nmodule = "on_cpu"\ncpu = true\n')
    case.quantize("16a8w", "--recipe", folder / "recipe.toml")
    return case, Path(hexcast("compile", "-a", folder / "16a8w/model_quantized.pt2", "-m", CHIP, "-o", folder)["pte"])


@pytest.fixture(scope="session")
def speech_bundle(tmp_path_factory):
    """A tiny Whisper, and its bundle."""
    torch.manual_seed(0)
    folder = tmp_path_factory.mktemp("speech")
    model = Whisper.save(folder / "model")
    words = ["-a", model.folder, "-i", *save_sounds(folder / "sounds", [0.6, 1, 2.5, 0.8] * 3), "-m", CHIP]
    result = hexcast("speech", "build", *words, "-o", folder / "bundle", "--emulate", 2)
    assert "varied samples" not in str(result["warnings"])
    return model, result["bundle"]


@pytest.fixture(scope="session")
def t5_bundle(tmp_path_factory):
    """A tiny Flan-T5, and its default bundle."""
    torch.manual_seed(0)
    folder = tmp_path_factory.mktemp("t5")
    t5 = T5.save(folder / "model")
    (folder / "prompts.txt").write_text("\n".join(sentences(32, 1)))
    words = [
        "-a",
        t5.folder,
        "-m",
        CHIP,
        "--max_seq_len",
        CONTEXT,
        "--calibration",
        folder / "prompts.txt",
        "--emulate",
        1,
    ]
    return t5, hexcast("llm", "build", *words, "-o", folder / "bundle")["bundle"]


@pytest.fixture(scope="session")
def vlm_bundle(tmp_path_factory):
    """A tiny SmolVLM, and its bundle, which the emulator can load."""
    torch.manual_seed(0)
    folder = tmp_path_factory.mktemp("vlm")
    vlm = SmolVlm.save(folder / "model")
    hexcast("llm", "build", "-a", vlm.folder, "-m", CHIP, *BUILD_FLAGS, "--no_weight_sharing", "-o", folder / "bundle")
    return vlm, folder / "bundle"
