"""The Python module, from the build folder."""

import json
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from decoders import Saved, random_model
from harness import CHIP, PACKAGE, ROOT, sqnr
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

SHAPES = ROOT / "examples/shapes"
sys.path.insert(0, str(PACKAGE))

import hexcast  # noqa: E402


class TwoInputs(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.Dropout(), nn.ReLU(), nn.Flatten())
        self.head = nn.Linear(128, 5)

    def forward(self, x, y):
        return self.head(self.layers(x)) + y


@pytest.fixture
def data():
    return torch.randn(10, 3, 6, 6), torch.randn(10, 5)


def test_the_three_lines_need_no_pytorch(tmp_path):
    script = f"""
import sys
sys.modules["torch"] = None
import hexcast, numpy
shape = hexcast.inspect("{SHAPES}/shapes.pt2").inputs[0]["shape"]
samples = [numpy.random.default_rng(seed).random(shape) for seed in range(8)]
result = hexcast.build("{SHAPES}/shapes.pt2", samples, soc="{CHIP}", output_folder="out")
assert result.sqnr_db["float_vs_compiled"] > 25
found, exact = hexcast.load("out/shapes_quantized.pte")(samples[0]), hexcast.load("{SHAPES}/shapes.pt2")(samples[0])
assert type(found) is numpy.ndarray and 0 < numpy.linalg.norm(found - exact) < 0.06 * numpy.linalg.norm(exact)
"""
    subprocess.run(
        [sys.executable, "-c", script], check=True, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(PACKAGE)}
    )


def test_a_module_and_a_loader_with_labels(data, tmp_path, stock):
    model, (x, y) = TwoInputs(), data
    loader = DataLoader(TensorDataset(x, y, torch.arange(10)), batch_size=4)
    result = hexcast.build(model, loader, soc=CHIP, config="16a8w", output_folder=tmp_path)
    assert model.training
    assert result.calibration_samples == 10 and result.sqnr_db["float_vs_compiled"] > 35
    compiled = hexcast.load(tmp_path / "model_quantized.pte")
    assert sqnr([[model.eval()(x, y).detach()]], [[compiled(x, y)]]) > 35
    assert torch.equal(compiled(y=y[:1], x=x[:1]), stock.run(result.pte, [(x[:1], y[:1])])[0][0])
    with pytest.warns(hexcast.HexcastWarning, match="dynamic input") as caught:
        hexcast.inspect(torch.export.export(nn.ReLU(), (y,), dynamic_shapes=({0: torch.export.Dim("n")},)), soc=CHIP)
    assert caught[0].filename == __file__
    assert "float vs compiled" in repr(result) and "<iframe srcdoc=" in result._repr_html_()


def test_the_steps_give_the_command_lines_files(data, tmp_path, save):
    samples = [(x[None], y[None]) for x, y in zip(*data, strict=True)]
    case = save(TwoInputs(), *samples)
    dicts = ({"y": y.double().numpy(), "x": x, "path": "a.jpg"} for x, y in samples)
    quantized = hexcast.quantize(
        case.model, dicts, config="16a8w", soc=CHIP, per_tensor=False, output_folder=tmp_path
    ).quantized
    pte = hexcast.compile(quantized, soc_model=CHIP, output_folder=tmp_path).pte
    assert pte.read_bytes() == case.compile("16a8w").read_bytes()
    program = torch.export.load(case.model)
    result = hexcast.compare(samples, float=program, compiled=pte, emulate=1, labels=[0] * 10, output_folder=tmp_path)
    assert result.sqnr_db == json.loads(result.report_json.read_text())["sqnr_db"]
    assert result["sqnr_db"]["float_vs_compiled"] > 35


def test_switches_and_lists_reach_the_flags(data, tmp_path, save):
    case = save(TwoInputs(), *[(x[None], y[None]) for x, y in zip(*data, strict=True)])
    for options, flags in [
        ({"per_tensor": True, "refine": False}, ["--per_tensor", "--no_refine"]),
        ({"no_cache": True, "act_symmetric": True, "eps": 1e-3}, ["--act_symmetric", "--eps", "0.001"]),
    ]:
        result = hexcast.quantize(case.model, case.list, scheme="8a4w", output_folder=tmp_path / "-a b", **options)
        assert result.quantized.read_bytes() == case.quantize("8a4w", *flags).read_bytes()
    batch = torch.export.Dim("batch")
    program = torch.export.export(TwoInputs().eval(), data, dynamic_shapes=({0: batch}, {0: batch}))
    shape = {"x": (1, 3, 6, 6), "y": [1, 5]}
    options = {"soc": CHIP, "config": "16a8w", "shape": shape, "output_folder": tmp_path}
    assert hexcast.build(program, [data], **options).calibration_samples == 10
    with pytest.raises(hexcast.UsageError, match="`mean` has no effect"):
        hexcast.build(program, [data], mean=(0, 0, 0), **options)


