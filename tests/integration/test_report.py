"""`compare --per_layer`, and the two reports."""

import html
import json
import re
import shutil
import subprocess
from collections import OrderedDict

import pytest
import torch
from harness import CHIP, Case, Lambda, failure, hexcast, run, run_in_pytorch, sqnr
from models import Transformer
from torch import nn, randn


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    torch.manual_seed(0)
    return Case.export(tmp_path_factory.mktemp("report"), Transformer(), [(randn(1, 3, 16, 16),) for _ in range(4)])


def compare(case, *files):
    return hexcast("compare", "-i", case.list, "--float", case.model, *files, "--per_layer", "-o", case.folder)


def with_range(case, module, reach):
    recipe = case.folder / "planted.toml"
    recipe.write_text(f"version = 1\n[[rule]]\nmodule = '{module}'\nrange = [{-reach}, {reach}]")
    return case.quantize("8a8w", "--recipe", recipe, status=None)


@pytest.mark.parametrize("module", ["embed", "encoder.layers.0.linear1", "encoder.layers.1.norm2", "head"])
@pytest.mark.parametrize(("reach", "cause"), [(0.1, "narrow"), (200, "wide")])
def test_a_planted_bad_range_ranks_first(case, module, reach, cause):
    worst = compare(case, "--quantized", with_range(case, module, reach))["layers"][0]
    assert worst["module"] == module and cause in worst["cause"]
    assert (worst["sqnr_db"]["clipping"] < worst["sqnr_db"]["rounding"]) == (cause == "narrow")


def test_the_layers_figures_include_the_one_sample_that_is_clipped(save):
    case = save(nn.Linear(32, 32), *[(randn(200, 32),) for _ in range(24)])
    quantized = case.quantize("16a8w")
    torch.save(10 * randn(200, 32), case.folder / "input_1_0.pt")
    assert "narrow" in compare(case, "--quantized", quantized)["layers"][0]["cause"]


def test_a_layers_figures_are_those_of_pytorch(save):
    case = save(nn.Sequential(nn.Linear(32, 32)), (randn(200, 32),))
    quantized = case.quantize("16a4w", "--no_refine")
    [figures] = [
        layer["sqnr_db"] for layer in compare(case, "--quantized", quantized)["layers"] if layer["op"] == "linear"
    ]
    expected = sqnr(case.expected(), run_in_pytorch(quantized, case.samples))
    for name in ("accumulated", "own", "weights", "effect"):
        assert figures[name] == pytest.approx(expected, abs=0.2)
    assert figures["activations"] > 80


@pytest.mark.parametrize("scheme", ["16a8w", "fp16"])
def test_the_back_end_is_measured_layer_by_layer(case, scheme):
    pte = case.compile(scheme)
    quantized = [] if scheme == "fp16" else ["--quantized", pte.with_suffix(".pt2")]
    layers = compare(case, *quantized, "--compiled", pte)["layers"]
    assert len(layers) > 20
    assert min(layer["sqnr_db"]["back_end"] for layer in layers) > 40
    assert all(".py:" in layer["source"] for layer in layers if layer["op"] == "linear")


def test_a_softmax_that_is_right_is_not_blamed(save):
    def body(m, x):
        scores = m.layer(x) * 30
        return scores.masked_fill(x > 1, torch.finfo(torch.float32).min).softmax(-1), (scores - 200).exp().softmax(-1)

    case = save(Lambda(body, layer=nn.Linear(16, 16)), (randn(8, 16),))
    for layer in compare(case, "--compiled", case.compile())["layers"]:
        assert layer["sqnr_db"]["back_end"] > (30 if layer["op"] == "softmax" else -1), layer
        assert "differently" not in layer["cause"]


@pytest.mark.parametrize("scheme", ["8a4w", "16a4w"])
@pytest.mark.slow
def test_each_piece_of_advice_works_in_a_recipe(case, scheme):
    report = compare(case, "--quantized", case.quantize(scheme, status=None))
    pieces = re.findall(r'rule for (tensor = ".*?"), give it (.*?)\.$', "\n".join(report["advice"]), re.MULTILINE)
    assert pieces
    for tensor, setting in pieces:
        (case.folder / "advice.toml").write_text(f"version = 1\n[[rule]]\n{tensor}\n{setting}")
        advised = case.quantize(scheme, "--recipe", case.folder / "advice.toml", status=None)
        assert sqnr(case.expected(), case.execute(advised)) != pytest.approx(report["sqnr_db"]["float_vs_quantized"])


@pytest.mark.slow
def test_a_fault_of_the_back_end_ranks_first(save):
    # fp16 ends at 65504.
    module = Lambda(lambda m, x: m.large(m.first(x) * 1e3).abs().log1p(), first=nn.Linear(8, 8), large=nn.Linear(8, 8))
    module.large.weight.data *= 1e3
    case = save(module, (randn(16, 8),))
    worst = compare(case, "--compiled", case.compile("fp16", "--emulate", 0))["layers"][0]
    assert (worst["module"], worst["cause"]) == ("large", "the NPU computes it differently")


