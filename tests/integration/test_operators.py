"""Operators against PyTorch: on the host before and after decomposition, and on the emulator in stock ExecuTorch."""

import pytest
import torch
import torch.nn.functional as F
from harness import ROOT, Case, Lambda, failure, function, run, sqnr
from torch import nn

# Each case is a function of x [2, 4, 6, 8] and of indices [6] between -4 and 3. A tuple covers several forms.
FUNCTIONS = {
    "arithmetic": lambda x, i: (x.add(i[:, None], alpha=2), 3 - x, x / (x.abs() + 1), x**3, 2**x, x.lerp(-x, 0.3)),
    "rounding": lambda x, i: (x.floor(), x.trunc(), (x * 3).long(), x.remainder(0.75), x.fmod(0.75), x.bool()),
    "integers": lambda x, i: (i // 3, i % -3, i.div(2, rounding_mode="trunc"), i * 100_003, i.abs(), i.cumsum(0), ~i),
    "logic": lambda x, i: ((x > 0) ^ (x < 1), (i == 1).any(), (x > -2).all(1), x.where(x > 0, 5), torch.isin(i, i[:2])),
    "trigonometry": lambda x, i: (x.sin(), (x / 5).acos(), x.atan2(x.flip(0)), x.asinh(), x.cosh(), x.erf()),
    "logarithms": lambda x, i: (x.abs().log1p(), x.expm1(), x.logsumexp((0, 2)), x.logaddexp(-x), (x * x + 1).rsqrt()),
    "activations": lambda x, i: (
        F.gelu(x, approximate="tanh"),
        F.elu(x, 0.5),
        F.softplus(x, 2, 3),
        F.mish(x),
        F.glu(x, 1),
        F.hardsigmoid(x),
        F.leaky_relu(x, 0.2),
        x.softmax(1),
        x.log_softmax(0),
    ),
    "views": lambda x, i: (x.mT[..., 1::3, -4:], x.unfold(3, 3, 2), x.diagonal(1, 1, 3), x[0, 0, 0, 0], *x.split(5, 3)),
    "movement": lambda x, i: (x.roll((1, -3), (0, 3)), x.rot90(1, (2, 3)), x.triu(2), x.repeat_interleave(2, 1)),
    "shuffles": lambda x, i: (
        F.channel_shuffle(x, 2),
        F.channel_shuffle(x.permute(0, 2, 3, 1), 3),
        F.channel_shuffle(x[0], 3),
    ),
    "high_ranks": lambda x, i: x.view(2, 2, 2, 3, 2, 2, 4).permute(5, 0, 3, 6, 1, 4, 2).softmax(3).sum((1, 5)),
    "pads": lambda x, i: (
        *[F.pad(x, (1, 2, 3, -1), mode) for mode in ["reflect", "replicate", "circular"]],
        F.pad(x, (0, 1, 0, 0, 2, 0), value=-3),
        F.pad(x, (0, 1, 0, 1)).permute(0, 2, 3, 1),
    ),
    "indexing": lambda x, i: (x[:, i], x[:, i, :, i], x.index_select(2, i + 4 - i.sign() - 1), x.take(i * 9)),
    "scatters": lambda x, i: (
        x.index_add(3, i + 4, x[..., :6], alpha=2),
        x.scatter(3, (i + 4).expand(2, 3, 1, 6), 7),
        x.scatter_reduce(3, (i + 4).expand(2, 4, 6, 6), x, "prod"),
        x.scatter_reduce(3, (i + 4).expand(2, 4, 6, 6), x, "amin", include_self=False),
        x[0].index_put((i,), x[1, 0], accumulate=True),
    ),
    "reductions": lambda x, i: (x.var((1, 3), correction=0), x.std(), x.norm(1, 2), x.prod(0), x.amin(-1), x.cumsum(1)),
    "scans": lambda x, i: (*x.cummax(2), *x.cummin(-1), x.logcumsumexp(1), x.cumprod(0), F.mse_loss(x, x.flip(1))),
    "rarities": lambda x, i: (
        x.copysign(i[:, None]),
        x.sinc(),
        x[0, 0].kron(x[1, :2, 0]),
        x.inner(x[0]),
        x.dist(-x, 1),
    ),
    "ordering": lambda x, i: (*x.topk(2, 1), *x.sort(-1, descending=True), *x.max(2), x.argmin(), x.median(2).values),
    "products": lambda x, i: (
        x @ x[0].mT,
        torch.einsum("abcd,ebcf->fade", x, x),
        x[0].baddbmm(x[1, ..., :6], x[1], beta=2),
    ),
    "distances": lambda x, i: (torch.cdist(x[0].flatten(1).T, x[1].flatten(1).T), F.cosine_similarity(x, x + 1)),
    "pools": lambda x, i: (
        F.max_pool2d(x, 3, 2, 1, ceil_mode=True),
        *F.max_pool2d(x, 2, 1, dilation=2, return_indices=True),
        F.avg_pool2d(x, 3, 2, 1, ceil_mode=True),
        F.avg_pool2d(x, 3, 1, 1, count_include_pad=False),
        F.avg_pool3d(x, (3, 2, 3), ceil_mode=True),
        F.adaptive_avg_pool2d(x, (4, 3)),
        F.adaptive_max_pool1d(x[0], 3),
    ),
    "resizes": lambda x, i: (
        *[F.interpolate(x, (9, 5), mode=mode) for mode in ["nearest", "nearest-exact", "bilinear", "bicubic", "area"]],
        F.interpolate(x, scale_factor=1.7, mode="bilinear", align_corners=True),
        F.interpolate(x, (3, 3), mode="bilinear", antialias=True),
        F.interpolate(x[None], scale_factor=2, mode="trilinear"),
    ),
    "grid_samples": lambda x, i: (
        F.grid_sample(x, x[..., :2] / 3, padding_mode="border", align_corners=True),
        F.grid_sample(x[:, None], x[:, None, ..., :3] / 2, padding_mode="reflection", align_corners=False),
    ),
    "norms": lambda x, i: (F.layer_norm(x, (6, 8)), F.group_norm(x, 2), F.instance_norm(x), F.rms_norm(x, (8,))),
    "attention": lambda x, i: (
        F.scaled_dot_product_attention(x, x[:, :2], x[:, 2:], is_causal=True, enable_gqa=True),
        F.scaled_dot_product_attention(x, x, x, (i[:, None] > i), scale=0.2),
    ),
    "blocks": lambda x, i: F.fold(F.unfold(x, 3, padding=1, stride=2), (6, 8), 3, padding=1, stride=2),
    "fourier": lambda x, i: (torch.fft.rfft(x).abs(), torch.fft.irfft2(torch.fft.rfft2(x) * 2)),
}


def writes_through_views(_, x, i):
    y = x.clone()
    y[:, 1].add_(1)
    y.transpose(0, 3)[2:4].mul_(x[0, 0, 0, 0])
    with torch.no_grad():
        z = y * 2
    y.view(-1)[::5] = 0
    return y, z


def convolutions():
    layers = nn.ModuleList(
        [
            nn.Conv2d(4, 6, (2, 3), padding="same", groups=2),
            nn.Conv2d(4, 8, 3, 2, 2, 2, groups=4, padding_mode="reflect"),
            nn.Conv3d(2, 3, 2, dilation=2),
            nn.ConvTranspose2d(4, 3, 4, 2, 1),
            nn.ConvTranspose2d(4, 6, 2, 3, 0, 1, groups=2, dilation=2),
            nn.ConvTranspose3d(2, 2, 3, 2),
        ]
    )
    line = nn.Conv1d(6, 6, 3, dilation=3, groups=6)
    return Lambda(lambda m, x, i: (*[layer(x) for layer in m.layers], m.line(x[0])), layers=layers, line=line)


def recurrent_layers():
    lstm, gru = nn.LSTM(8, 5, 2, bidirectional=True, proj_size=3), nn.GRU(8, 5, batch_first=True)
    return Lambda(lambda m, x, i: (m.lstm(x[0]), m.gru(x[1])), lstm=lstm, gru=gru)


def transformer_layer():
    layer = nn.TransformerDecoderLayer(8, 2, 16, activation="gelu", batch_first=True)
    return Lambda(lambda m, x, i: m.layer(x[0], x[1], memory_key_padding_mask=(i > 1).expand(4, 6)), layer=layer)


MODULES = {name: lambda body=body: Lambda(lambda _, x, i: body(x, i)) for name, body in FUNCTIONS.items()} | {
    "writes_through_views": lambda: Lambda(writes_through_views),
    "convolutions": convolutions,
    "recurrent_layers": recurrent_layers,
    "transformer_layer": transformer_layer,
}


def samples():
    # All different and exact in fp16, so that rounding decides no tie.
    x = (torch.randperm(384) - 190.5).view(2, 4, 6, 8) / 64
    return [(x, torch.tensor([1, -4, 3, 0, 1, -1]))]


@pytest.mark.parametrize("name", MODULES)
def test_operators_agree_with_pytorch(name, tmp_path, stock):
    program = torch.export.export(MODULES[name]().eval(), (inputs := samples())[0])
    case = Case.save(tmp_path / "default", program, inputs)
    expected = case.expected()
    assert sqnr(expected, case.execute()) > 90
    assert sqnr(expected, Case.save(tmp_path / "core", program.run_decompositions(), inputs).execute()) > 90
    assert sqnr(expected, stock.run(case.compile("fp16", "--no_fallback"), inputs)) > 40


def refusal_of(case):
    return failure("execute", "-a", case.model, "-i", case.list, "-o", case.folder).splitlines()[1:]


def test_decomposing_is_advised_just_where_it_helps(tmp_path):
    def helped(x):
        return (
            *x.hsplit(2),
            x.nansum(),
            x.renorm(2, 0, 1),
            torch.trapz(x),
            F.huber_loss(x, -x),
            torch.block_diag(x, x),
        )

    inputs = [(torch.rand(4, 4),)]
    lines = refusal_of(Case.export(tmp_path, function(helped), inputs))
    assert len(lines) == 6 and all("run_decompositions()" in line for line in lines)
    case = Case.export(tmp_path, function(helped), inputs, core_aten=True)
    assert sqnr(case.expected(), case.execute()) > 90

    not_helped = function(lambda x: (x.lgamma(), x.erfinv(), x.inverse(), x.mode().values))
    lines = refusal_of(Case.export(tmp_path, not_helped, inputs))
    assert len(lines) == 4 and not any("run_decompositions()" in line for line in lines)
    assert len(refusal_of(Case.export(tmp_path, not_helped, inputs, core_aten=True))) == 4


def test_the_table_in_the_docs_is_current():
    assert run("--operators").stdout in (ROOT / "docs" / "operators.md").read_text()
