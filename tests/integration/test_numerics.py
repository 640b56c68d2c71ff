"""Values and sizes that fp16 and 16-bit encodings do not hold as they stand, in stock ExecuTorch against PyTorch."""

import math

import pytest
import torch
import torch.nn.functional as F
from harness import Case, Lambda, function, sqnr
from torch import nn, rand, randint, randn

LARGEST = torch.finfo(torch.float32).max


def log_mel():
    def body(m, wave):
        power = torch.stft(wave, 128, 64, window=m.window, return_complex=True).abs() ** 2
        return (m.bank @ power).clamp(min=1e-10).log10()

    def draw():
        wave = torch.sin(torch.arange(1024) * (0.1 + rand(()))) * 0.3 + randn(1024) * 0.01
        return (F.pad(wave, (0, 512))[None],)

    return Lambda(body, window=torch.hann_window(128), bank=rand(8, 65) ** 8), draw


def log_sums_of_masked_scores():
    def body(x):
        masked = x.masked_fill(x < 0.5, -math.inf)
        return masked.logaddexp(masked.flip(1)).exp(), masked.logcumsumexp(1).exp(), masked.logsumexp(0).exp()

    return function(body), lambda: (randn(3, 16),)


def masked_mean():
    def body(x, keep):
        return (x * keep).sum(1) / (keep.sum(1) + 1e-15)

    return function(body), lambda: (
        randn(4, 9, 16),
        (rand(4, 9, 1) < torch.tensor([0, 0.5, 1, 0.5])[:, None, None]).float(),
    )


def filler_before_sigmoid():
    model = Lambda(
        lambda m, x: (m.out(x) + m.anchors).sigmoid(),
        out=nn.Linear(8, 4),
        anchors=torch.tensor([0.5, LARGEST, -1, -1e9]),
    )
    return model, lambda: (randn(32, 8),)


def filler_before_maximum():
    model = Lambda(lambda m, x, skip: m.out(x).masked_fill(skip, -1e4).amax(1).tanh(), out=nn.Linear(8, 8))
    return model, lambda: (randn(4, 32, 8), rand(4, 32, 1) > 0.5)


def subtracted_mask():
    model = Lambda(lambda m, x, keep: (m.out(x) - (1 - keep) * 1e9).softmax(-1), out=nn.Linear(8, 16))
    return model, lambda: (randn(8, 8) * 3, (rand(8, 16) > 0.4).float())


def temperature_after_mask():
    model = Lambda(lambda m, x, skip: (m.out(x).masked_fill(skip, -1e30) / 20).softmax(-1), out=nn.Linear(8, 16))
    return model, lambda: (randn(4, 8) * 3, rand(4, 16) > 0.6)


def compressed_spectrum():
    def body(pairs):
        return pairs * (pairs.pow(2).sum(-1, keepdim=True) + 1e-9).pow(-0.35)

    return function(body), lambda: (randn(4, 32, 2) * torch.logspace(-4.5, -2, 32)[:, None],)


def smoothed_divisor():
    def body(energy):
        return energy / (F.avg_pool1d(F.pad(energy, (3, 0), mode="replicate"), 4, 1) + 1e-6) ** 0.98

    return function(body), lambda: (rand(1, 8, 16) * torch.logspace(-4, 2, 8)[:, None],)


def returned_minus_infinity():
    model = Lambda(lambda m, x, skip: m.out(x).masked_fill(skip, -math.inf).log_softmax(-1), out=nn.Linear(8, 65))
    return model, lambda: (randn(4, 8) * 4, rand(4, 65) > 0.7)


def infinite_reciprocals():
    return function(lambda x: (1 / x.relu()).isinf()), lambda: (randn(4, 16),)


def huge_and_tiny_factors():
    return function(lambda x, y: (x * 1e6, y * 1e-9)), lambda: (randn(4, 16), rand(4, 16) * 1e9)


def ids_through_floats():
    def body(ids, rows):
        return (ids.float() / 80).floor().long(), (ids.float() * 0.3).ceil().long(), rows[:, 0].long(), ids.float() + 1

    return function(body), lambda: (
        randint(500_000, (16,)),
        torch.stack([randint(90_000, (16,)).float(), randn(16)], 1),
    )


def sums_of_large_integers():
    def body(seconds, sizes):
        return seconds.float() * 1000, sizes.float().sum(1), sizes.float().sum(1) > 8e9

    return function(body), lambda: (randint(1_600_000_000, 1_800_000_000, (8,)), randint(2_000_000_000, (16, 8)))


def padded_spectrogram():
    def body(m, x):
        return m.conv(F.pad(x, (2, 1, 1, 2))), F.avg_pool2d(x, 5, 1, 2)

    return Lambda(body, conv=nn.Conv2d(1, 4, 3)), lambda: (randn(1, 1, 20, 33),)


def counts():
    return function(lambda x: ((x > 0).float().cumsum(1), (x > 0).float().sum(1))), lambda: (randn(2, 9000).sign(),)


def long_rows_of_ids():
    return nn.Embedding(100, 6), lambda: (randint(100, (2, 1025)),)


def angles_of_positions():
    model = Lambda(lambda m, at: (at[:, None] * m.rates).sin(), rates=1e4 ** -(torch.arange(8) / 8))
    return model, lambda: (randint(30_000, (16,)),)


