"""Exports real models as case folders, at batch 1. The trained classifiers get a labels.txt too.

Needs the packages of requirements/bench.txt.
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import case_folder
import timm
import torch
import torchvision
import transformers
from onnx_export import export_onnx
from torch import nn
from zoo_modules import Fields, SentenceEmbedding, Simple, UNet, super_resolution
from zoo_samples import Sample, Samples, Split, noise, photos, sentences, sounds

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
DISTILBERT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
WHISPER = "openai/whisper-tiny"


@dataclass
class Model:
    build: Callable[[], nn.Module]
    samples: Callable[[Split], Samples] = photos
    is_labelled: bool = False


def from_hub(auto_class: str, name: str) -> Any:
    return getattr(transformers, auto_class).from_pretrained(name)


PRETRAINED = {
    "resnet18": Model(lambda: timm.create_model("resnet18.a1_in1k", pretrained=True), is_labelled=True),
    "resnet50": Model(lambda: timm.create_model("resnet50.a1_in1k", pretrained=True), is_labelled=True),
    "vit": Model(
        lambda: Fields(from_hub("AutoModelForImageClassification", "google/vit-base-patch16-224"), "logits"),
        partial(photos, mean=[0.5] * 3, std=[0.5] * 3),
        is_labelled=True,
    ),
    "dinov2": Model(
        lambda: Fields(from_hub("AutoModel", "facebook/dinov2-small"), "last_hidden_state", "pooler_output")
    ),
    "detr": Model(
        lambda: Fields(from_hub("AutoModelForObjectDetection", "facebook/detr-resnet-50"), "logits", "pred_boxes")
    ),
    "minilm": Model(lambda: SentenceEmbedding(from_hub("AutoModel", MINILM)), partial(sentences, model=MINILM)),
    "distilbert-sst2": Model(
        lambda: Fields(from_hub("AutoModelForSequenceClassification", DISTILBERT), "logits"),
        partial(sentences, model=DISTILBERT),
        is_labelled=True,
    ),
    "whisper-tiny": Model(
        lambda: Fields(from_hub("AutoModel", WHISPER).encoder, "last_hidden_state"), partial(sounds, model=WHISPER)
    ),
}

RANDOM = {
    "mobilenetv2": Model(partial(timm.create_model, "mobilenetv2_100")),
    "mobilenetv3": Model(partial(timm.create_model, "mobilenetv3_small_100")),
    "efficientnet_b0": Model(partial(timm.create_model, "efficientnet_b0")),
    # The default layer scale of 1e-6 would hide every block's errors from the output.
    "convnext_tiny": Model(partial(timm.create_model, "convnext_tiny", ls_init_value=0.5)),
    "swin_t": Model(torchvision.models.swin_t),
    "deeplabv3": Model(
        lambda: Fields(torchvision.models.segmentation.deeplabv3_mobilenet_v3_large(weights_backbone=None), "out")
    ),
    "unet": Model(UNet),
    "superres": Model(super_resolution, partial(photos, size=112, mean=[0.0] * 3, std=[1.0] * 3)),
    "simple": Model(Simple, lambda split: noise(split, (1, 32, 28, 28), (1, 32, 28, 28))),
}

MODELS = PRETRAINED | RANDOM


def warm_batch_norms(module: nn.Module, samples: list[Sample]) -> None:
    """Sets the running statistics to those of the samples, so that activations neither vanish nor explode."""
    norms = [each for each in module.modules() if isinstance(each, nn.BatchNorm2d)]
    for norm in norms:
        norm.train().momentum = 1.0
    if norms:
        with torch.no_grad():
            module(*(torch.cat(column) for column in zip(*samples, strict=True)))
    module.eval()


def export(name: str, options: argparse.Namespace) -> None:
    model, folder = MODELS[name], options.folder.resolve() / name
    calibration = model.samples(Split(options.data, "calibration", options.calibration))
    evaluation = model.samples(Split(options.data, "evaluation", options.evaluation))
    if not calibration.inputs or not evaluation.inputs:
        raise SystemExit(f"{options.data} has no samples for {name}; zoo_samples.py gives the layout")

    torch.manual_seed(0)
    module = model.build().eval()
    if name in RANDOM:
        # A count of its own, so that the weights do not depend on --calibration.
        warm_batch_norms(module, model.samples(Split(options.data, "calibration", 32)).inputs)
    case_folder.write(folder, torch.export.export(module, calibration.inputs[0]), evaluation.inputs, calibration.inputs)
    if options.onnx:
        export_onnx(module, calibration.inputs[0], folder)
    if model.is_labelled and evaluation.labels:
        (folder / "labels.txt").write_text("".join(f"{label}\n" for label in evaluation.labels))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the case folders go")
    parser.add_argument("names", nargs="+", choices=MODELS, metavar="name", help=", ".join(MODELS))
    parser.add_argument("--data", type=Path, help="photos and sentences, as zoo_samples.py says; else noise is used")
    parser.add_argument("--calibration", type=int, default=16, help="at most so many samples")
    parser.add_argument("--evaluation", type=int, default=8, help="at most so many samples")
    parser.add_argument("--onnx", action="store_true", help="also export to ONNX, with both of PyTorch's exporters")
    options = parser.parse_args()
    for name in options.names:
        export(name, options)


if __name__ == "__main__":
    main()
