"""A Whisper bundle on the host engine, the emulator and a device."""

import difflib

import pytest
import soundfile
from harness import CHIP, failure, hexcast
from whispers import RATE, Whisper, save_sounds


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


def test_too_little_sound_builds_nothing(tmp_path):
    model = Whisper.save(tmp_path / "model")
    soundfile.write(tmp_path / "quiet.wav", [0.0] * 5 * RATE, RATE)
    words = ["-a", model.folder, "-m", CHIP, "-i", tmp_path / "quiet.wav", "-o", tmp_path / "bundle"]
    assert "only 0.0 s of sound" in failure("speech", "build", *words)
    assert not (tmp_path / "bundle").exists()
