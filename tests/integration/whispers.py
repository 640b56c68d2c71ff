"""Tiny random Whisper models with a window of one second, and sounds for them."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile
import torch
import transformers
from tokenizers import pre_tokenizers
from torch import nn

RATE = 16000
SPECIAL = ["endoftext", "startoftranscript", "en", "de", "fr", "translate", "transcribe", "nospeech", "notimestamps"]
IDS = {name: 256 + number for number, name in enumerate(SPECIAL)}
FIRST_TIMESTAMP = IDS["notimestamps"] + 1


def sound(seconds, seed, rate=RATE):
    """Tones that come and go, as syllables do. They are the same at any sample rate."""
    random = np.random.default_rng(seed)
    times = np.arange(int(seconds * rate)) / rate
    total = np.zeros_like(times)
    for _ in range(12):
        envelope = np.sin(2 * np.pi * random.uniform(0.3, 3) * times + random.uniform(0, 6)) ** 8
        total += envelope * np.sin(2 * np.pi * random.uniform(100, 3500) * times)
    return (0.1 * total * np.sin(2 * np.pi * times) ** 2).astype(np.float32)


def save_sounds(folder, lengths, seed=0):
    folder.mkdir(exist_ok=True)
    for number, seconds in enumerate(lengths):
        soundfile.write(folder / f"{number}.wav", sound(seconds, seed + number), RATE, "FLOAT")
    return [folder / f"{number}.wav" for number in range(len(lengths))]


@dataclass
class Whisper:
    folder: Path
    processor: transformers.WhisperProcessor

    @classmethod
    def save(cls, folder, mel_bins=80, is_multilingual=True, **generation):
        vocabulary = {letter: token for token, letter in enumerate(sorted(pre_tokenizers.ByteLevel.alphabet()))}
        vocabulary |= {f"<|{name}|>": token for name, token in IDS.items()}
        special = [f"<|{name}|>" for name in SPECIAL]
        tokenizer = transformers.WhisperTokenizer(vocab=vocabulary, merges=[], extra_special_tokens=special)
        features = transformers.WhisperFeatureExtractor(feature_size=mel_bins, chunk_length=1)
        ids = {"decoder_start_token_id": IDS["startoftranscript"]}
        ids |= dict.fromkeys(["bos_token_id", "eos_token_id", "pad_token_id"], IDS["endoftext"])
        sizes = {"d_model": 32, "max_source_positions": 50, "max_target_positions": 20, "num_mel_bins": mel_bins}
        for stack in ("encoder", "decoder"):
            sizes |= {f"{stack}_layers": 2, f"{stack}_attention_heads": 2, f"{stack}_ffn_dim": 64}
        config = transformers.WhisperConfig(vocab_size=FIRST_TIMESTAMP + 51, begin_suppress_tokens=None, **sizes, **ids)
        model = transformers.WhisperForConditionalGeneration(config)
        for name, parameter in model.named_parameters():
            nn.init.normal_(parameter, 1 if "norm.weight" in name else 0, 0.05 if "conv" in name else 0.25)
        settings = {
            "no_timestamps_token_id": IDS["notimestamps"],
            "is_multilingual": is_multilingual,
            "max_length": 20,
            "max_initial_timestamp_index": 10,
            # The first 94 tokens are ASCII's visible characters.
            "suppress_tokens": [*range(94, 256), *range(IDS["startoftranscript"], FIRST_TIMESTAMP)],
            "begin_suppress_tokens": [*range(20), IDS["endoftext"]],
        }
        if is_multilingual:
            settings["lang_to_id"] = {f"<|{code}|>": IDS[code] for code in ("en", "de", "fr")}
            settings["task_to_id"] = {task: IDS[task] for task in ("translate", "transcribe")}
            settings["forced_decoder_ids"] = [[1, None], [2, IDS["transcribe"]]]
        model.generation_config = transformers.GenerationConfig(**ids, **settings | generation)
        model.save_pretrained(folder)
        processor = transformers.WhisperProcessor(features, tokenizer)
        processor.save_pretrained(folder)
        return cls(folder, processor)

    def segments(self, file, **keywords):
        """The start, the end and the text of each segment of transformers' greedy search."""
        samples = soundfile.read(file, dtype="float32")[0]
        padding = {"truncation": False, "padding": "longest"} if len(samples) > RATE else {}
        inputs = self.processor(samples, sampling_rate=RATE, return_tensors="pt", **padding)
        model = transformers.WhisperForConditionalGeneration.from_pretrained(self.folder)
        with torch.no_grad():
            found = model.generate(inputs.input_features, return_segments=True, **keywords)["segments"][0]
        texts = [self.processor.tokenizer.decode([t for t in each["tokens"] if t < 256]) for each in found]
        return [(float(each["start"]), float(each["end"]), text) for each, text in zip(found, texts, strict=True)]

    def text(self, file, **keywords):
        return "".join(text for _, _, text in self.segments(file, **keywords))