def test_a_conversion_is_blamed_under_a_name_from_the_model(save):
    case = save(Lambda(lambda _, x: (x * x).sin() + 1), (randn(16, 64),))
    (case.folder / "mixed.toml").write_text('version = 1\n[[rule]]\ntensor = "sin"\nscheme = "8a8w"')
    quantized = case.quantize("16a8w", "--recipe", case.folder / "mixed.toml", status=None)
    done = run(
        "compare", "-i", case.list, "--float", case.model, "--quantized", quantized, "--per_layer", "-o", case.folder
    )
    assert "sin (conversion)" in done.stdout and "_dq" not in done.stdout, done.stdout


def test_a_quantized_pte_needs_its_pt2(case):
    words = ["compare", "-i", case.list, "--float", case.model, "--compiled", case.compile("8a8w"), "--per_layer"]
    assert "add --quantized" in failure(*words, "-o", case.folder)


@pytest.mark.slow
def test_the_layers_of_a_model_that_executorch_quantized_are_found(case, stock):
    stock.cli("quantize", "-a", case.model, "-i", case.list, "-c", "use_8a8w", "-m", CHIP, "-o", case.folder / "theirs")
    layers = compare(case, "--quantized", case.folder / "theirs" / "model_quantized.pt2")["layers"]
    [head] = [layer for layer in layers if layer["module"] == "head" and layer["op"] == "linear"]
    assert 25 < head["sqnr_db"]["weights"] < 70


def test_module_names_stay_text(save):
    case = save(Lambda(lambda m, x: getattr(m, "<b>&")(x), **{"<b>&": nn.Linear(4, 4)}), (randn(8, 4),))
    compare(case, "--quantized", case.quantize("8a8w"))
    page = (case.folder / "report.html").read_text()
    assert "<b>&" in html.unescape(page) and "<b>&" not in page


def found_in_browser(report, script, folder):
    """Runs the script at the end of the page, and returns the object that it calls `found`."""
    page = report.read_text()
    assert not re.search(r"https?:|src=|href=", page)
    probe = f'<script type="module">{script} document.body.textContent = JSON.stringify(found);</script>'
    (folder / "page.html").write_text(page + probe)
    flags = ["--headless", "--no-sandbox", "--disable-background-networking", f"--user-data-dir={folder}", "--dump-dom"]
    done = subprocess.run(
        ["chromium", *flags, (folder / "page.html").as_uri()], capture_output=True, text=True, timeout=120
    )
    return json.loads(html.unescape(re.search(r"<body>(.*)</body>", done.stdout)[1]))


@pytest.mark.skipif(shutil.which("chromium") is None, reason="needs Chromium")
def test_the_graph_folds_and_finds_in_a_browser(save, tmp_path):
    name = "</script><b>"
    case = save(
        nn.Sequential(OrderedDict([("network", Transformer()), (name, nn.Tanh())])),
        *[(randn(1, 3, 16, 16),) for _ in range(12)],
    )
    words = ["-a", case.model, "-i", case.list, "-m", CHIP, "--emulate", 0, "-o", tmp_path / "out"]
    predicted = hexcast("build", *words, status=None)["latency_ms"]["predicted"]
    timing = json.loads((tmp_path / "out/report.json").read_text())["predicted_time"]
    for rows in (timing["modules"], timing["op_types"]):
        assert sum(row["ms"] for row in rows) + timing["calls_ms"] == pytest.approx(predicted)
        assert any(row["effect_db"] for row in rows)
    assert {row["name"] for row in timing["overheads"]} >= {"conversions", "transposes"}

    script = """
        const titles = () => [...document.querySelectorAll("#graph text.name")].map(each => each.textContent);
        const fills = () => [...document.querySelectorAll("#graph rect")].map(each => each.getAttribute("fill")).join();
        const change = (id, value, event) =>
            Object.assign(document.getElementById(id), {value}).dispatchEvent(new Event(event));
        const found = {folded: titles()};
        change("graph-search", "<b>", "input");
        found.hints = [...document.querySelectorAll("#graph title")].map(each => each.textContent);
        found.bold = document.querySelectorAll("#graph b, #modules b").length;
        change("graph-search", "layers.1.linear2", "input");
        found.opened = titles();
        found.marked = document.querySelectorAll("#graph .found").length;
        found.fills = ["precision", "time", "error"].map(by => change("graph-colour", by, "change") && fills());"""
    found = found_in_browser(tmp_path / "out/report.html", script, tmp_path)
    assert name in str(found["hints"]) and found["bold"] == 0
    assert "linear2" not in str(found["folded"]) and "linear2" in str(found["opened"]) and found["marked"] >= 1
    assert len(set(found["fills"])) == 3


@pytest.mark.skipif(shutil.which("chromium") is None, reason="needs Chromium")
def test_the_page_works_in_a_browser(case, tmp_path):
    report = compare(case, "--quantized", with_range(case, "head", 0.1))
    assert json.loads((case.folder / "report.json").read_text())["format_version"] == 1
    script = """
        const column = number => [...table.tBodies[0].rows].map(row => row.cells[number].textContent);
        const found = {first: document.body.firstElementChild.textContent, worst: column(2)[0]};
        found.plot = document.getElementById("depth").getBoundingClientRect().height;
        found.histograms = document.querySelectorAll("figure svg").length;
        headers[1].querySelector("button").click();
        found.depths = column(1).map(Number);"""
    found = found_in_browser(case.folder / "report.html", script, tmp_path)
    assert (found["first"], found["worst"]) == (report["verdict"], "head")
    assert found["plot"] > 100 and found["histograms"] == 6
    assert found["depths"] == list(range(len(report["layers"])))
