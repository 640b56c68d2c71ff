"""Models that PT2E, QAT or torchao quantized keep their meaning."""

import pytest
import quantizers
import torch
import torch.nn.functional as F
from harness import CHIP, Case, Lambda, hexcast, sqnr
from torch import nn, randn

# A sum that lies just between two levels may round either way, and a mean of levels often does.
HOST_FLOORS = {"xnnpack": 40, "xnnpack_per_channel": 40, "x86_inductor": 40}


def save_model(name, folder, core_aten=False):
    torch.manual_seed(0)
    module, samples = quantizers.MODELS[name]()
    program = torch.export.export(module, samples[0])
    case = Case.save(folder, program.run_decompositions() if core_aten else program, samples)
    with torch.no_grad():
        return case, [
            list(each) if isinstance(each, tuple | list) else [each] for each in (module(*x) for x in samples)
        ]


@pytest.mark.parametrize("name", quantizers.MODELS)
@pytest.mark.slow
def test_the_host_and_the_npu_compute_what_pytorch_does(name, tmp_path, stock):
    case, expected = save_model(name, tmp_path, core_aten=name in ("torchao_float8", "observing_fake_quantizers"))
    assert sqnr(expected, case.execute()) > HOST_FLOORS.get(name, 80)
    found = stock.run(case.compile("fp16", "--no_fallback"), case.samples)
    assert sqnr(expected, [outputs[-len(expected[0]) :] for outputs in found]) > 35


@pytest.mark.parametrize("name", ["xnnpack_per_channel", "fused_fake_quantizers"])
@pytest.mark.slow
def test_build_compiles_given_encodings_as_they_are(name, tmp_path):
    case, _ = save_model(name, tmp_path)
    result = hexcast("build", "-a", case.model, "-i", case.list, "-m", CHIP, "-o", tmp_path)
    assert result["scheme"] == "as given" and result["in_fp16"] == []
    assert sqnr(case.execute(), case.execute(result["quantized"])) > 90
    assert result["sqnr_db"]["float_vs_compiled"] > 35


@pytest.mark.parametrize(
    ("name", "core_aten", "floor"),
    [("torchao_int8", False, 70), ("torchao_int4_rows", True, 70), ("torchao_dynamic_int4", True, 35)],
)
def test_calibration_keeps_given_weights(name, core_aten, floor, tmp_path, stock):
    """Weights that were rounded again would give about 45 dB."""
    case, expected = save_model(name, tmp_path, core_aten)
    assert sqnr(expected, stock.run(case.compile("16a8w"), case.samples)) > floor


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("torchao_dynamic_int4", ["dynamically", "for each group"]),
        ("fake_quantize_calls", ["zero point for each channel", "another axis"]),
        ("observing_fake_quantizers", ["disable_observer"]),
    ],
)
def test_what_the_npu_cannot_keep_is_named(name, words, tmp_path):
    case, _ = save_model(name, tmp_path)
    warnings = " ".join(hexcast("inspect", case.model, "-m", CHIP)["warnings"])
    assert all(each in warnings for each in words)


def rounded(x, scale, zero_point=128, limits=(0, 255)):
    return torch.fake_quantize_per_tensor_affine(x, scale, zero_point, *limits)


def test_saturation_and_odd_encodings_survive_on_the_npu(save, stock):
    def body(m, x, y):
        a, b = rounded(x, 0.0301), rounded(y, 0.0311, 3, (-128, 127))
        wide = (-32767, 32767)
        return (
            m.layer(rounded(m.layer(a).relu(), 0.0051, 0)),
            rounded(torch.cat([rounded(a + b, 0.0103), rounded(x, 0.0052), rounded(a.tanh(), 0.004)]), 0.0333, 120),
            rounded(rounded((a - b).relu(), 0.0203, 0), 0.0333, 120),
            rounded(a.softmax(-1), 0.0041),
            rounded(a + b, 0.0207, 64, (0, 127)),
            rounded(F.linear(a, rounded(m.layer.weight, 0.002, 20, (-128, 127)), m.layer.bias), 0.0153),
            rounded(rounded(x, 1e-4, 0, wide) @ rounded(y, 3e-5, 0, wide).T, 7e-4, 0, wide),
        )

    case = save(Lambda(body, layer=nn.Linear(16, 16)), (randn(16, 16), randn(16, 16)))
    (expected,), (found,) = case.expected(), stock.run(case.compile("fp16", "--no_fallback"), case.samples)
    figures = [sqnr([[a]], [[b]]) for a, b in zip(expected, found, strict=True)]
    assert min(figures) > 33 and figures[-1] > 70, figures


def test_a_scale_from_the_input_that_clips_is_not_dropped(save, stock):
    def body(_, x):
        scale = x.abs().amax(-1, keepdim=True) / 512
        return (x / scale).round().clamp(-128, 127) * scale, (x / (scale * 73)).round() * (scale * 73)

    case = save(Lambda(body), (torch.tensor([[-9, -4.7, 0.2, 1.6, 3.5, 7.4]]),))
    assert sqnr(case.expected(), stock.run(case.compile(), case.samples)) > 40
