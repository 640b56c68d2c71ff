"""Tiny random language models, saved as users save them."""

import json
import os
import random
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import tokenizers
import torch
import transformers
from harness import hexcast, sqnr
from tokenizers import decoders, models, pre_tokenizers, trainers


def made_up_text():
    generator = random.Random(0)
    syllables = ["the", "mo", "del", "chi", "ps", "ha", "ve", "no", "an", "wh", "ich", "en", ",", "16"]
    words = ["".join(generator.choices(syllables, k=generator.randint(1, 3))) for _ in range(2400)]
    return "".join(" ".join(words[first : first + 12]) + ".\n" for first in range(0, len(words), 12))


SCRATCH = tempfile.TemporaryDirectory()
os.environ["XDG_STATE_HOME"] = SCRATCH.name
TEXT = Path(SCRATCH.name) / "text.txt"
TEXT.write_text(made_up_text())
TEMPLATE = (
    "{% for each in messages %}<|im_start|>{{ each.role }}\n{{ each.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
VOCABULARY = 512
SIZES = {
    "vocab_size": VOCABULARY,
    "hidden_size": 96,
    "intermediate_size": 128,
    "num_hidden_layers": 2,
    "num_attention_heads": 6,
    "num_key_value_heads": 2,
    "max_position_embeddings": 256,
    "initializer_range": 0.1,
    "bos_token_id": 0,
    "eos_token_id": 1,
    "pad_token_id": None,
}
BUILD_FLAGS = ["-m", "SM8650", "--max_seq_len", 64, "--prefill_ar_len", 8, "--calibration_tokens", 2048]


@cache
def byte_tokenizer():
    tokenizer = tokenizers.Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=VOCABULARY,
        special_tokens=["<|im_start|>", "<|im_end|>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
    )
    tokenizer.train([str(TEXT)], trainer)
    return tokenizer


def save_as_on_windows(path):
    path.write_text(path.read_text(encoding="utf-8"), encoding="utf-8-sig", newline="\r\n")


def save_tokenizer(folder, tokenizer=None, template=TEMPLATE, **settings):
    (tokenizer or byte_tokenizer()).save(str(folder / "tokenizer.json"))
    usual = {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": "<|im_end|>", "chat_template": template}
    (folder / "tokenizer_config.json").write_text(json.dumps(usual | settings))


def random_model(family="llama", **settings):
    model = transformers.AutoModelForCausalLM.from_config(transformers.AutoConfig.for_model(family, **SIZES | settings))
    for name, tensor in model.state_dict().items():
        if tensor.dim() == 1:
            tensor += 0.2 * torch.randn_like(tensor)
        # Trained delta nets have heads that remember for thousands of tokens, and others that forget at once.
        if name.endswith("dt_bias"):
            tensor.copy_(torch.linspace(-11, 1, len(tensor)))
    return model.eval().requires_grad_(False)


@dataclass
class Saved:
    folder: Path
    model: torch.nn.Module

    @classmethod
    def of(cls, folder, model, **options):
        model.save_pretrained(folder, **options)
        save_tokenizer(folder)
        return cls(folder, model.float())

    def build(self, out, *flags):
        return hexcast("llm", "build", "-a", self.folder, "-o", out, "--calibration", TEXT, *BUILD_FLAGS, *flags)


def answer(*flags, prompt="the model", length=60):
    """The likeliest tokens, up to `length` with the prompt's."""
    words = ["--prompt", prompt, "--temperature", 0, "--ignore_eos", "--seq_len", length]
    return hexcast("llm", "run", *words, *flags)["answers"][0]


def first_step(folder, *flags, prompt="which 16 chips?"):
    """The prompt's ids, and the float model's logits after them."""
    with tempfile.NamedTemporaryFile(suffix=".pt") as file:
        found = answer("-a", folder, "--on", "float", "--save_logits", file.name, *flags, prompt=prompt, length=48)
        return found["prompt_tokens"], torch.load(file.name)[0]


def assert_same_logits(model, folder, *flags):
    ids, logits = first_step(folder, *flags)
    with torch.no_grad():
        assert sqnr([[model(torch.tensor([ids])).logits[0, -1]]], [[logits]]) > 80


def agreement(model, found):
    """The share of an answer's tokens that the model finds likeliest too, after the same ones."""
    logits = model(torch.tensor([found["prompt_tokens"] + found["tokens"][:-1]])).logits[0]
    return float((logits[len(found["prompt_tokens"]) - 1 :].argmax(-1) == torch.tensor(found["tokens"])).float().mean())
