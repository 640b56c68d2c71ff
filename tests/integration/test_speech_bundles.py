"""A Whisper bundle on the host engine, the emulator and a device."""

import difflib

import pytest
import soundfile
import torch
import transformers
from harness import CHIP, failure, hexcast, sqnr
from whispers import IDS, RATE, Whisper, save_sounds, sound


def test_the_bundle_writes_what_the_float_model_does(speech_bundle, tmp_path, phone):
    model, bundle = speech_bundle
    files = save_sounds(tmp_path / "sounds", [1, 0.5, 0.9, 0.7], seed=100)
    wanted = "".join(model.text(file) for file in files)
    found = {}
    for place, flags in {"host": [], "emulator": ["--on", "emulator"], "device": phone.flags}.items():
        found[place] = hexcast("speech", "run", "-a", bundle, "-i", *files, *flags)["transcripts"]
        # A random model has near ties, after which a text goes its own way.
        assert difflib.SequenceMatcher(a=wanted, b="".join(each["text"] for each in found[place])).ratio() > 0.75
    assert found["device"] == found["emulator"]


def test_a_transcript_outlives_another_recording_of_its_name(speech_bundle, tmp_path):
    (file,) = save_sounds(tmp_path / "sounds", [1])
    words = ["speech", "run", "-a", speech_bundle[1], "-i", file, "-o", tmp_path / "texts"]
    text = hexcast(*words)["transcripts"][0]["text"]
    soundfile.write(file, [0.0] * RATE, RATE)
    assert text and hexcast(*words)["warnings"] and not hexcast(*words)["warnings"]
    found = {each.name: each.read_bytes().decode() for each in (tmp_path / "texts").glob("*.txt")}
    assert found == {"0.txt": "\n", "0.earlier1.txt": text + "\n"}


def test_eval_counts_word_errors(speech_bundle, tmp_path):
    _, bundle = speech_bundle
    (file,) = save_sounds(tmp_path / "sounds", [1])
    soundfile.write(tmp_path / "sounds/quiet one.wav", [0.0] * RATE, RATE)
    text = hexcast("speech", "run", "-a", bundle, "-i", file)["transcripts"][0]["text"]
    references = tmp_path / "references.txt"
    references.write_text(f"\ufeff0 {text.upper()} extra!\r\nquiet one.wav\tIt's 你好, well-known\r\n")
    words = ["speech", "eval", "-a", bundle, "-i", tmp_path / "sounds", "--references", references]
    figures = hexcast(*words)
    assert figures["wer"] * figures["words"] == pytest.approx(6)
    references.write_text("0 one\n")
    assert "has no line for" in failure(*words)


def test_executorch_runs_the_runners_form_as_its_runner_does(speech_bundle, tmp_path, stock):
    model, _ = speech_bundle
    sounds = save_sounds(tmp_path / "sounds", [1] * 8)
    flags = ["-m", CHIP, "--executorch_runner", "-c", "16a16w", "--emulate", 3, "-o", tmp_path / "out"]
    pte = hexcast("speech", "build", "-a", model.folder, "-i", *sounds, *flags)["pte"]
    names = ["decoder_start_token_id", "get_eos_id", "get_max_context_len"]
    assert stock.ask("constants", pte, names) == [IDS["startoftranscript"], IDS["endoftext"], 20]

    floats = transformers.WhisperForConditionalGeneration.from_pretrained(model.folder)
    tokens = torch.tensor([[IDS["startoftranscript"], IDS["en"], IDS["transcribe"], 40, 7, 91, 33]])
    steps, wanted = [], []
    # The second recording finds the first one's entries in the KV cache, which the mask must hide.
    for seed in (50, 51):
        features = model.processor(sound(1, seed), sampling_rate=RATE, return_tensors="pt").input_features
        ((hidden,),) = stock.run(pte, [features], "encoder")
        for position in range(tokens.shape[1]):
            mask = torch.where(torch.arange(20) <= position, 0.0, -255.0).view(1, 1, 1, 20)
            steps.append([tokens[:, position, None], mask, hidden, torch.tensor([position])])
        wanted.append(floats(features, decoder_input_ids=tokens).logits[0].detach())
    found = torch.cat([logits[0] for (logits,) in stock.run(pte, steps, "decoder")])
    centred = [each - each.mean(1, keepdim=True) for each in (torch.cat(wanted), found)]
    assert sqnr([centred[:1]], [centred[1:]]) > 30


def test_too_little_sound_builds_nothing(tmp_path):
    model = Whisper.save(tmp_path / "model")
    soundfile.write(tmp_path / "quiet.wav", [0.0] * 5 * RATE, RATE)
    words = ["-a", model.folder, "-m", CHIP, "-i", tmp_path / "quiet.wav", "-o", tmp_path / "bundle"]
    assert "only 0.0 s of sound" in failure("speech", "build", *words)
    assert not (tmp_path / "bundle").exists()
