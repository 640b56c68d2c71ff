"""The wrappers and the small networks of zoo.py."""

import torch
from torch import Tensor, nn


class Fields(nn.Module):
    """Returns the named fields of a model's output, so that the archive needs no custom pytree type."""

    def __init__(self, model: nn.Module, *names: str) -> None:
        super().__init__()
        self.model, self.names = model, names

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor | tuple[Tensor, ...]:
        output = self.model(x) if mask is None else self.model(x, attention_mask=mask)
        fields: tuple[Tensor, ...] = tuple(output[name] for name in self.names)
        return fields if len(fields) > 1 else fields[0]


class SentenceEmbedding(nn.Module):
    """The masked mean of the tokens' states, at unit length."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        weights = mask.unsqueeze(-1).float()
        states = self.model(x, attention_mask=mask)["last_hidden_state"]
        return nn.functional.normalize((states * weights).sum(1) / weights.sum(1))


def conv_block(inputs: int, outputs: int, activation: type[nn.Module] = nn.ReLU) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, padding=1), nn.BatchNorm2d(outputs), activation())


class UNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.down = nn.ModuleList([conv_block(3, 16), conv_block(16, 32)])
        self.middle = conv_block(32, 64)
        self.up = nn.ModuleList(nn.ConvTranspose2d(2 * channels, channels, 2, stride=2) for channels in (32, 16))
        self.merge = nn.ModuleList(conv_block(2 * channels, channels) for channels in (32, 16))
        self.head = nn.Conv2d(16, 2, 1)

    def forward(self, x: Tensor) -> Tensor:
        skips = []
        for down in self.down:
            skips.append(down(x))
            x = nn.functional.max_pool2d(skips[-1], 2)
        x = self.middle(x)
        for up, merge in zip(self.up, self.merge, strict=True):
            x = merge(torch.cat([up(x), skips.pop()], dim=1))
        scores: Tensor = self.head(x)
        return scores


class Simple(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.left = conv_block(32, 32, nn.Hardtanh)
        self.right = conv_block(32, 32, nn.Hardtanh)
        self.linear = nn.Linear(4, 10)

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        x = (self.left(x) + self.right(y)).permute(0, 3, 2, 1)
        scores: Tensor = self.linear(x.mean(dim=(1, 2), keepdim=True).reshape(-1, 4))
        return scores


def super_resolution() -> nn.Module:
    layers = [nn.Conv2d(3, 64, 5, padding=2), nn.ReLU(), nn.Conv2d(64, 32, 3, padding=1), nn.ReLU()]
    return nn.Sequential(*layers, nn.Conv2d(32, 12, 3, padding=1), nn.PixelShuffle(2))
