"""Whisper in floats against transformers, and recordings as users save them."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
from encoders import edit_json
from harness import failure, hexcast, run
from whispers import FIRST_TIMESTAMP, IDS, RATE, Whisper, save_sounds, sound


def in_floats(model, *words):
    return hexcast("speech", "run", "-a", model.folder, "--on", "float", "-i", *words)["transcripts"]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    torch.manual_seed(0)
    return Whisper.save(tmp_path_factory.mktemp("whisper"))


@pytest.mark.parametrize(
    ("settings", "keywords"),
    [
        ({}, {}),
        ({"mel_bins": 128}, {"language": "German", "task": "translate"}),
        ({"language": "french", "task": "transcribe"}, {}),
        ({"forced_decoder_ids": None}, {}),
        ({"forced_decoder_ids": [[1, IDS["de"]], [2, IDS["translate"]]], "max_length": 6}, {}),
        ({"is_multilingual": False}, {}),
    ],
)
def test_the_text_is_that_of_transformers(tmp_path, settings, keywords):
    # A trained model writes no timestamps unless it is asked to.
    suppressed = [*range(94, 256), *range(IDS["startoftranscript"], FIRST_TIMESTAMP + 51)]
    model = Whisper.save(tmp_path / "model", suppress_tokens=suppressed, **settings)
    files = save_sounds(tmp_path / "sounds", [1, 0.37, 0.8])
    found = in_floats(model, tmp_path / "sounds", *(f"--{name}={value}" for name, value in keywords.items()))
    assert [each["file"] for each in found] == list(map(str, files))
    assert [each["text"] for each in found] == [model.text(file, **keywords) for file in files]
    assert all(each["text"] for each in found)


@pytest.mark.slow
def test_a_long_recording_has_the_segments_of_transformers(model, tmp_path):
    files = save_sounds(tmp_path, [4.3, 2.8, 3.55])
    for file, found in zip(files, in_floats(model, *files), strict=True):
        wanted = [each for each in model.segments(file, return_timestamps=True) if each[2]]
        assert [each["text"] for each in found["segments"]] == [text for _, _, text in wanted]
        length = soundfile.info(file).duration
        for segment, (start, end, _) in zip(found["segments"], wanted, strict=True):
            assert (segment["start"], segment["end"]) == pytest.approx(
                (min(start, length), min(end, length)), abs=0.011
            )

    result = hexcast("speech", "run", "-a", model.folder, "--on", "float", "-i", files[0], "--srt", "-o", tmp_path)
    first = result["transcripts"][0]["segments"][0]
    times = " --> ".join(f"00:00:{first[key]:06.3f}".replace(".", ",") for key in ("start", "end"))
    assert Path(result["outputs"][0]).read_text().startswith(f"1\n{times}\n{first['text']}\n\n2\n")


def test_silence_and_steady_noise_give_no_text(model, tmp_path):
    times = np.arange(3 * RATE) / RATE
    quiet = [
        0 * times,
        0 * times[:50] + 0.5,
        0.1 * np.sin(2 * np.pi * 50 * times),
        0.05 * torch.randn(3 * RATE).numpy(),
    ]
    for number, samples in enumerate(quiet):
        soundfile.write(tmp_path / f"{number}.wav", samples, RATE)
    assert [(each["text"], each["segments"]) for each in in_floats(model, tmp_path)] == [("", [])] * len(quiet)


def test_sound_under_louder_noise_is_not_taken_for_silence(model, tmp_path):
    clean = sound(1, 0)
    soundfile.write(tmp_path / "noisy.wav", clean + 1.4 * clean.std() * torch.randn(RATE).numpy(), RATE, "FLOAT")
    assert in_floats(model, tmp_path)[0]["text"]


def test_any_rate_and_channel_count_gives_the_same_text(model, tmp_path):
    (clean,) = save_sounds(tmp_path / "clean", [1])
    for name, rate, channels, subtype in [
        ("a.WAV", 48000, 2, "FLOAT"),
        ("b.flac", 44100, 1, "PCM_24"),
        ("c.wav", 22050, 6, "PCM_32"),
    ]:
        mono = sound(1, 0, rate)[:, None]
        gains = np.linspace(0, 2, channels) if channels > 1 else 1
        soundfile.write(tmp_path / name, mono * gains, rate, subtype)
    soundfile.write(tmp_path / "opposite.wav", sound(1, 0)[:, None] * [1, -1], RATE, "FLOAT")
    (tmp_path / "list.txt").write_text("a.WAV\nclean/0.wav\n")
    assert [each["text"] for each in in_floats(model, tmp_path, tmp_path / "list.txt")] == [model.text(clean)] * 7

    (tmp_path / "a.txt").write_text("the true text")
    words = ["speech", "run", "-a", model.folder, "--on", "float", "-i", tmp_path / "a.WAV", "-o", tmp_path]
    assert "was not written by hexcast" in failure(*words)


@pytest.mark.slow
def test_lossy_formats_give_the_text_of_their_decoded_samples(model, tmp_path):
    for name, subtype in [("a.mp3", None), ("b.ogg", "VORBIS"), ("c.ogg", "OPUS")]:
        soundfile.write(tmp_path / name, sound(0.8, 0), RATE, subtype)
    found = in_floats(model, tmp_path)
    assert len(found) == 3 and all(each["text"] == model.text(each["file"]) for each in found)


def test_a_bad_recording_is_named(model, tmp_path):
    causes = {"empty.wav": "is empty", "text.mp3": "is not a readable", "none.wav": "has no samples", "nan.wav": "NaN"}
    (tmp_path / "empty.wav").touch()
    (tmp_path / "text.mp3").write_text("no sound " * 100)
    soundfile.write(tmp_path / "none.wav", [], RATE)
    soundfile.write(tmp_path / "nan.wav", [0, np.nan], RATE, "FLOAT")
    for file in (tmp_path / f"cut.{extension}" for extension in ("wav", "flac", "ogg", "mp3")):
        soundfile.write(file, sound(10, 0), RATE)
        file.write_bytes(file.read_bytes()[: file.stat().st_size * 2 // 3])
        causes[file.name] = "is cut short"
    for extension, subtype in (("mp3", None), ("ogg", "VORBIS"), ("opus", "OPUS")):
        file = tmp_path / f"joined.{extension}"
        soundfile.write(file, sound(8, 0), RATE, subtype, format="OGG" if subtype else None)
        whole = file.read_bytes()
        file.write_bytes(2 * whole)
        middle = len(whole) * 2 // 3
        (tmp_path / f"hole.{extension}").write_bytes(whole[:middle] + bytes(1500) + whole[middle + 1500 :])
        causes |= {file.name: "several streams", f"hole.{extension}": "damaged"}
    soundfile.write(tmp_path / "unscaled.wav", 32768 * sound(1, 0), RATE, "FLOAT")
    causes["unscaled.wav"] = "far outside the range"
    for name, cause in causes.items():
        done = run("speech", "run", "-a", model.folder, "--on", "float", "-i", tmp_path / name)
        # The MP3 decoder prints notes of its own before that line.
        assert done.returncode == 1 and re.search(f"{name}: .*{cause}", done.stderr.splitlines()[-1]), name


def test_what_the_model_lacks_is_refused(tmp_path):
    model = Whisper.save(tmp_path / "model")
    words = ["speech", "run", "-a", model.folder, "--on", "float", "-i", *save_sounds(tmp_path, [1])]
    assert "choose one of de en fr" in failure(*words, "--language", "hindi", status=2)
    for name, change, cause in [
        ("config.json", {"model_type": "wav2vec2"}, "has the model_type wav2vec2"),
        ("config.json", {"num_mel_bins": 128}, "lacks feature_size"),
        ("generation_config.json", {"repetition_penalty": 1.2}, "lacks repetition_penalty"),
        ("generation_config.json", {"no_timestamps_token_id": 9999}, "names the token 9999"),
    ]:
        before = (model.folder / name).read_text()
        edit_json(model.folder / name, **change)
        assert cause in failure(*words)
        (model.folder / name).write_text(before)


def test_a_fine_tune_needs_only_its_vocabulary(tmp_path):
    model = Whisper.save(tmp_path / "model")
    (file,) = save_sounds(tmp_path, [1])
    whole = model.folder / "tokenizer.json"
    (model.folder / "vocab.json").write_text(json.dumps(json.loads(whole.read_text())["model"]["vocab"]))
    whole.unlink()
    assert in_floats(model, file)[0]["text"] == model.text(file)
