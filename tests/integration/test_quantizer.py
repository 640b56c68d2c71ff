"""What the quantizer promises, as stock ExecuTorch sees it."""

import pytest
import torch
import torch.nn.functional as F
from harness import Lambda, function, run_in_pytorch, sqnr
from torch import nn, randn


def on_npu(case, stock, scheme):
    pte = case.compile(scheme)
    assert stock.cpu_kernels(pte) == []
    return stock.run(pte, case.samples)


@pytest.mark.parametrize("observer", ["MinMaxObserver", "HistogramObserver"])
def test_a_cat_never_clips(save, observer):
    case = save(function(lambda a, b: (torch.cat([a, b]), torch.cat([b, a]))), (randn(40) - 20, randn(40) + 5))
    assert sqnr(case.expected(), case.execute(case.quantize("8a8w", "--activation_observer", observer))) > 40


def test_a_fine_branch_stays_fine_beside_a_cat(save, stock):
    def body(m, x):
        fine = m.conv(x)
        return torch.cat([fine, 500 * x], 1), fine

    case = save(Lambda(body, conv=nn.Conv2d(4, 4, 1)), (randn(1, 4, 8, 8),))
    assert sqnr(case.expected(), on_npu(case, stock, "8a8w")) > 32


def test_moves_add_no_error(save, stock):
    def moves(x):
        return F.channel_shuffle(F.pixel_unshuffle(F.pixel_shuffle(x, 2), 2), 2).transpose(1, 3).chunk(2, 1)[1]

    case = save(function(lambda x: (x.flatten(), moves(x))), (randn(1, 8, 6, 6),))
    [(flat, moved)] = case.execute(case.quantize("8a8w"))
    assert torch.equal(moved, moves(flat.view(1, 8, 6, 6)))
    # The NPU takes inputs through fp16, so near ties may round either way. These lie on the grid.
    assert sqnr([[flat, moved]], stock.run(case.compile("8a8w"), [(flat.view(1, 8, 6, 6),)])) > 60


@pytest.mark.parametrize("scheme", ["8a8w", "16a8w"])
def test_a_large_bias_beside_tiny_weights_does_not_saturate(save, stock, scheme):
    layer = nn.Linear(4, 3)
    layer.weight.data *= 1e-8
    layer.bias.data = torch.tensor([7.0, -3, 1])
    case = save(layer, (randn(5, 4),))
    assert sqnr(case.expected(), on_npu(case, stock, scheme)) > 40


def test_a_constant_with_several_readers_is_rounded_once(save):
    module = Lambda(lambda m, x: (x @ m.table, x + m.table, m.table[x.argmax(0)]), table=randn(6, 6))
    case = save(module, (randn(6, 6),))
    assert sqnr(case.expected(), run_in_pytorch(case.quantize("16a16w"), case.samples)) > 75


def test_integers_stay_exact(save, stock):
    case = save(function(lambda x, ids: (x * 2, ids * 3 + 100_000)), (randn(4), torch.tensor([0, 7, 123_457, -5])))
    assert torch.equal(on_npu(case, stock, "8a8w")[0][1], case.expected()[0][1])


@pytest.mark.parametrize("scheme", ["8a8w", "16a8w"])
def test_whole_numbers_stay_on_their_side_of_a_step(save, stock, scheme):
    case = save(function(lambda x: (x / 2).floor()), (torch.arange(-7.0, 12),))
    assert sqnr(case.expected(), on_npu(case, stock, scheme)) > 60


@pytest.mark.parametrize("scheme", ["fp16", "16a8w"])
@pytest.mark.parametrize("blocked", [-torch.inf, torch.finfo(torch.float32).min, -1e4])
@pytest.mark.parametrize("is_input", [False, True])
def test_a_mask_does_not_swamp_the_scores(save, stock, scheme, blocked, is_input):
    mask = torch.full((8, 8), blocked).triu(1)
    if is_input:
        module, sample = function(F.scaled_dot_product_attention), (*randn(3, 1, 2, 8, 16).clone(), mask)
    else:
        module, sample = Lambda(lambda m, x: (x + m.mask).softmax(-1), mask=mask), (randn(2, 8, 8),)
    case = save(module, tuple(each.clone() for each in sample))
    assert sqnr(case.expected(), on_npu(case, stock, scheme)) > 45


@pytest.mark.parametrize("norm", ["layer", "rms"])
def test_a_spelled_out_norm_does_not_overflow_fp16(save, stock, norm):
    def body(x):
        x = x - x.mean(-1, keepdim=True) if norm == "layer" else x
        return x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6)

    case = save(function(body), (randn(4, 64) * 2000,))
    assert sqnr(case.expected(), on_npu(case, stock, "fp16")) > 50


def test_a_kernel_keeps_its_sum_so_smooth_pictures_lose_less(save):
    conv = nn.Conv2d(16, 32, 5, bias=False)
    case = save(conv, (F.interpolate(randn(1, 16, 3, 3), size=32, mode="bilinear"),))
    scales = conv.weight.abs().amax((1, 2, 3), keepdim=True) / 127
    nearest = F.conv2d(case.samples[0][0], (conv.weight / scales).round() * scales).detach()
    assert sqnr(case.expected(), case.execute(case.quantize("16a8w"))) > sqnr(case.expected(), [[nearest]]) + 6
