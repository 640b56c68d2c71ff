"""Speech front ends, vocoders and codecs."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn, randint, randn

from . import Case, Model, uniform


def decibels_of_integer_samples() -> Case:
    """The power of a 16-bit recording reaches 1e11, and its quiet bands lie 50 dB lower.

    adobe-research/convmelspec#3
    """

    def body(m: Any, samples: Tensor) -> Tensor:
        wave = samples.float()
        emphasized = wave[..., 1:] - 0.97 * wave[..., :-1]
        real, imaginary = F.conv1d(emphasized, m.basis, stride=128).chunk(2, 1)
        bands = F.avg_pool1d((real * real + imaginary * imaginary).transpose(1, 2), 4)
        decibels = 10 * torch.log10(bands + 1.1920929e-7)
        return decibels - decibels.mean(1, keepdim=True)

    def draw() -> tuple[Tensor]:
        time = torch.arange(4097) / 16000
        voice = torch.sin(2 * math.pi * uniform(900, 3000, 1) * time) * torch.sin(math.pi * time * 8) ** 2
        return ((voice * 12000 + randn(1, 1, 4097) * 150).int(),)

    angles = torch.outer(torch.arange(1.0, 65), torch.arange(256.0)) * 2 * math.pi / 256
    basis = torch.cat([angles.cos(), angles.sin()]) * torch.hamming_window(256)
    return Model(body, basis=basis[:, None]), draw


def features_normalized_over_a_minute() -> Case:
    """Masked sums over 6,000 frames of log energies pass the largest fp16 number. vadimkantorov/convasr#73"""

    def body(m: Any, features: Tensor, length: Tensor) -> Tensor:
        real = (torch.arange(6000) < length).float()
        mean = (features * real).sum(-1, keepdim=True) / length
        centred = (features - mean) * real
        return centred / ((centred * centred).sum(-1, keepdim=True) / (length - 1) + 1e-10).sqrt()

    return Model(body), lambda: (randn(1, 8, 6000) * 4 + uniform(-18, -12, 8, 1), randint(4500, 6000, (1,)))


def harmonic_source_of_a_vocoder() -> Case:
    """A cumulative sum of pitch gives phases of thousands of radians, whose sines are the signal. hexgrad/kokoro#353"""

    def body(m: Any, pitch: Tensor) -> Tensor:
        per_sample = F.interpolate(pitch, scale_factor=300.0).transpose(1, 2)
        turns = (per_sample * m.harmonics / 24000) % 1
        sines = torch.sin(turns.cumsum(1) * 2 * math.pi) * 0.1
        return torch.tanh(m.merge(sines * (per_sample > 10)))

    def draw() -> tuple[Tensor]:
        pitch = uniform(110, 240, 1) + randn(1, 1, 32).cumsum(-1) * 3
        return (pitch * (torch.rand(1, 1, 32) > 0.2),)

    return Model(body, harmonics=torch.arange(1.0, 6), merge=nn.Linear(5, 1, bias=False)), draw


def token_count_through_a_float_division() -> Case:
    """A clip that is a few samples longer than a whole number of hops needs one more token.

    huggingface/transformers#48835
    """

    def body(m: Any, real: Tensor, frames: Tensor) -> tuple[Tensor, Tensor]:
        tokens = torch.ceil(real.sum(-1) / 320).long()
        return tokens, m.project(frames) * (torch.arange(150) < tokens[:, None])[..., None]

    def draw() -> tuple[Tensor, Tensor]:
        lengths = randint(60, 149, (2, 1)) * 320 + randint(2, 9, (2, 1))
        return (torch.arange(48000) < lengths).int(), randn(2, 150, 8)

    return Model(body, project=nn.Linear(8, 8)), draw


def encoder_lengths_by_floor_division() -> Case:
    """At a multiple of 100 frames the formula divides -1 by 2, which must round down. Blaizzy/mlx-vlm#1886"""

    def body(m: Any, lengths: Tensor, frames: Tensor) -> tuple[Tensor, Tensor]:
        rest = lengths % 100
        for _ in range(3):
            rest = (rest - 1) // 2 + 1
        encoded = rest + lengths // 100 * 13
        last = m.project(frames).gather(1, (encoded - 1).view(4, 1, 1).expand(4, 1, 8))
        return encoded, last

    def draw() -> tuple[Tensor, Tensor]:
        return torch.cat([randint(1, 31, (2,)) * 100, randint(2049, 3000, (2,))]), randn(4, 390, 8)

    return Model(body, project=nn.Linear(8, 8)), draw


def snake_activations() -> Case:
    """Learned frequencies from 0.02 to 20 scale a sine's argument and divide its square. Comfy-Org/ComfyUI#13219"""

    def body(m: Any, x: Tensor) -> Tensor:
        for conv in m.convs:
            x = x + conv(x + torch.sin(m.alpha * x) ** 2 / (m.alpha + 1e-9))
        return torch.tanh(m.out(x) * 0.3)

    convs = nn.ModuleList(nn.Conv1d(8, 8, 3, dilation=d, padding=d) for d in (1, 3, 5))
    alpha = torch.logspace(-1.7, 1.3, 8)[:, None]
    model = Model(body, convs=convs, alpha=alpha, out=nn.Conv1d(8, 1, 7, padding=3))
    return model, lambda: (randn(1, 8, 2048) * torch.linspace(0.05, 3, 2048),)


def nearest_code_of_a_codec() -> Case:
    """Distances are small differences of large squares, as all codes share an offset.

    lucidrains/vector-quantize-pytorch#106
    """
    codes = randn(1024, 16) + 40

    def body(m: Any, x: Tensor) -> tuple[Tensor, Tensor]:
        squares = x.pow(2).sum(-1, keepdim=True) - 2 * x @ m.codes.T + m.codes.pow(2).sum(-1)
        index = squares.clamp(min=0).sqrt().argmin(-1)
        return index, x - F.embedding(index, m.codes)

    return Model(body, codes=codes), lambda: (codes[randint(1024, (25,))] + randn(25, 16) * 0.15,)


CASES = [
    decibels_of_integer_samples,
    features_normalized_over_a_minute,
    harmonic_source_of_a_vocoder,
    token_count_through_a_float_division,
    encoder_lengths_by_floor_division,
    snake_activations,
    nearest_code_of_a_codec,
]
