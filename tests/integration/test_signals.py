"""Complex numbers and Fourier transforms."""

import pytest
import torch
import torch.nn.functional as F
from agreement import check_everywhere
from harness import Lambda, failure, function
from torch import fft, nn, randn


def arithmetic(m, z):
    away = z + 4 - 1j
    return (
        torch.add(z, m.table, alpha=2j) * z.conj() - 1j * z.real,
        2 / away + z / m.table.exp() + z.imag / away,
        z**3 + away**-2 + away**0.3 + away ** (m.table / 4) + 2**z,
        z.exp() + away.log() + away.sqrt() + z.sin() + (z / 4).tanh(),
        (z * 300).abs(),
        away.angle(),
        torch.where(z.real > 0, z, 1j).masked_fill(z.imag > 1, 2 - 1j).sgn(),
        torch.polar(z.real.abs(), z.imag) + torch.ones_like(z) + torch.full_like(z, 3j) + z.imag.to(torch.cfloat),
    )


def products(m, z):
    return (
        z @ z.mH,
        torch.einsum("abc,c,dbc->ad", z, m.table, z),
        m.linear(z),
        m.conv(z),
        z.sum(1) + z.mean(1) + z.cumsum(1)[:, 2] + z.prod(1),
        z.norm(dim=-1) + z.var(-1),
    )


def moves(m, z):
    return (
        torch.cat([z, z.real], 1).permute(2, 0, 1)[1::2].flatten(1),
        F.pad(z, (1, 2), value=3).roll(2, -1).flip(0),
        torch.stack(z.chunk(2, -1))[:, :, [2, 0]],
        fft.ifftshift(fft.fftshift(z), -1).repeat(1, 2, 1),
    )


def writes(m, z):
    """As a Fourier neural operator fills its spectrum."""
    spectrum = torch.zeros(2, 3, 8, dtype=torch.cfloat)
    spectrum[:, :, :4] = z[:, :, :4] * m.table[:4]
    spectrum[0].mul_(1j)
    spectrum.imag[1] += 1
    torch.view_as_real(spectrum)[..., 6, 0] = 2
    return (spectrum, fft.irfft(spectrum))


def transforms(m, z):
    return (
        fft.ifft2(fft.fft2(z, (4, 6)) / 2),
        fft.hfft(z, norm="ortho"),
        fft.ihfft2(z.real),
        fft.irfft(z.real, 9) * fft.fftfreq(9, 0.1),
        torch.stft(z.flatten(1), 8, 2, 6, m.window[1:7], center=False),
        torch.stft(z.real.flatten(1), 8, 2, 4, m.window[2:6], center=False, return_complex=True, align_to_window=True),
    )


def inverse_short_time(m, z):
    half, whole = z.reshape(2, 4, 6), z.mT
    return (
        torch.istft(whole[:, :5], 8, 2, window=m.window),
        torch.istft(whole[0, :5], 8, 3, 6, m.window[1:7], normalized=True, length=5),
        torch.istft(half, 6, 2, window=m.window[:6], center=False, length=20),
        torch.istft(whole, 8, 4, window=m.window, onesided=False),
        torch.istft(whole, 8, 2, window=m.window * (1 + 0.5j), return_complex=True),
    )


def model_of(body):
    def forward(m, x):
        return [torch.view_as_real(y) if y.is_complex() else y for y in body(m, torch.view_as_complex(x))]

    layers = {"linear": nn.Linear(8, 4, dtype=torch.cfloat), "conv": nn.Conv1d(3, 2, 3, dtype=torch.cfloat)}
    return Lambda(forward, table=randn(16, dtype=torch.cfloat)[::2], window=torch.hamming_window(8), **layers)


@pytest.mark.parametrize("body", [arithmetic, products, moves, writes, transforms, inverse_short_time])
@pytest.mark.slow
def test_complex_numbers_agree_with_pytorch(body, tmp_path, stock):
    samples = [((randn(2, 3, 8, 2).clamp(-2, 2) * 64).round() / 64 + 1 / 128,) for _ in range(2)]
    # Without samples, nothing bounds an angle, and a large one needs the CPU.
    flags = [] if body is arithmetic else ["--no_fallback"]
    check_everywhere(model_of(body), samples, tmp_path, stock, {"fp16": 40, "16a8w": 30}, flags)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (lambda x: torch.fft.fft(x).asin().real + 1, ["aten.asin", ".real and .imag"]),
        (lambda x: torch.fft.fft(x), ["is complex", "view_as_real"]),
    ],
)
def test_a_refusal_names_its_own_cause(save, body, words):
    case = save(function(body), (randn(4),))
    message = failure("execute", "-a", case.model, "-i", case.list, "-o", case.folder)
    assert all(each in message for each in words) and "aten.real" not in message
