"""The commands and the Python that the guides show, run in order on small models."""

import re
import shlex
import shutil
import sys
from pathlib import Path

import onnx
import pytest
import torch
from decoders import Saved, made_up_text, random_model
from detectors import save_detector, save_photos
from encoders import save_embedder, save_reranker, sentences
from harness import PROGRAM, ROOT, Case, run
from onnx_models import register_provider
from smolvlms import BUILD_FLAGS, SmolVlm, save_photo
from t5s import T5
from torch import nn
from torchvision.transforms.functional import to_pil_image
from whispers import Whisper, save_sounds

sys.path.insert(0, str(Path(PROGRAM).parents[1] / "package"))

EXAMPLE = re.compile(r"^```python\n(?P<python>.*?)^```|^    hexcast (?P<command>[^\n]*)", re.MULTILINE | re.DOTALL)


def run_examples(page, stand_ins=None, only_commands=False, skipped=None, **variables):
    """`stand_ins` has the words that take the place of one that needs a phone or the network."""
    examples = [each for each in EXAMPLE.finditer((ROOT / page).read_text()) if each["command"] or not only_commands]
    assert examples
    for example in examples:
        if example["python"]:
            exec(example["python"], variables)
        elif skipped is None or skipped not in example["command"]:
            words = [
                word for given in shlex.split(example["command"]) for word in (stand_ins or {}).get(given, [given])
            ]
            done = run(*words)
            assert done.returncode == 0, f"{example['command']}\n{done.stdout}{done.stderr}"


@pytest.fixture
def small_model(tmp_path, monkeypatch):
    """The files that the guides name are in the working folder. It gives the variables that they name."""
    model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 4))
    colours = [torch.rand(3, 1, 1) for _ in range(32)]
    samples = [(4 * colour - 2 + torch.randn(1, 3, 14, 14),) for colour in colours]
    # Each class then wins for some colours, so that labels can be better than chance.
    model[-1].bias.data -= model(torch.cat([x for (x,) in samples])).mean(0).detach()
    Case.export(tmp_path, model, samples).compile("16a8w")
    for file in (tmp_path / "16a8w").iterdir():
        file.rename(tmp_path / file.name)
    (tmp_path / "photos").mkdir()
    labels = []
    for number, colour in enumerate(colours):
        photo = 0.8 * colour + 0.2 * torch.rand(3, 20, 20)
        to_pil_image(photo).save(tmp_path / f"photos/{number}.jpg")
        labels.append(f"{number}.jpg {int(model((photo[None] - 0.45) / 0.225).argmax())}\n")
    (tmp_path / "labels.txt").write_text("".join(labels))
    monkeypatch.chdir(tmp_path)
    return {"torch": torch, "model": model, "samples": samples, "x": samples[0][0]}


@pytest.mark.parametrize(
    "page",
    ["README.md", *(f"docs/{name}.md" for name in ("vision", "from-executorch", "libraries", "accuracy", "latency"))],
)
def test_the_examples_work(page, small_model):
    run_examples(page, **small_model)


@pytest.mark.usefixtures("small_model")
@pytest.mark.slow
def test_the_examples_for_a_device_work(phone):
    shutil.copy("model_quantized.pte", "model.pte")
    run_examples("docs/device.md", {"-s": [], "SERIAL": phone.flags})


@pytest.mark.slow
def test_the_examples_for_several_methods_work(tmp_path, monkeypatch):
    model = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 8))
    samples = {name: [torch.randn(1, size, 16) for _ in range(16)] for name, size in (("short", 4), ("long", 12))}
    for name, tensors in samples.items():
        case = Case.export(tmp_path / name, model, [(each,) for each in tensors])
        case.model.rename(tmp_path / f"{name}.pt2")
        case.list.rename(tmp_path / f"{name}.txt")
    dynamic = torch.export.export(model, (samples["long"][0],), dynamic_shapes=({1: torch.export.Dim("tokens")},))
    torch.export.save(dynamic, tmp_path / "dynamic.pt2")
    monkeypatch.chdir(tmp_path)
    run_examples("docs/methods.md", model=model, **samples)


