"""Saves a Llama from the hub as FOLDER/checkpoint, and as FOLDER/f32.gguf: write_gguf.py NAME FOLDER.

conda-forge's llama.cpp has no converter. The tokenizer must be SmolLM's.
"""

import json
import sys
from pathlib import Path
from typing import Any

import gguf
import torch
import transformers


def add_shape(writer: gguf.GGUFWriter, config: Any) -> None:
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])


def add_tokenizer(writer: gguf.GGUFWriter, tokenizer: Any) -> None:
    merges = json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"]
    ids, special = range(len(tokenizer)), tokenizer.added_tokens_decoder
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokenizer.convert_ids_to_tokens(list(ids)))
    writer.add_token_types([gguf.TokenType.CONTROL if each in special else gguf.TokenType.NORMAL for each in ids])
    writer.add_token_merges([" ".join(pair) for pair in merges])
    writer.add_bos_token_id(tokenizer.bos_token_id)
    writer.add_eos_token_id(tokenizer.eos_token_id)
    writer.add_add_bos_token(False)


def interleave_halves(weight: torch.Tensor, head_size: int) -> torch.Tensor:
    """transformers' rope pairs row i of a head with row i + half. llama.cpp's pairs neighbours."""
    return weight.reshape(-1, 2, head_size // 2, weight.shape[1]).transpose(1, 2).reshape(weight.shape)


def main(name: str, folder: Path) -> None:
    model = transformers.AutoModelForCausalLM.from_pretrained(name)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model.save_pretrained(folder / "checkpoint")
    tokenizer.save_pretrained(folder / "checkpoint")

    writer = gguf.GGUFWriter(folder / "f32.gguf", "llama")
    add_shape(writer, model.config)
    add_tokenizer(writer, tokenizer)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, model.config.num_hidden_layers)
    for key, parameter in model.named_parameters():
        weight = parameter.detach().float()
        if key.endswith(("q_proj.weight", "k_proj.weight")):
            weight = interleave_halves(weight, model.config.head_dim)
        writer.add_tensor(f"{names[key.removesuffix('.weight')]}.weight", weight.numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
