"""Tiny random T5 models, with the kind of tokenizer that the real ones have."""

from dataclasses import dataclass
from pathlib import Path

import torch
import transformers
from encoders import WORDS, nfkc_charsmap
from torch import nn

CONTEXT = 48


def vocabulary():
    """The pieces are listed, as training breaks its ties at random."""
    pieces = [*(f"▁{word}" for word in WORDS[::2]), "▁", *sorted(set("".join(WORDS)))]
    special = [(token, 0.0) for token in ("<pad>", "</s>", "<unk>")]
    return special + [(piece, -3 - rank / 50) for rank, piece in enumerate(pieces)]


@dataclass
class T5:
    folder: Path
    tokenizer: transformers.T5Tokenizer
    model: transformers.T5ForConditionalGeneration

    @classmethod
    def save(cls, folder, is_flan=True, **settings):
        """Flan-T5 has a gated MLP and an LM head of its own."""
        tokenizer = transformers.T5Tokenizer(vocabulary(), _spm_precompiled_charsmap=nfkc_charsmap(), extra_ids=0)
        sizes = {"d_model": 32, "d_kv": 8, "num_heads": 3, "d_ff": 48, "num_layers": 1, "num_decoder_layers": 2}
        sizes |= {"relative_attention_num_buckets": 8, "relative_attention_max_distance": 20}
        if is_flan:
            settings |= {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False}
        config = transformers.T5Config(vocab_size=len(tokenizer) + 3, decoder_start_token_id=0, **sizes, **settings)
        model = transformers.T5ForConditionalGeneration(config)
        if is_flan:
            model.lm_head.weight = nn.Parameter(torch.empty_like(model.shared.weight))
        for name, parameter in model.named_parameters():
            nn.init.normal_(parameter, 1 if "norm" in name else 0, 1 if "relative" in name else 0.2)
        model.save_pretrained(folder)
        tokenizer.save_pretrained(folder)
        return cls(folder, tokenizer, transformers.T5ForConditionalGeneration.from_pretrained(folder))

    @torch.no_grad()
    def logits(self, prompt, answer):
        """The logits from which each of the answer's tokens is drawn."""
        fed = torch.tensor([[0, *answer[:-1]]])
        return self.model(**self.tokenizer(prompt, return_tensors="pt"), decoder_input_ids=fed).logits[0]