@pytest.mark.slow
def test_the_examples_for_language_models_work(tmp_path, monkeypatch):
    saved = Saved.of(tmp_path / "model", random_model())
    (tmp_path / "test.txt").write_text(made_up_text())
    monkeypatch.chdir(tmp_path)
    small = [saved.folder, "--max_seq_len", 128, "--calibration_tokens", 256]
    run_examples("docs/llm.md", {"HuggingFaceTB/SmolLM2-135M-Instruct": small})


@pytest.mark.slow
def test_the_examples_for_embeddings_work(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_embedder(tmp_path / "embedder", length=16)
    save_reranker(tmp_path / "cross-encoder", length=16)
    (tmp_path / "texts.txt").write_text("\n".join(sentences(20, 0, 2)))
    quick = ["--emulate", 2]
    stand_ins = {
        "sentence-transformers/all-MiniLM-L6-v2": ["embedder", *quick],
        "cross-encoder/ms-marco-MiniLM-L6-v2": [tmp_path / "cross-encoder", *quick],
    }
    run_examples("docs/embeddings.md", stand_ins)


@pytest.mark.slow
def test_the_examples_for_speech_work(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = Whisper.save(tmp_path / "model")
    save_sounds(tmp_path / "recordings", [1] * 8)
    save_sounds(tmp_path / "test", [1], seed=8)[0].rename("test/talk.wav")
    (tmp_path / "references.txt").write_text("talk Good morning\n")
    run_examples("docs/speech.md", {"openai/whisper-base": [model.folder, "-c", "16a16w", "--emulate", 0]})


@pytest.mark.slow
def test_the_examples_for_text_to_text_work(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    t5 = T5.save(tmp_path / "model")
    (tmp_path / "prompts.txt").write_text("which chip?\n")
    flags = ["--max_seq_len", 64, "--ptq", "16a8w", "--emulate", 0]
    run_examples("docs/text-to-text.md", {"google/flan-t5-small": [t5.folder, *flags]})


@pytest.mark.slow
def test_the_examples_for_images_with_text_work(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    vlm = SmolVlm.save(tmp_path / "model")
    for name in ("photos", "test"):
        (tmp_path / name).mkdir()
    for seed, name in enumerate(["photo", "test/0", *(f"photos/{number}" for number in range(4))]):
        save_photo(tmp_path / f"{name}.jpg", 30, 40, seed)
    stand_ins = {"HuggingFaceTB/SmolVLM-256M-Instruct": [vlm.folder, *BUILD_FLAGS, "--emulate", 0]}
    run_examples("docs/images-with-text.md", stand_ins)


@pytest.mark.slow
def test_the_examples_for_detection_work(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_detector("detector.pt2", "detr")
    save_photos(tmp_path, 16)
    stand_ins = {"test": ["photos"], "test.json": ["coco.json"], "imagenet": ["imagenet", "--mean", 0, "--std", 1]}
    run_examples("docs/detection.md", stand_ins, only_commands=True)


def test_the_examples_for_onnx_work(small_model, monkeypatch):
    monkeypatch.setattr("onnxruntime.register_execution_provider_library", register_provider)
    model, x = small_model["model"].eval(), small_model["x"]
    torch.onnx.export(model, (x,), "model.onnx", input_names=["pixel_values"], dynamo=False)
    # The example that cuts needs a Piper voice.
    run_examples("docs/onnx.md", skipped="voice", image=x.numpy(), **small_model)
    assert onnx.load("out/model_quantized_qnn.onnx").graph.node[0].op_type == "EPContext"


def test_links_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for file, heading in re.findall(r"\]\((?!http)([^)# ]*)#?([\w-]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), (page.name, file)
            if heading:
                titles = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
                assert heading in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles], (
                    page.name,
                    heading,
                )
