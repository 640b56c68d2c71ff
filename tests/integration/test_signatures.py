"""Whatever a model takes, returns or changes, its .pt2 and .pte forms do too."""

import pytest
import torch
from harness import CHIP, Case, Lambda, failure, function, hexcast, run, run_in_pytorch, sqnr, tensors_of
from torch import nn, randn


def assert_all_forms_agree(case, stock, *flags):
    expected = case.expected()
    assert sqnr(expected, case.execute()) > 100
    for scheme in ["fp16", "16a8w"]:
        pte = case.compile(scheme, *flags)
        assert sqnr(expected, stock.run(pte, case.samples)) > 38
        assert sqnr(expected, case.execute(pte)) > 38
    assert sqnr(expected, run_in_pytorch(pte.with_suffix(".pt2"), case.samples)) > 38
    return pte


def test_nested_and_unused_inputs_and_a_dict_of_outputs(save, stock):
    def body(pair, unused, named):
        return {"sum": pair[0] + named["b"], "both": (pair[1] * 2, named["a"] > 0)}

    sample = ([randn(3), randn(2, 2)], randn(5), {"b": randn(3), "a": torch.tensor([-2, 4])})
    case = save(function(body), sample)
    pte = assert_all_forms_agree(case, stock)
    assert list(torch.export.load(pte.with_suffix(".pt2")).module()(*sample)) == ["sum", "both"]


def test_keyword_and_constant_inputs(tmp_path, stock):
    class Model(nn.Module):
        def forward(self, x, times, *, shift, mode):
            return x * times + shift if mode == "add" else x

    x, shift = randn(4), randn(4)
    keywords = {"shift": shift, "mode": "add"}
    case = Case.save(tmp_path, torch.export.export(Model(), (x, 3), keywords), [(x, shift)])
    case.list.write_text(f"shift:={tmp_path}/input_0_1.pt x:={tmp_path}/input_0_0.pt\n")
    assert sqnr([[x * 3 + shift]], case.execute()) > 100
    pte = case.compile("16a8w")
    assert sqnr([[x * 3 + shift]], stock.run(pte, case.samples)) > 60
    run_in_pytorch(pte.with_suffix(".pt2"), [])
    assert sqnr([[x * 3 + shift]], [[torch.export.load(pte.with_suffix(".pt2")).module()(x, 3, **keywords)]]) > 60


def test_outputs_that_are_inputs_constants_repeats_or_scalars(save, stock):
    def body(m, x):
        y = x.relu()
        return y, x, m.table, y, x.sum()

    assert_all_forms_agree(save(Lambda(body, table=randn(3)), (randn(2, 3),)), stock)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_other_float_types_keep_their_type(save, stock, dtype):
    case = save(nn.Linear(16, 8).to(dtype), (randn(4, 16).to(dtype),))
    assert sqnr(case.expected(), case.execute()) > 40
    assert sqnr(case.expected(), stock.run(case.compile(), case.samples)) > 40
    assert sqnr(case.expected(), stock.run(case.compile("16a8w"), case.samples)) > 35


@pytest.mark.parametrize("core_aten", [False, True])
@pytest.mark.parametrize("flags", [[], ["--shared_buffer"]])
def test_buffers_change_between_calls(save, stock, core_aten, flags):
    def body(m, x, at):
        before = m.total.clone()
        m.total.add_(x)
        m.cache[at] = x
        return before, m.total, m.cache.sum(0)

    samples = [(randn(4), torch.tensor([step % 3])) for step in range(5)]
    case = save(Lambda(body, total=randn(4), cache=randn(3, 4)), *samples, core_aten=core_aten)
    pte = assert_all_forms_agree(case, stock, *flags)
    assert flags or stock.cpu_kernels(pte) == []


def test_buffers_that_trade_values(save, stock):
    def body(m, x):
        result = m.older * 2
        m.older.copy_(m.newer)
        m.newer.copy_(x)
        return result

    assert_all_forms_agree(save(Lambda(body, older=randn(4), newer=randn(4)), *[(randn(4),) for _ in range(4)]), stock)


def test_an_input_that_is_changed_in_place_comes_back(save, stock):
    def body(x):
        x[1:].mul_(2)
        return x.sum(0)

    x = randn(3, 4)
    changed = torch.cat([x[:1], 2 * x[1:]])
    case = save(function(body), (x,))
    assert sqnr([[changed.sum(0), changed]], case.execute()) > 100
    assert sqnr([[changed, changed.sum(0)]], stock.run(case.compile(), case.samples)) > 50
    assert "changes its input" in run("compile", "-a", case.model, "-m", CHIP, "-o", case.folder).stderr


class Dynamic(nn.Module):
    def forward(self, x):
        return (x + torch.arange(x.shape[1])).reshape(x.shape[0] * 2, -1)[1:] / x.shape[1]


@pytest.fixture
def dynamic(save):
    sizes = {"x": {0: torch.export.Dim("batch", min=2, max=9), 1: 2 * torch.export.Dim("half", min=2, max=50)}}
    return save(Dynamic(), (randn(3, 8),), (randn(5, 4),), dynamic_shapes=sizes)


def test_dynamic_sizes_run_as_they_are_on_the_host(dynamic):
    assert sqnr(dynamic.expected(), dynamic.execute()) > 100


@pytest.mark.parametrize(("flags", "sample"), [([], 0), (["--shape", "x=5x4"], 1)])
def test_dynamic_sizes_are_fixed_for_the_npu(dynamic, stock, flags, sample):
    warnings = hexcast("compile", "-a", dynamic.model, "-m", CHIP, "-o", dynamic.folder, *flags)["warnings"]
    assert ["sample inputs" in warning for warning in warnings] == ([] if flags else [True])
    [outputs] = stock.run(dynamic.folder / "model.pte", [dynamic.samples[sample]])
    assert sqnr([tensors_of(Dynamic()(*dynamic.samples[sample]))], [outputs]) > 50


@pytest.mark.parametrize(("shape", "words"), [("other=3x8", "other"), ("x=3x8x1", "[3, 8, 1]"), ("x=3x7", "[3, 7]")])
def test_a_shape_that_the_model_cannot_take_is_refused(dynamic, shape, words):
    assert words in failure("compile", "-a", dynamic.model, "-m", CHIP, "--shape", shape, "-o", dynamic.folder)
