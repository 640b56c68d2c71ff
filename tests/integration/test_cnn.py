"""The main path, on a small network with each kind of layer of a CNN."""

import json
from xml.etree import ElementTree

import pytest
import torch
import torch.nn.functional as F
from harness import CHIP, ROOT, Case, hexcast, run, run_in_pytorch, sqnr
from torch import nn


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 16, 3, 2, 1, bias=False), nn.BatchNorm2d(16), nn.ReLU())
        self.depthwise = nn.Sequential(nn.Conv2d(16, 16, 3, padding=2, dilation=2, groups=16), nn.Hardswish())
        self.grouped = nn.Sequential(nn.MaxPool2d(2), nn.Conv2d(16, 8, 3, padding=1, groups=2), nn.ReLU6())
        self.up = nn.ConvTranspose2d(8, 4, 2, 2)
        self.head = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Dropout(), nn.Linear(20, 10))
        self.stem[1].running_mean.normal_(0, 0.1)
        self.stem[1].running_var.uniform_(0.5, 2)

    def forward(self, x):
        x = self.stem(x)
        x = x + self.depthwise(x)
        x = torch.cat([x, self.up(self.grouped(x))], 1)
        return self.head(x), F.interpolate(F.pixel_shuffle(x, 2), scale_factor=2, mode="bilinear")


def pictures():
    return [(torch.randn(1, 3, 16, 16),) for _ in range(4)]


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    torch.manual_seed(0)
    return Case.export(tmp_path_factory.mktemp("cnn"), Network(), pictures())


def test_the_host_engine_agrees_with_pytorch(case):
    assert sqnr(case.expected(), case.execute()) > 100


@pytest.mark.slow
def test_channels_last_gives_the_same_result(save):
    samples = [(x.contiguous(memory_format=torch.channels_last),) for (x,) in pictures()]
    case = save(Network().to(memory_format=torch.channels_last), *samples)
    assert sqnr(case.expected(), case.execute()) > 100


@pytest.mark.parametrize(
    ("scheme", "floor"), [("8a8w", 28), ("8a4w", 14), ("16a8w", 38), ("16a4w", 14), ("16a16w", 70)]
)
def test_each_scheme_runs_in_pytorch_and_in_executorch(case, stock, scheme, floor):
    pte = case.compile(scheme)
    in_pytorch = run_in_pytorch(pte.with_suffix(".pt2"), case.samples)
    in_executorch = stock.run(pte, case.samples)
    assert sqnr(case.expected(), in_pytorch) > floor
    assert sqnr(in_pytorch, case.execute(pte.with_suffix(".pt2"))) > 45
    assert sqnr(in_pytorch, in_executorch) > (30 if scheme.startswith("8") else 45)
    assert sqnr(in_executorch, case.execute(pte)) == float("inf")
    assert stock.cpu_kernels(pte) == []


def test_a_float_model_compiles_to_fp16(case, stock):
    assert sqnr(case.expected(), stock.run(case.compile(), case.samples)) > 50


@pytest.mark.parametrize(
    "flags",
    [
        "--per_tensor",
        "--act-symmetric",
        "--activation_observer HistogramObserver",
        "--activation_observer MovingAverageMinMaxObserver",
        "--eps 0.001",
    ],
)
@pytest.mark.slow
def test_each_flag_changes_the_result_and_keeps_it_accurate(case, flags):
    usual = case.execute(case.quantize("use_8a8w", "--per_channel", "--per_row", "--backend", "htp"))
    flagged = run_in_pytorch(case.quantize("8a8w", *flags.split(), status=None), case.samples)
    assert sqnr(usual, flagged) < 60
    assert sqnr(case.expected(), flagged) > 18


