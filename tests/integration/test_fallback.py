"""What the NPU cannot run goes to the CPU or is refused, and is always named."""

import pytest
import torch
from harness import CHIP, Lambda, failure, function, hexcast, run, run_in_pytorch, sqnr
from torch import nn, randn


class Hash(nn.Module):
    def forward(self, ids):
        return ids ^ 5


@pytest.fixture
def mixed(save):
    def body(m, x, y):
        first, second = m.hash(x.argmax(1)), m.hash(y.argmax(1))
        return m.table(first) + m.table(second)

    return save(Lambda(body, hash=Hash(), table=nn.Embedding(8, 4)), (torch.eye(8)[[3, 1, 6]], torch.eye(8)[[0, 7, 2]]))


@pytest.mark.parametrize("scheme", ["fp16", "16a8w"])
def test_cpu_kernels_run_between_as_few_delegates_as_possible(mixed, stock, scheme):
    pte = mixed.compile(scheme)
    assert sqnr(mixed.expected(), stock.run(pte, mixed.samples)) > 55
    assert sqnr(mixed.expected(), mixed.execute(pte)) > 55
    assert hexcast("inspect", pte)["operators"] == {"QnnBackend delegate": 2, "aten::bitwise_xor on the CPU": 2}


def test_the_summary_and_inspect_say_what_is_on_the_cpu_and_why(mixed):
    compiled = run("compile", "-a", mixed.model, "-m", CHIP, "-o", mixed.folder).stdout
    for text in [compiled, run("inspect", mixed.model, "-m", CHIP).stdout]:
        for words in ["module hash", "test_fallback.py:", "no bitwise operations on integers"]:
            assert words in text


def test_no_fallback_stops_a_build_before_it_calibrates(mixed, tmp_path):
    out = tmp_path / "out"
    assert "module hash" in failure(
        "build", "-a", mixed.model, "-i", mixed.list, "-m", CHIP, "-o", out, "--no_fallback"
    )
    assert not out.exists()


def test_all_blockers_are_listed_at_once(save):
    case = save(function(lambda x: torch.linalg.inv(x).relu() + torch.special.bessel_j0(x)), (randn(3, 3),))
    refused = hexcast("inspect", case.model, "-m", CHIP)["refused"]
    assert [note["op"] for note in refused] == ["aten.linalg_inv.default", "aten.special_bessel_j0.default"]
    message = failure("compile", "-a", case.model, "-m", CHIP, "-o", case.folder)
    assert "linalg_inv" in message and "bessel_j0" in message


def test_a_shape_that_depends_on_values_is_refused(save):
    case = save(function(lambda x: x[x > 0].sum()), (randn(9),))
    assert "depends on the values" in failure("execute", "-a", case.model, "-i", case.list, "-o", case.folder)


@pytest.mark.parametrize("scheme", ["fp16", "16a8w"])
def test_inputs_that_are_not_finite_are_told_apart(save, stock, scheme):
    x = torch.tensor([-2, torch.nan, torch.inf, -torch.inf, 3])
    case = save(function(lambda x: (x.isnan(), x.isinf(), x.isfinite())), (x.where(~x.isnan(), 0),))
    assert sqnr(run_in_pytorch(case.model, [(x,)]), stock.run(case.compile(scheme), [(x,)])) == torch.inf


def test_an_input_beyond_fp16_compares_by_its_sign(save, stock):
    case = save(function(lambda mask: mask < 0), (torch.tensor([0, -torch.inf, -3e38, 1e9]),))
    assert sqnr(case.expected(), stock.run(case.compile("fp16", "--no_fallback"), case.samples)) == torch.inf


def test_an_op_that_rearranges_needs_no_cpu_kernel_of_its_own(save, stock):
    model = nn.Sequential(nn.Conv2d(3, 6, 1), nn.ChannelShuffle(3), nn.Conv2d(6, 4, 1))
    case = save(model, *[(torch.randn(1, 3, 5, 7),) for _ in range(4)])
    (case.folder / "recipe.toml").write_text('version = 1\nscheme = "16a8w"\n[[rule]]\nmodule = "1"\ncpu = true\n')
    words = ["-a", case.model, "-i", case.list, "-m", CHIP, "-o", case.folder / "out"]
    built = hexcast("build", *words, "--recipe", case.folder / "recipe.toml")
    assert {node["module"] for node in built["on_cpu"]} == {"1"}
    assert sqnr(case.expected(), stock.run(built["pte"], case.samples)) > 35
