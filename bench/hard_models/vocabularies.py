"""Token ids and distributions over whole vocabularies."""

from typing import Any

import torch
from torch import Tensor, nn, randint, randn

from . import Case, Model


def token_drawn_by_cumulative_probability() -> Case:
    """Half of the mass lies in 131,072 probabilities near 4e-6, which a cumulative sum must keep.

    NVIDIA/Megatron-LM#7182
    """

    def body(m: Any, logits: Tensor, drawn: Tensor) -> tuple[Tensor, Tensor]:
        cumulative = (logits / 0.8).softmax(-1).cumsum(-1)
        return (cumulative < drawn).sum(-1), cumulative[:, 1023::1024]

    def draw() -> tuple[Tensor, Tensor]:
        logits, likely = randn(1, 131072), randint(131072, (3,))
        logits[0, likely] = 9.0
        probabilities = (logits / 0.8).softmax(-1)
        # The number falls in the middle of a likely token's share, far from any other token.
        return logits, (probabilities.cumsum(-1) - probabilities / 2)[:, likely[:1]]

    return Model(body), draw


def log_probability_of_given_tokens() -> Case:
    """The normalizer sums 262,144 exponentials of soft-capped logits, and the sum passes the largest fp16 number.

    software-mansion/react-native-executorch#1232
    """

    def body(m: Any, logits: Tensor, token: Tensor) -> tuple[Tensor, Tensor]:
        capped = torch.tanh(logits / 30) * 30
        normalizer = capped.logsumexp(-1, keepdim=True)
        return capped.gather(1, token) - normalizer, normalizer

    def draw() -> tuple[Tensor, Tensor]:
        return randn(1, 262144) * (0.2 + torch.rand(1) ** 2 * 2) + randn(1) * 5, randint(262144, (1, 16))

    return Model(body), draw


def pooling_at_the_highest_token_id() -> Case:
    """The end of a text is found as the largest id, 49,407, which is only 1 above the id of its start.

    huggingface/transformers#24650
    """

    def body(m: Any, ids: Tensor) -> Any:
        hidden = m.norm(m.mix(m.tokens(ids) + m.positions))
        return hidden[torch.arange(4), ids.int().argmax(-1)]

    def draw() -> tuple[Tensor]:
        ids, end = randint(256, 49406, (4, 77)), randint(3, 77, (4, 1))
        ids[:, 0] = 49406
        return ((ids * (torch.arange(77) < end)).scatter(1, end, 49407),)

    layers = {"tokens": nn.Embedding(49408, 8), "mix": nn.Linear(8, 16), "norm": nn.LayerNorm(16)}
    return Model(body, positions=randn(77, 8), **layers), draw


def norm_of_faint_embeddings() -> Case:
    """Most rows have a mean square near the norm's epsilon, and some are 300 times larger. nntrainer/nntrainer#4318"""

    def draw() -> tuple[Tensor]:
        return (torch.cat([randint(4, (1, 2)), randint(4, 32000, (1, 62))], 1),)

    table = randn(32000, 16) * 0.002
    table[:4] *= 300
    return nn.Sequential(nn.Embedding.from_pretrained(table), nn.RMSNorm(16, 1e-6), nn.Linear(16, 16)), draw


CASES = [
    token_drawn_by_cumulative_probability,
    log_probability_of_given_tokens,
    pooling_at_the_highest_token_id,
    norm_of_faint_embeddings,
]