def test_a_metric_is_a_function(data, tmp_path):
    model, (x, y) = TwoInputs().eval(), data
    exact = model(x, y).detach().numpy()

    def closeness(number, outputs):
        return -np.abs(outputs[0] - exact[number]).max()

    samples = list(zip(x[:, None], y[:, None], strict=True))
    calibration = [(torch.randn(1, 3, 6, 6), torch.randn(1, 5)) for _ in range(40)]
    options = {"soc": CHIP, "eval_list": samples, "output_folder": tmp_path}
    result = hexcast.build(model, calibration, metric=closeness, target_metric_drop=0.01, **options)
    assert result.metric["float"]["mean"] > -1e-5 and -0.01 < result.metric["compiled"]["mean"] < -1e-5
    with pytest.raises(ZeroDivisionError):
        hexcast.build(model, calibration, metric=lambda *_: 1 / 0, **options)


def test_a_missed_target_raises_and_keeps_the_result(data, tmp_path):
    with pytest.raises(hexcast.AccuracyError, match="200 dB") as raised:
        hexcast.build(TwoInputs().eval(), [data], soc=CHIP, target_sqnr=200, output_folder=tmp_path)
    assert raised.value.result.pte.exists()


def test_the_module_itself_is_the_reference(tmp_path):
    class Traced(torch.nn.Linear):
        def forward(self, x):
            return super().forward(x) * (1 if torch.compiler.is_exporting() else -1)

    with pytest.raises(hexcast.AccuracyError, match="differs from your own module"):
        hexcast.build(Traced(8, 4).eval(), [(torch.randn(1, 8),) for _ in range(32)], soc=CHIP, output_folder=tmp_path)


def test_errors_are_exceptions(tmp_path):
    model = SHAPES / "shapes.pt2"
    with pytest.raises(hexcast.UsageError, match="did you mean output_folder"):
        hexcast.compile(model, soc=CHIP, output_foldr=tmp_path)
    with pytest.raises(hexcast.UsageError, match="unknown keyword tunes"):
        hexcast.compile(model, soc=CHIP, tunes=False)
    with pytest.raises(hexcast.UsageError, match="`emulate` needs a whole number"):
        hexcast.compile(model, soc=CHIP, emulate=0.5)
    with pytest.raises(hexcast.UsageError, match='as in `soc="SM8750"`'):
        hexcast.compile(model)
    with pytest.raises(hexcast.Error, match="gone.pte"):
        hexcast.load("gone.pte")
    with pytest.raises(hexcast.UsageError, match="item 1 of `labels` must be a class number"):
        hexcast.quantize(model, SHAPES / "calibration.txt", labels=[0, 1.5])
    with pytest.raises(hexcast.UsageError, match="no samples"):
        hexcast.quantize(model, iter([]))
    with pytest.raises(hexcast.UsageError, match="but is 'a.jpg'"):
        hexcast.quantize(TwoInputs(), ["a.jpg"])
    with pytest.raises(hexcast.Error, match=r"item 1 of samples.*must be float32"):
        shape = hexcast.inspect(model).inputs[0]["shape"]
        hexcast.quantize(model, [np.zeros(shape), np.zeros(7)], output_folder=tmp_path)
    with pytest.raises(hexcast.Error, match="takes 1 input"):
        hexcast.load(model)()


def test_threads_build_one_module_and_leave_it_as_it_was(tmp_path):
    model = nn.Sequential(nn.Linear(8, 16), nn.BatchNorm1d(16), nn.Dropout(), nn.Linear(16, 4))
    before = {name: each.clone() for name, each in model.state_dict().items()}
    samples = list(torch.randn(16, 1, 8))

    def build(name, config):
        result = hexcast.build(model, samples, soc=CHIP, config=config, emulate=0, output_folder=tmp_path / name)
        return Path(result.pte).read_bytes()

    configs = ["8a8w", "16a8w"]
    with ThreadPoolExecutor(2) as pool:
        together = list(pool.map(build, "ab", configs))
    assert together == list(map(build, "cd", configs))
    assert model.training and all(torch.equal(each, before[name]) for name, each in model.state_dict().items())


def test_one_module_serves_the_samples_of_several_methods(tmp_path):
    samples = {"short": list(torch.randn(8, 1, 2, 8)), "long": list(torch.randn(8, 1, 5, 8))}
    result = hexcast.build(nn.Linear(8, 4), samples, soc=CHIP, config="16a8w", emulate=0, output_folder=tmp_path)
    assert hexcast.load(result.pte, method="long")(samples["long"][0]).shape == (1, 5, 4)


