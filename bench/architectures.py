"""Export unlike architectures, small and with seeded random weights, as case folders: architectures.py DIR [NAME...].

Needs the packages of requirements/bench.txt.
"""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import case_folder
import timm
import torch
import torchvision
import transformers
from torch import Tensor, nn, randn

Case = tuple[nn.Module, tuple[Tensor, ...]]

VOCABULARY = 500
TEXT = {"vocab_size": VOCABULARY, "hidden_size": 64, "num_hidden_layers": 2}
HEADS = {"num_attention_heads": 4, "intermediate_size": 128}


class Wrapped(nn.Module):
    """Calls a model by keyword, and returns one item of its result."""

    def __init__(self, model: nn.Module, item: int, names: list[str], **constants: Any) -> None:
        super().__init__()
        self.model, self.item, self.names, self.constants = model, item, names, constants

    def forward(self, *inputs: Tensor) -> Any:
        return self.model(**dict(zip(self.names, inputs, strict=True)), **self.constants)[self.item]


def from_transformers(kind: str, config: dict[str, Any], **inputs: Tensor) -> Case:
    model = transformers.AutoModel.from_config(transformers.AutoConfig.for_model(kind, use_cache=False, **config))
    return Wrapped(model, 0, list(inputs)), tuple(inputs.values())


def tokens() -> dict[str, Tensor]:
    return {"input_ids": torch.randint(VOCABULARY, (1, 24)), "attention_mask": (torch.arange(24) < 20).long()[None]}


def classifier(model: nn.Module, *shape: int) -> Case:
    """Batch norms get statistics that keep the activations from vanishing or exploding."""
    for module in model.modules():
        # A head of zeros would give the right answer whatever came before it.
        if isinstance(module, nn.Linear) and not module.weight.any():
            module.reset_parameters()
        if isinstance(module, nn.modules.batchnorm._BatchNorm):
            module.momentum = 1.0
    with torch.no_grad():
        model.train()(randn(16, *shape))
    return model, (randn(1, *shape),)


def optical_flow() -> Case:
    model = Wrapped(torchvision.models.optical_flow.raft_small(), -1, ["image1", "image2"], num_flow_updates=2)
    return model, (randn(1, 3, 128, 128), randn(1, 3, 128, 128))


def t5() -> Case:
    config = {"vocab_size": VOCABULARY, "d_model": 64, "d_kv": 16, "d_ff": 128, "num_layers": 2, "num_heads": 4}
    return from_transformers("t5", config, **tokens(), decoder_input_ids=torch.randint(VOCABULARY, (1, 8)))


def wav2vec2() -> Case:
    return from_transformers("wav2vec2", TEXT | HEADS | {"conv_dim": [32] * 7}, input_values=randn(1, 8000))


def deberta() -> Case:
    relative = {"relative_attention": True, "pos_att_type": ["p2c", "c2p"], "position_buckets": 16}
    return from_transformers("deberta-v2", TEXT | HEADS | relative, **tokens())


def clip() -> Case:
    config = {"text_config": TEXT | HEADS | {"eos_token_id": 2}, "vision_config": TEXT | HEADS | {"image_size": 96}}
    return from_transformers("clip", config, **tokens(), pixel_values=randn(4, 3, 96, 96))


ARCHITECTURES: dict[str, Callable[[], Case]] = {
    "shufflenet_v2": lambda: classifier(torchvision.models.shufflenet_v2_x0_5(), 3, 96, 96),
    "r2plus1d": lambda: classifier(torchvision.models.video.r2plus1d_18(), 3, 4, 32, 32),
    "raft": optical_flow,
    "maxvit": lambda: classifier(timm.create_model("maxvit_pico_rw_256", img_size=128), 3, 128, 128),
    "mlp_mixer": lambda: classifier(timm.create_model("mixer_s32_224"), 3, 224, 224),
    "xcit": lambda: classifier(timm.create_model("xcit_nano_12_p16_224"), 3, 96, 96),
    "mobilevit": lambda: classifier(timm.create_model("mobilevit_xxs"), 3, 96, 96),
    "segformer": lambda: from_transformers("segformer", {}, pixel_values=randn(1, 3, 96, 96)),
    "llama": lambda: from_transformers("llama", TEXT | HEADS | {"num_key_value_heads": 2}, **tokens()),
    "mamba": lambda: from_transformers("mamba", TEXT, **tokens()),
    "t5": t5,
    "wav2vec2": wav2vec2,
    "deberta": deberta,
    "clip": clip,
}


def main(folder: Path, names: list[str]) -> None:
    for name in names or ARCHITECTURES:
        torch.manual_seed(0)
        module, sample = ARCHITECTURES[name]()
        case_folder.write(folder.resolve() / name, case_folder.export(module, sample), [sample])
        print(name)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