def test_the_quantized_model_has_integer_weights_module_names_and_sample_inputs(case):
    run_in_pytorch(path := case.quantize("8a8w"), case.samples)
    program = torch.export.load(path)
    stored = [*program.state_dict.values(), *program.constants.values()]
    assert {each.dtype for each in stored if each.dim() > 1} == {torch.int8}
    assert any("stem.0" in str(node.meta.get("nn_module_stack")) for node in program.graph.nodes)
    assert program.example_inputs[0][0].shape == (1, 3, 16, 16)


@pytest.mark.slow
def test_executorch_compiles_our_quantized_model(case, stock, tmp_path):
    quantized = case.quantize("8a8w")
    stock.cli("compile", "-a", quantized, "-m", CHIP, "-o", tmp_path)
    assert sqnr(case.expected(), case.execute(tmp_path / "model_quantized.pte")) > 25


def test_compare_gives_the_sqnrs_of_pytorch_and_executorch(case, stock, tmp_path):
    pte = case.compile("8a8w")
    quantized = pte.with_suffix(".pt2")
    files = ["--float", case.model, "--quantized", quantized, "--compiled", pte]
    result = hexcast("compare", "-i", case.list, *files, "-o", tmp_path)
    exact, rounded, compiled = case.expected(), run_in_pytorch(quantized, case.samples), stock.run(pte, case.samples)
    assert result["sqnr_db"] == {
        "float_vs_quantized": pytest.approx(sqnr(exact, rounded), abs=0.5),
        "float_vs_compiled": pytest.approx(sqnr(exact, compiled), abs=0.5),
        "quantized_vs_compiled": pytest.approx(sqnr(rounded, compiled), abs=0.5),
    }
    assert json.loads((tmp_path / "report.json").read_text())["sqnr_db"] == result["sqnr_db"]


def test_builds_are_reproducible(case):
    first = case.compile("8a8w").read_bytes()
    assert case.compile("8a8w", "--threads", 1).read_bytes() == first


def test_the_drawing_names_modules_shapes_and_encodings(case):
    text = " ".join(ElementTree.parse(case.compile("8a8w").with_suffix(".svg")).getroot().itertext())
    assert "grouped.1" in text and "u8 scale" in text


def test_the_demo_ends_in_a_short_summary(tmp_path):
    demo = ROOT / "examples" / "shapes"
    done = run("build", "-a", demo / "shapes.pt2", "-i", demo / "calibration.txt", "-m", "SA8255", "-o", tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    assert len(done.stdout.splitlines()) <= 15
    for words in ["SA8255", "needs QNN 2.", " ms (the compiler's figures, not measured)", "on the emulator", "PASS"]:
        assert words in done.stdout
    written = {f"shapes_quantized.{kind}" for kind in ("pt2", "pte", "svg")} | {
        "shapes_recipe.toml",
        "report.html",
        "report.json",
    }
    assert {path.name for path in tmp_path.glob("[!.]*")} == written


class AtrousPyramid(nn.Module):
    """DeepLab's head, whose widest dilation exceeds the image, and a branch with stride and an uneven kernel."""

    def __init__(self):
        super().__init__()
        self.branches = nn.ModuleList(nn.Conv2d(64, 32, 3, padding=each, dilation=each) for each in (2, 12, 14, 36))
        self.uneven = nn.Conv2d(64, 8, (5, 2), stride=(2, 3), padding=(19, 1), dilation=(9, 4))

    def forward(self, x):
        return torch.cat([branch(x) for branch in self.branches], 1), self.uneven(x)


@pytest.mark.parametrize("scheme", ["fp16", "16a16w"])
def test_a_wide_dilation_costs_little_time_and_space(save, scheme):
    case = save(AtrousPyramid(), *[(torch.rand(1, 64, 14, 15),) for _ in range(2)])
    source = case.model if scheme == "fp16" else case.quantize(scheme)
    result = hexcast("compile", "-a", source, "-m", "SA8255", "-o", case.folder / "npu")
    assert sqnr(case.expected(), case.execute(result["pte"])) > 50
    assert result["pte_bytes"] < 500_000
    assert result["estimate"]["microseconds"] < 300