def test_other_threads_run_and_ctrl_c_ends_a_call(tmp_path, monkeypatch):
    worker, pid = tmp_path / "worker", tmp_path / "pid"
    os.mkfifo(pid)
    worker.write_text(f"#!/bin/sh\necho $$ > {pid}; exec sleep 600\n")
    worker.chmod(0o755)
    monkeypatch.setenv("HEXCAST_WORKER", str(worker))
    started = []

    def press_ctrl_c():
        started.append(pid.read_text().strip())
        os.kill(os.getpid(), signal.SIGINT)

    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        threading.Thread(target=press_ctrl_c).start()
        with pytest.raises(KeyboardInterrupt):
            hexcast.compile(SHAPES / "shapes.pt2", soc=CHIP, output_folder=tmp_path / "out")
    finally:
        signal.signal(signal.SIGINT, earlier)
    assert not Path("/proc", started[0]).exists() and not (tmp_path / "out").exists()


def test_a_loaded_model_answers_rightly_after_ctrl_c(tmp_path):
    def children():
        return set(Path(f"/proc/self/task/{os.getpid()}/children").read_text().split())

    compiled = hexcast.compile(SHAPES / "shapes.pt2", soc=CHIP, output_folder=tmp_path)
    others = children()
    model = hexcast.load(compiled.pte)
    [worker] = map(int, children() - others)
    first, second = (np.load(SHAPES / f"evaluation/0{number}.npy") for number in range(2))
    expected = model(second)
    os.kill(worker, signal.SIGINT)
    assert not np.array_equal(model(first), expected)

    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        os.kill(worker, signal.SIGSTOP)
        threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
        with pytest.raises(KeyboardInterrupt):
            model(first)
    finally:
        signal.signal(signal.SIGINT, earlier)
    assert np.array_equal(model(second), expected)


def test_execute_and_doctor(data, tmp_path):
    model, (x, y) = TwoInputs().eval(), data
    row = np.zeros((1, 5), np.float32)

    def refilled():
        for number in range(3):
            row[:] = y[number]
            yield x[number, None], row

    result = hexcast.execute(model, refilled(), output_folder=tmp_path)
    assert sqnr([[model(x[:3], y[:3]).detach()]], [[torch.cat([torch.load(file) for file in result.outputs])]]) > 100
    assert hexcast.doctor().ok and not hexcast.doctor(tmp_path / "gone.pte").ok


PROCESS_STATE = """
import os, re, sys
from pathlib import Path

def state():
    return dict(os.environ), re.findall(r"Sig(?:Ign|Cgt|Blk):.*", Path("/proc/self/status").read_text())

# The C library takes two signals for itself once there is a second thread.
import threading; threading.Thread().start()
before = state()
import hexcast
hexcast.compile(sys.argv[1], soc="SM8750", output_folder="out")
assert state() == before
"""


def test_the_module_changes_neither_the_environment_nor_a_signal(tmp_path):
    script = "import signal; signal.signal(signal.SIGPIPE, signal.SIG_DFL)" + PROCESS_STATE
    command = [sys.executable, "-c", script, SHAPES / "shapes.pt2"]
    subprocess.run(command, check=True, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(PACKAGE)})


@pytest.mark.slow
def test_two_builds_with_different_settings_run_in_two_threads(tmp_path):
    def build(folder, config, threads):
        options = {"soc": CHIP, "config": config, "threads": threads, "output_folder": tmp_path / folder / config}
        return hexcast.build(SHAPES / "shapes.pt2", SHAPES / "calibration.txt", **options).pte.read_bytes()

    settings = (["8a8w", "16a8w"], [1, 3])
    with ThreadPoolExecutor(2) as pool:
        together = list(pool.map(build, ["together"] * 2, *settings))
    assert together == list(map(build, ["alone"] * 2, *settings))


def test_a_language_model_and_an_evaluation_of_ones_own(tmp_path):
    model = random_model("llama")
    Saved.of(tmp_path / "model", model)
    sizes = {"max_seq_len": 64, "prefill_ar_len": 8, "calibration_tokens": 128}
    bundle = hexcast.llm.build(tmp_path / "model", soc=CHIP, output_folder=tmp_path / "bundle", **sizes).bundle
    pieces = []
    prompt = "[--a, b]"
    ran = hexcast.llm.run(bundle, prompt, temperature=0, seq_len=60, on_text=pieces.append)
    assert len(ran.answers) == 1 and "".join(pieces) == ran.text + "\n"
    previews, answers = [], []

    def error(preview):
        previews.append(preview)
        answers.append(preview.answer(prompt, 60 - len(ran.answers[0]["prompt_tokens"])))
        tokens = preview.encode("which chips have no model then?")
        return np.abs(preview.logits(tokens) - model(torch.tensor([tokens])).logits[0].detach().numpy()).max()

    scores = hexcast.llm.eval(bundle, prompt="hello", no_emulate=True, evaluations={"error": error}).evaluations
    assert scores["error.float"] < 1e-3 < scores["error.quantized"] and answers[1] == ran.text
    with pytest.raises(hexcast.UsageError, match="only while"):
        previews[0].encode("late")