def raw_features():
    scales = torch.tensor([1e-2, 1, 255, 8000, 30000, 60000])
    return Lambda(lambda m, x: x / m.scales, scales=scales), lambda: (rand(8, 6) * scales,)


def masks_as_float_inputs():
    def draw():
        mask = torch.zeros(1, 1, 4, 8)
        mask[..., 0, :], mask[..., 1, :], mask[..., 2, 5:] = -math.inf, -LARGEST, -math.inf
        return randn(1, 2, 4, 8), randn(1, 2, 8, 8), randn(1, 2, 8, 8), mask

    return function(F.scaled_dot_product_attention), draw


ON_THE_NPU = [masked_mean, filler_before_sigmoid, subtracted_mask, counts, long_rows_of_ids, masks_as_float_inputs]
ANYWHERE = [
    padded_spectrogram,
    log_mel,
    filler_before_maximum,
    temperature_after_mask,
    compressed_spectrum,
    smoothed_divisor,
    returned_minus_infinity,
    infinite_reciprocals,
    huge_and_tiny_factors,
    ids_through_floats,
    sums_of_large_integers,
    angles_of_positions,
    raw_features,
    log_sums_of_masked_scores,
]


def saved(model, draw, folder):
    samples = [draw() for _ in range(4)]
    return Case.save(folder, torch.export.export(model.eval(), samples[0]), samples)


@pytest.mark.parametrize("make", ON_THE_NPU + ANYWHERE)
def test_hard_values_agree_with_pytorch(make, tmp_path, stock):
    case = saved(*make(), tmp_path)
    flags = ["--no_fallback"] * (make in ON_THE_NPU)
    for scheme in ("fp16", "16a8w"):
        assert sqnr(case.expected(), stock.run(case.compile(scheme, *flags), case.samples)) > 38, scheme


@pytest.mark.parametrize(
    ("body", "shape", "size"),
    [
        (lambda x: x.norm(dim=-1), (64, 768), 300),
        (lambda x: x.norm(dim=-1), (64, 768), 1e-4),
        (lambda x: x.std(-1), (64, 768), 3000),
        (lambda x: x.abs().cumsum(-1), (2, 8000), 1),
        (lambda x: x.sin(), (4, 512), 300),
        (lambda x: x.log1p(), (4, 512), 1e-3),
    ],
)
def test_fp16_is_within_a_bit_of_pytorchs_half(body, shape, size, tmp_path, stock):
    case = saved(function(body), lambda: ((randn(shape) * size).half().float(),), tmp_path)
    halves = [[body(x.half()).float()] for (x,) in case.samples]
    compiled = stock.run(case.compile("fp16", "--no_fallback"), case.samples)
    assert sqnr(case.expected(), compiled) > min(sqnr(case.expected(), halves), 74) - 6


@pytest.mark.parametrize("scheme", ["fp16", "8a8w"])
def test_class_ids_stay_exact_through_a_mask_factors_and_padding(scheme, tmp_path, stock):
    def body(ids, logits):
        rows = torch.stack([ids.float(), logits.sigmoid(), logits], -1) * (logits > 0)[..., None]
        return F.pad(rows * torch.tensor([1, 1, 640]), (0, 0, 0, 4), value=-1)

    def draw():
        return randint(20_000, (1, 32)), (rand(1, 32) + 0.5) * randn(1, 32).sign()

    case = saved(function(body), draw, tmp_path)
    for (wanted,), (found,) in zip(case.expected(), stock.run(case.compile(scheme), case.samples), strict=True):
        assert torch.equal(found[..., 0], wanted[..., 0])
        assert torch.allclose(found[..., 1], wanted[..., 1], atol=0.02)


def test_a_mask_keeps_the_constant_that_is_joined_to_it(tmp_path, stock):
    def body(scores, mask):
        return scores.masked_fill(F.pad(mask, (0, 1), value=1)[:, None] <= 0, -20)

    case = saved(function(body), lambda: (randn(2, 3, 32), randint(2, (2, 31), dtype=torch.int32)), tmp_path)
    assert sqnr(case.expected(), stock.run(case.compile("16a8w", "--emulate", 0), case.samples)) > 38


@pytest.mark.parametrize("scheme", ["8a8w", "16a8w"])
@pytest.mark.slow
def test_a_detector_keeps_its_scores_and_whole_classes(scheme, tmp_path, stock):
    def tail(x):
        rows = torch.cat([x[:, :4] * 640, x[:, 4:].sigmoid()], 1).mT
        scores, at = rows[..., 4:].flatten(1).topk(5)
        picked = rows.gather(1, (at // 80)[..., None].expand(-1, -1, 84))
        return torch.cat([picked[..., :4], scores[..., None], (at % 80)[..., None].float()], -1), picked[..., 4:]

    def draw():
        scores = randn(1, 1600) - 5
        scores[0, torch.randperm(1600)[:5]] = torch.tensor([3.0, 2, 1, 0, -0.5])
        return (torch.cat([rand(1, 4, 20), scores.view(1, 80, 20)], 1),)

    case = saved(function(tail), draw, tmp_path)
    found = stock.run(case.compile(scheme), case.samples)

    def parts(outputs):
        return [
            [rows[..., :4], rows[..., 4], rows[..., 5].long(), rows[..., 5] % 1, all_scores]
            for rows, all_scores in outputs
        ]

    assert sqnr(parts(case.expected()), parts(found)) > 25
