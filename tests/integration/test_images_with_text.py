"""SmolVLM through `llm build`, `run` and `eval`, against transformers."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from harness import CHIP, failure, hexcast, sqnr
from smolvlms import SmolVlm, save_photo

QUESTION = "which chips?"


def answers_of(model, logits_file, photos, prompts, *flags):
    words = ["llm", "run", "-a", model, "--temperature", 0, "--ignore_eos", "--save_logits", logits_file, *flags]
    return hexcast(*words, *(["--image", *photos] if photos else []), "--prompt", *prompts)["answers"]


@pytest.mark.parametrize("sizes", [[(45, 131)], [(60, 45), (7, 7)], []])
def test_floats_give_the_tokens_and_logits_of_transformers(vlm_bundle, tmp_path, sizes):
    vlm, _ = vlm_bundle
    photos = [save_photo(tmp_path / f"{seed}.png", *size, seed) for seed, size in enumerate(sizes)]
    flags = ["--on", "float", "--max_seq_len", 200, "--seq_len", 50]
    first, second = answers_of(vlm.folder, tmp_path / "logits.pt", photos, [QUESTION, "the model"], *flags)
    logits = torch.load(tmp_path / "logits.pt").split([len(first["tokens"]), len(second["tokens"])])
    chats = [[QUESTION], [QUESTION, first["text"], "the model"]]
    for turns, answer, found in zip(chats, (first, second), logits, strict=True):
        assert answer["prompt_tokens"] == vlm.inputs(photos, turns).input_ids[0].tolist()
        assert sqnr([[vlm.logits(photos, turns, answer["tokens"])]], [[found]]) > 80


def test_a_bundle_is_right_on_the_host_the_emulator_and_a_device(vlm_bundle, tmp_path, phone):
    vlm, bundle = vlm_bundle
    photo, other = (save_photo(tmp_path / f"{seed}.png", 50, 70, seed) for seed in (1, 2))
    for flags in ([], ["--on", "emulator"], [*phone.flags, "--speculate"]):
        (answer,) = answers_of(bundle, tmp_path / "logits.pt", [photo], [QUESTION], "--seq_len", 40, *flags)
        found = [[torch.load(tmp_path / "logits.pt")]]
        assert sqnr([[vlm.logits([photo], [QUESTION], answer["tokens"])]], found) > 25, flags
        assert sqnr([[vlm.logits([other], [QUESTION], answer["tokens"])]], found) < 15, flags


def test_executorch_runs_the_three_files_as_its_multimodal_runner_does(vlm_bundle, tmp_path, stock):
    vlm, bundle = vlm_bundle
    photo = save_photo(tmp_path / "photo.png", 40, 40, 3)
    inputs = vlm.inputs([photo], [QUESTION])
    tokens = inputs.input_ids[:, :16].int()
    ((image,),) = stock.run(bundle / "vision_encoder.pte", [inputs.pixel_values[0]])
    steps = stock.run(bundle / "tok_embedding.pte", tokens.split(8, 1), "tok_embedding_prefill_forward")
    embeddings = torch.cat([rows for (rows,) in steps], 1)
    embeddings[tokens == vlm.model.config.image_token_id] = image[0]
    found = stock.ask("run_decoder", bundle / "model.pte", embeddings[0], 15)
    with torch.no_grad():
        assert sqnr([[vlm.model(**inputs).logits[0, :16]]], [[found.float()]]) > 25


def test_a_bundle_holds_no_absolute_path(vlm_bundle):
    _, bundle = vlm_bundle
    assert [file.name for file in bundle.iterdir() if str(bundle.parent).encode() in file.read_bytes()] == []


def test_eval_compares_whole_answers_about_photos(vlm_bundle, tmp_path):
    _, bundle = vlm_bundle
    (tmp_path / "photos").mkdir()
    for seed in range(3):
        save_photo(tmp_path / f"photos/{seed}.jpg", 60, 45, seed)
    words = ["llm", "eval", "-a", bundle, "--prompt", QUESTION, "--no_emulate", "-o", tmp_path]
    result = hexcast(*words, "--image", tmp_path / "photos")
    assert 0.8 < result["top_token_agreement"]["images"] <= 1 and 0 < result["kl_divergence"]["images"] < 0.01


def test_bad_input_is_refused(vlm_bundle, t5_bundle, tmp_path):
    vlm, bundle = vlm_bundle
    photo = save_photo(tmp_path / "photo.png", 40, 40, 0)
    (tmp_path / "cut.png").write_bytes(photo.read_bytes()[:60])
    run = ["llm", "run", "-a", bundle, "--prompt"]
    assert "cut.png: is a damaged PNG" in failure(*run, "a", "--image", tmp_path / "cut.png")
    assert "must not spell that token" in failure(*run, "the <image>", "--image", photo)
    assert "does not fit" in failure(*run, "a", "--image", *[photo] * 14)
    assert "needs the chat template" in failure(*run, "a", "--raw", "--image", photo, status=2)
    assert "takes no images" in failure("llm", "run", "-a", t5_bundle[1], "--prompt", "a", "--image", photo, status=2)
    shutil.copytree(bundle, tmp_path / "part", ignore=shutil.ignore_patterns("vision.json"))
    assert "vision.json" in failure("llm", "run", "-a", tmp_path / "part", "--prompt", "a")

    build = ["llm", "build", "-m", CHIP, "-o", tmp_path / "bundle", "-a"]
    assert "4 different images or more" in failure(
        *build, vlm.folder, "--max_seq_len", 96, "--calibration_images", *[photo] * 4
    )
    settings = Path(SmolVlm.save(tmp_path / "other").folder, "processor_config.json")
    processor = json.loads(settings.read_text())
    processor["image_processor"]["resample"] = 3
    settings.write_text(json.dumps(processor))
    assert "only with resample 1" in failure(*build, settings.parent, "--max_seq_len", 96)
    assert not (tmp_path / "bundle").exists()
