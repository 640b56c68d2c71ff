"""The models whose latency Qualcomm AI Hub has measured, in its shapes, with random weights.

Images are 224 x 224 and channels-last, and the graph normalizes them. BERT and DistilBERT read 384 tokens and have
their masked-LM head. Whisper's encoder also projects the cross-attention KV cache, and its decoder reads one token.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torchvision
import transformers
from torch import Tensor, nn
from zoo_modules import SentenceEmbedding

Example = tuple[nn.Module, tuple[Tensor, ...]]

WHISPER_SIZES = {"tiny": (384, 4), "base": (512, 6), "small": (768, 12)}
WHISPER_HEAD_SIZE = 64
WHISPER_FRAMES = 1500
WHISPER_CACHED_TOKENS = 199
WHISPER_VOCABULARY = 51865


class Classifier(nn.Module):
    def __init__(self, name: str) -> None:
        super().__init__()
        settings = {"layer_scale": 0.5} if name.startswith("convnext") else {}
        self.network = torchvision.models.get_model(name, **settings)
        # torchvision starts ConvNeXt's layer scale and some heads at about zero, as no trained model has them.
        for weights in self.network.parameters():
            if weights.dim() > 1 and not weights.any():
                nn.init.normal_(weights, std=0.02)

    def forward(self, image: Tensor) -> Any:
        mean, std = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])
        return self.network(((image - mean) / std).permute(0, 3, 1, 2))


class MaskedLanguageModel(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, tokens: Tensor, mask: Tensor, position: Tensor) -> Any:
        return self.network(input_ids=tokens, attention_mask=mask).logits.index_select(1, position).argmax(-1)


def split_heads(x: Tensor) -> Tensor:
    return torch.unflatten(x, -1, (-1, WHISPER_HEAD_SIZE)).transpose(1, 2)


class WhisperEncoder(nn.Module):
    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        config = transformers.WhisperConfig(
            d_model=width,
            encoder_layers=depth,
            encoder_attention_heads=width // WHISPER_HEAD_SIZE,
            encoder_ffn_dim=4 * width,
        )
        self.encoder = transformers.models.whisper.modeling_whisper.WhisperEncoder(config)
        self.projections = nn.ModuleList(nn.Linear(width, width) for _ in range(2 * depth))

    def forward(self, features: Tensor) -> list[Tensor]:
        hidden = self.encoder(features)[0]
        return [split_heads(projection(hidden)) for projection in self.projections]


class WhisperDecoderLayer(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(3))
        self.linears = nn.ModuleList(nn.Linear(width, width) for _ in range(6))
        self.mlp = nn.Sequential(nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width))

    def forward(self, x: Tensor, caches: tuple[Tensor, ...]) -> tuple[Tensor, Tensor, Tensor]:
        def attend(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
            return ((queries @ keys).softmax(-1) @ values).transpose(1, 2).flatten(2)

        query, key, value, output, cross_query, cross_output = self.linears
        normed = self.norms[0](x)
        keys = torch.cat([caches[0], split_heads(key(normed)).mT], -1)
        values = torch.cat([caches[1], split_heads(value(normed))], -2)
        x = x + output(attend(split_heads(query(normed)), keys, values))
        x = x + cross_output(attend(split_heads(cross_query(self.norms[1](x))), caches[2], caches[3]))
        return x + self.mlp(self.norms[2](x)), keys[..., 1:], values[..., 1:, :]


class WhisperDecoder(nn.Module):
    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(WHISPER_VOCABULARY, width)
        self.layers = nn.ModuleList(WhisperDecoderLayer(width) for _ in range(depth))
        self.norm = nn.LayerNorm(width)
        self.head = nn.Linear(width, WHISPER_VOCABULARY, bias=False)

    def forward(self, token: Tensor, *caches: Tensor) -> list[Tensor]:
        x, updated = self.embedding(token), []
        for index, layer in enumerate(self.layers):
            x, keys, values = layer(x, caches[4 * index : 4 * index + 4])
            updated += [keys, values]
        return [self.head(self.norm(x)), *updated]


def classifier(name: str) -> Example:
    return Classifier(name), (torch.rand(1, 224, 224, 3),)


def sentence(length: int) -> tuple[Tensor, Tensor]:
    return torch.randint(1000, 30000, (1, length)), (torch.arange(length) < length // 2).long()[None]


def masked_language_model(config: transformers.PretrainedConfig) -> Example:
    network = transformers.AutoModelForMaskedLM.from_config(config)
    return MaskedLanguageModel(network), (*sentence(384), torch.tensor([5]))


def minilm() -> Example:
    config = transformers.BertConfig(hidden_size=384, num_hidden_layers=6, intermediate_size=1536)
    return SentenceEmbedding(transformers.AutoModel.from_config(config)), sentence(128)


def whisper_encoder(size: str) -> Example:
    return WhisperEncoder(*WHISPER_SIZES[size]), (torch.randn(1, 80, 2 * WHISPER_FRAMES),)


def whisper_decoder(size: str) -> Example:
    width, depth = WHISPER_SIZES[size]
    caches = []
    for length in [WHISPER_CACHED_TOKENS, WHISPER_FRAMES] * depth:
        values = torch.randn(1, width // WHISPER_HEAD_SIZE, length, WHISPER_HEAD_SIZE) / 4
        caches += [values.mT.contiguous(), values]
    return WhisperDecoder(width, depth), (torch.tensor([[50258]]), *caches)


def example_of(name: str) -> Example:
    """`name` is as the table of measurements has it, such as torchvision/resnet18."""
    library, _, model = name.partition("/")
    if library == "torchvision":
        return classifier(model)
    builders: dict[str, Callable[[], Example]] = {
        "bert-base-uncased": partial(masked_language_model, transformers.BertConfig()),
        "distilbert-base-uncased": partial(masked_language_model, transformers.DistilBertConfig()),
        "all-MiniLM-L6-v2": minilm,
    }
    for size in WHISPER_SIZES:
        builders[f"whisper-{size}:encoder"] = partial(whisper_encoder, size)
        builders[f"whisper-{size}:decoder"] = partial(whisper_decoder, size)
    return builders[model]()
