"""Inputs for the models of zoo.py: real ones from a data folder, or seeded noise without one.

imagenet/SPLIT/<class, 4 digits>.jpg
sst2/SPLIT.tsv                          a header, and then a sentence and its label on each line
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import torch
import transformers
from PIL import Image
from tools import spread
from torchvision.transforms import functional

Sample = tuple[torch.Tensor, ...]

SENTENCE_TOKENS = 64
SAMPLING_RATE = 16_000


@dataclass
class Samples:
    inputs: list[Sample]
    labels: list[int] = field(default_factory=list)


@dataclass
class Split:
    """`name` is "calibration" or "evaluation"."""

    data: Path | None
    name: str
    count: int

    def generator(self) -> torch.Generator:
        return torch.Generator().manual_seed(1 if self.name == "calibration" else 2)


def noise(split: Split, *shapes: tuple[int, ...]) -> Samples:
    generator = split.generator()
    return Samples([tuple(torch.randn(shape, generator=generator) for shape in shapes) for _ in range(split.count)])


def photos(
    split: Split,
    size: int = 224,
    mean: Sequence[float] = (0.485, 0.456, 0.406),
    std: Sequence[float] = (0.229, 0.224, 0.225),
) -> Samples:
    if split.data is None:
        return noise(split, (1, 3, size, size))
    paths = spread(sorted((split.data / "imagenet" / split.name).glob("[0-9]" * 4 + ".jpg")), split.count)
    pixels = [functional.to_tensor(Image.open(path).convert("RGB").resize((size, size))) for path in paths]
    inputs: list[Sample] = [(functional.normalize(each, mean, std)[None],) for each in pixels]
    return Samples(inputs, [int(path.stem) for path in paths])


def sentences(split: Split, model: str) -> Samples:
    tokenizer = transformers.AutoTokenizer.from_pretrained(model)
    if split.data is None:
        shape = (split.count, 1, SENTENCE_TOKENS)
        random_ids = torch.randint(tokenizer.vocab_size, shape, generator=split.generator())
        return Samples([(ids, torch.ones_like(ids)) for ids in random_ids])

    samples = Samples([])
    lines = (split.data / "sst2" / f"{split.name}.tsv").read_text(encoding="utf-8").splitlines()
    for line in spread(lines[1:], split.count):
        text, label = line.split("\t")
        tokens = tokenizer(text, padding="max_length", truncation=True, max_length=SENTENCE_TOKENS, return_tensors="pt")
        samples.inputs.append((tokens["input_ids"], tokens["attention_mask"]))
        samples.labels.append(int(label))
    return samples


def sounds(split: Split, model: str) -> Samples:
    """Log-mel spectrograms of pulsed harmonic tones in noise. This is not speech."""
    extract = transformers.AutoFeatureExtractor.from_pretrained(model)
    generator = split.generator()
    seconds = torch.arange(10 * SAMPLING_RATE) / SAMPLING_RATE
    samples = Samples([])
    for pitch, pulse in torch.rand(split.count, 2, generator=generator):
        phase = 2 * torch.pi * (90 + 160 * pitch) * (seconds + 0.01 * torch.sin(5 * seconds))
        tone = sum(torch.sin(k * phase) / k for k in range(1, 20)) * torch.sin((6 + 12 * pulse) * seconds).relu()
        wave = 0.1 * tone + 0.003 * torch.randn(len(seconds), generator=generator)
        features = extract(wave.numpy(), sampling_rate=SAMPLING_RATE, return_tensors="pt")
        samples.inputs.append((features["input_features"],))
    return samples
