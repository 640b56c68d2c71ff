"""Tiny random SmolVLM models, and photos for them."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
import transformers
from decoders import SIZES, VOCABULARY, byte_tokenizer
from PIL import Image
from tokenizers import Tokenizer
from torch import nn

SPECIAL = ["<fake_token_around_image>", "<image>", "<end_of_utterance>", "<global-img>"]
TEMPLATE = (
    "<|im_start|>{% for turn in messages %}{{ turn.role }}:{% for part in turn.content %}"
    "{{ '<image>' if part.type == 'image' else part.text }}{% endfor %}<end_of_utterance>\n{% endfor %}"
    "{% if add_generation_prompt %}assistant:{% endif %}"
)
BUILD_FLAGS = ["--max_seq_len", 96, "--prefill_ar_len", 8, "--calibration_tokens", 1024]


def save_photo(file, height, width, seed):
    """Patches of colour with sharp edges, at which Lanczos's filter overshoots."""
    random = np.random.default_rng(seed)
    patches = random.choice([0, 60, 180, 255], (4, 5, 3)).astype(np.uint8)
    Image.fromarray(patches).resize((width, height), Image.Resampling.NEAREST).save(file)
    return file


@dataclass
class SmolVlm:
    folder: Path
    processor: transformers.Idefics3Processor
    model: transformers.Idefics3ForConditionalGeneration

    @classmethod
    def save(cls, folder):
        words = Tokenizer.from_str(byte_tokenizer().to_str())
        tokenizer = transformers.PreTrainedTokenizerFast(
            tokenizer_object=words, eos_token="<end_of_utterance>", extra_special_tokens=SPECIAL
        )
        sizes = {"size": {"longest_edge": 80}, "max_image_size": {"longest_edge": 32}, "do_image_splitting": False}
        images = transformers.Idefics3ImageProcessorPil(**sizes, image_mean=[0.4, 0.5, 0.6])
        processor = transformers.Idefics3Processor(images, tokenizer, image_seq_len=4, chat_template=TEMPLATE)
        vision = {"hidden_size": 24, "intermediate_size": 40, "num_hidden_layers": 2, "num_attention_heads": 2}
        config = transformers.Idefics3Config(
            vision_config=vision | {"image_size": 32, "patch_size": 8},
            text_config=SIZES | {"model_type": "llama", "vocab_size": VOCABULARY + len(SPECIAL)},
            image_token_id=tokenizer.convert_tokens_to_ids("<image>"),
            pad_token_id=0,
        )
        model = transformers.Idefics3ForConditionalGeneration(config).eval()
        for name, parameter in model.named_parameters():
            nn.init.normal_(parameter, 1 if "norm" in name and "weight" in name else 0, 0.1)
        # A text that spells the token of an image cannot go on as a chat.
        model.lm_head.weight.data[VOCABULARY:] = 0
        model.save_pretrained(folder)
        processor.save_pretrained(folder)
        return cls(folder, processor, model)

    def inputs(self, photos, turns):
        """The turns are the user's and the assistant's texts, of which the first has the photos."""
        chat = [
            {"role": ("user", "assistant")[number % 2], "content": [{"type": "text", "text": text}]}
            for number, text in enumerate(turns)
        ]
        chat[0]["content"][:0] = [{"type": "image"}] * len(photos)
        text = self.processor.apply_chat_template(chat, add_generation_prompt=True)
        images = [[Image.open(photo) for photo in photos]] if photos else None
        return self.processor(text=text, images=images, return_tensors="pt")

    @torch.no_grad()
    def logits(self, photos, turns, answer):
        """The logits from which each of the answer's tokens is drawn."""
        inputs = self.inputs(photos, turns)
        fed = torch.cat([inputs.input_ids, torch.tensor([answer[:-1]])], 1)
        return self.model(input_ids=fed, pixel_values=inputs.get("pixel_values")).logits[0, -len(answer) :]
