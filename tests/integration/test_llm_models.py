"""Each family and each form of checkpoint, in floats against transformers."""

import json

import pytest
import torch
import transformers
from decoders import Saved, agreement, answer, assert_same_logits, random_model
from harness import failure
from safetensors.torch import load_file, save_file

LLAMA3 = {
    "rope_type": "llama3",
    "factor": 32.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 32,
    "rope_theta": 500.0,
}
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 64, "rope_theta": 100.0}
LONGROPE = {
    "rope_type": "longrope",
    "short_factor": [1.0, 1.5, 2.0, 2.5, 3.0, 3.5],
    "long_factor": [9.0] * 6,
    "partial_rotary_factor": 0.75,
    "rope_theta": 100.0,
}
GEMMA = {
    "head_dim": 32,
    "sliding_window": 12,
    "layer_types": ["sliding_attention", "full_attention"],
    "query_pre_attn_scalar": 20,
    "tie_word_embeddings": False,
}
# transformers caps the scores only in its eager attention.
SOFT_CAPS = {"attn_logit_softcapping": 3.0, "final_logit_softcapping": 4.0, "attn_implementation": "eager"}
GRANITE = {
    "embedding_multiplier": 12.0,
    "attention_multiplier": 0.1,
    "residual_multiplier": 0.22,
    "logits_scaling": 0.5,
    "mlp_bias": True,
}
GEMMA4 = {
    "num_hidden_layers": 4,
    "layer_types": ["sliding_attention", "full_attention"] * 2,
    "num_kv_shared_layers": 2,
    "use_double_wide_mlp": True,
    "head_dim": 16,
    "global_head_dim": 32,
    "sliding_window": 12,
    "hidden_size_per_layer_input": 32,
    "vocab_size_per_layer_input": 520,
    "final_logit_softcapping": 4.0,
    "tie_word_embeddings": False,
}
LARGE_GEMMA4 = GEMMA4 | {
    "num_kv_shared_layers": 0,
    "hidden_size_per_layer_input": 0,
    "attention_k_eq_v": True,
    "num_global_key_value_heads": 1,
}
QWEN35 = {
    "num_hidden_layers": 3,
    "layer_types": ["linear_attention", "full_attention", "linear_attention"],
    "head_dim": 32,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
    "linear_key_head_dim": 32,
    "linear_value_head_dim": 24,
}
LFM2 = {"num_hidden_layers": 3, "full_attn_idxs": [1], "block_multiple_of": 32, "tie_word_embeddings": False}
MOE = {"num_experts": 6, "num_experts_per_tok": 2, "moe_intermediate_size": 32, "norm_topk_prob": True}
FAMILIES = {
    "llama2": ("llama", {"num_key_value_heads": 6, "attention_bias": True, "mlp_bias": True}),
    "llama3": ("llama", {"rope_parameters": LLAMA3, "tie_word_embeddings": True}),
    "smollm3": ("smollm3", {"no_rope_layer_interval": 2}),
    "mistral": ("mistral", {"sliding_window": 12, "head_dim": 32}),
    "qwen2": ("qwen2", {"use_sliding_window": True, "sliding_window": 12, "max_window_layers": 1}),
    "qwen3": ("qwen3", {"head_dim": 32, "rope_parameters": YARN}),
    "gemma3": ("gemma3_text", GEMMA),
    "gemma": ("gemma", {"head_dim": 32, "attention_bias": True}),
    "gemma2": ("gemma2", GEMMA | SOFT_CAPS),
    "gemma4": ("gemma4_text", GEMMA4),
    "gemma4_large": ("gemma4_text", LARGE_GEMMA4),
    "qwen3_5": ("qwen3_5_text", QWEN35),
    "qwen3_5_no_attention": ("qwen3_5_text", QWEN35 | {"layer_types": ["linear_attention"] * 3, "use_cache": False}),
    "lfm2": ("lfm2", LFM2),
    "lfm2_biases": ("lfm2", LFM2 | {"conv_bias": True, "conv_L_cache": 4, "block_auto_adjust_ff_dim": False}),
    "qwen3_moe": ("qwen3_moe", MOE),
    "qwen3_moe_mixed": ("qwen3_moe", MOE | {"norm_topk_prob": False, "mlp_only_layers": [0]}),
    "granite": ("granite", GRANITE),
    "glm": ("glm", {"head_dim": 32}),
    "glm4": ("glm4", {"head_dim": 32, "attention_bias": False, "partial_rotary_factor": 1.0}),
    "gpt2": ("gpt2", {}),
    "codegen": ("codegen", {"num_attention_heads": 4, "rotary_dim": 10, "n_inner": 128}),
    "phi3": ("phi3", {"sliding_window": 12}),
    "phi4": ("phi3", {"rope_parameters": LONGROPE, "original_max_position_embeddings": 64}),
}
IN_FLOATS = ["--on", "float", "--max_seq_len", 64]


def edit_config(folder, drop=(), **changes):
    config = json.loads((folder / "config.json").read_text()) | changes
    (folder / "config.json").write_text(json.dumps({key: value for key, value in config.items() if key not in drop}))


@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.slow
def test_a_family_gives_the_tokens_of_transformers_in_floats_and_quantized(tmp_path, name):
    family, settings = FAMILIES[name]
    saved = Saved.of(tmp_path / "model", random_model(family, **settings))
    assert agreement(saved.model, answer("-a", saved.folder, *IN_FLOATS)) == 1
    assert agreement(saved.model, answer("-a", saved.build(tmp_path / "bundle")["bundle"])) > 0.8


@pytest.mark.parametrize("name", FAMILIES)
def test_a_family_gives_the_logits_of_transformers(tmp_path, name):
    family, settings = FAMILIES[name]
    assert_same_logits(Saved.of(tmp_path, random_model(family, **settings)).model, tmp_path, "--max_seq_len", 64)


def test_codegen2_has_eight_groups_in_its_fused_qkv_layer(tmp_path):
    settings = {"hidden_size": 1024, "num_attention_heads": 8, "num_hidden_layers": 1, "rotary_dim": 64, "n_inner": 32}
    model = Saved.of(tmp_path, random_model("codegen", **settings)).model
    tensors = {name: each.clone() for name, each in load_file(tmp_path / "model.safetensors").items()}
    # transformers' own class always has four groups.
    name = "transformer.h.0.attn.qkv_proj.weight"
    tensors[name] = tensors[name].view(4, 3, 2, 128, 1024).transpose(1, 2).reshape(-1, 1024)
    save_file(tensors, tmp_path / "model.safetensors")
    edit_config(tmp_path, head_dim=128, auto_map={"AutoModelForCausalLM": "modeling_codegen.CodeGenForCausalLM"})
    assert_same_logits(model, tmp_path, "--max_seq_len", 64)


def test_gpt2_as_on_the_hub_has_no_prefix_and_stores_its_masks(tmp_path):
    model = Saved.of(tmp_path, random_model("gpt2", max_position_embeddings=512)).model
    file = tmp_path / "model.safetensors"
    tensors = {name.removeprefix("transformer."): each.clone() for name, each in load_file(file).items()}
    save_file(tensors | {"h.0.attn.bias": torch.ones(1, 1, 8, 8)}, file)
    assert_same_logits(model, tmp_path)
    assert "--max_seq_len 512" in failure(
        "llm", "run", "-a", tmp_path, "--prompt", "a", "--max_seq_len", 600, "--on", "float"
    )


@pytest.mark.slow
def test_learned_positions_are_computed_again_after_an_eviction(tmp_path):
    saved = Saved.of(tmp_path / "model", random_model("gpt2"))
    bundle = saved.build(tmp_path / "bundle", "--emulate", 0, "--no_weight_sharing")["bundle"]
    for flags in (["-a", saved.folder, *IN_FLOATS], ["-a", bundle, "--on", "emulator"]):
        found = answer(*flags, "--raw", length=72)
        text = found["prompt_tokens"] + found["tokens"]
        kept = text[:4] + text[4 + found["evicted_tokens"] :]
        likeliest = saved.model(torch.tensor([kept[:-1]])).logits[0, -6:].argmax(-1)
        assert found["evicted_tokens"] > 0 and (likeliest == torch.tensor(kept[-6:])).sum() >= 5


def test_sharded_bfloat16(tmp_path):
    saved = Saved.of(tmp_path, random_model().bfloat16(), max_shard_size="100KB")
    reloaded = type(saved.model).from_pretrained(tmp_path, dtype=torch.float32)
    assert len(list(tmp_path.glob("*.safetensors"))) > 2
    assert agreement(reloaded, answer("-a", tmp_path, *IN_FLOATS)) == 1


def test_the_keys_of_older_configurations(tmp_path):
    saved = Saved.of(tmp_path / "llama", random_model(rope_parameters=LLAMA3))
    scaling = {key: value for key, value in LLAMA3.items() if key != "rope_theta"}
    edit_config(saved.folder, ["rope_parameters", "head_dim"], rope_theta=500, rope_scaling=scaling)
    assert agreement(saved.model, answer("-a", saved.folder, *IN_FLOATS)) == 1

    saved = Saved.of(tmp_path / "gemma", random_model("gemma3_text", **GEMMA))
    edit_config(saved.folder, ["rope_parameters", "layer_types"], sliding_window_pattern=2, rope_scaling=None)
    assert agreement(saved.model, answer("-a", saved.folder, *IN_FLOATS)) == 1


def test_metas_files(tmp_path):
    rope = LLAMA3 | {"original_max_position_embeddings": 8192, "rope_theta": 5e5}
    saved = Saved.of(tmp_path, random_model(rope_parameters=rope, rms_norm_eps=1e-5))
    names = {
        "model.": "",
        "embed_tokens": "tok_embeddings",
        "lm_head": "output",
        "input_layernorm": "attention_norm",
        "post_attention_layernorm": "ffn_norm",
        "mlp.gate_proj": "feed_forward.w1",
        "mlp.down_proj": "feed_forward.w2",
        "mlp.up_proj": "feed_forward.w3",
    } | {f"self_attn.{letter}_proj": f"attention.w{letter}" for letter in "qkvo"}
    tensors = {}
    for name, tensor in saved.model.state_dict().items():
        for theirs, metas in names.items():
            name = name.replace(theirs, metas)
        turns = "wq" in name or "wk" in name
        tensors[name] = tensor.view(-1, 2, 8, 96).transpose(1, 2).reshape(-1, 96) if turns else tensor
    torch.save(tensors, tmp_path / "consolidated.00.pth")
    params = {"dim": 96, "n_layers": 2, "n_heads": 6, "n_kv_heads": 2, "rope_theta": 5e5, "use_scaled_rope": True}
    (tmp_path / "params.json").write_text(json.dumps(params))
    files = ["--checkpoint", tmp_path / "consolidated.00.pth", "--params", tmp_path / "params.json"]
    found = answer(*files, "--tokenizer_model", tmp_path / "tokenizer.json", "--model_size", "1B", *IN_FLOATS)
    assert agreement(saved.model, found) == 1


@pytest.mark.parametrize(
    ("family", "settings", "changes"),
    [
        ("mistral", {"sliding_window": 4, "head_dim": 16}, {"layer_types": ["full_attention", "sliding_attention"]}),
        ("ministral", {"sliding_window": 4, "head_dim": 16}, {}),
        ("llama", {"rope_parameters": YARN}, {"rope_scaling": {"type": "linear", "factor": 2.0}}),
        ("gemma3_text", GEMMA, {"rope_parameters": None, "rope_scaling": {"rope_type": "linear", "factor": 8.0}}),
    ],
)
def test_an_edited_configuration_means_what_it_does_to_transformers(tmp_path, family, settings, changes):
    Saved.of(tmp_path, random_model(family, **settings))
    edit_config(tmp_path, **changes)
    assert_same_logits(transformers.AutoModelForCausalLM.from_pretrained(tmp_path), tmp_path)


def test_a_bias_that_the_configuration_denies_is_refused(tmp_path):
    Saved.of(tmp_path, random_model(attention_bias=True))
    edit_config(tmp_path, attention_bias=False)
    assert "attention_bias" in failure("llm", "run", "-a", tmp_path, "--prompt", "a", *IN_FLOATS)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"model_type": "falcon"}, "falcon"),
        ({"hidden_act": "relu"}, "relu"),
        ({"is_causal": False}, "is_causal"),
        ({"final_logit_softcapping": 30}, "final_logit_softcapping"),
        ({"quantization_config": {"bits": 4}}, "quantized already"),
        ({"rope_parameters": {"rope_type": "new", "rope_theta": 1e4}}, "rope_type new"),
        ({"rope_parameters": {"rope_type": "dynamic"}, "max_position_embeddings": 32}, "--max_seq_len 32"),
        ({"intermediate_size": 64}, "mlp.gate_proj.weight has shape [128, 96]"),
        ({"num_hidden_layers": 1}, "has a tensor layers.1."),
        ({"hidden_size": "wide"}, "configuration"),
        ({"num_hidden_layers": 2.5}, "num_hidden_layers: needs a whole number"),
        ({"vocab_size": 5e116}, "vocab_size: needs a whole number"),
        ({"num_hidden_layers": 10**6}, "at most 1000"),
    ],
)
def test_what_would_change_the_maths_is_refused(tmp_path, changes, words):
    Saved.of(tmp_path, random_model())
    edit_config(tmp_path, **changes)
    assert words in failure("llm", "run", "-a", tmp_path, "--prompt", "a", *IN_FLOATS)


def test_missing_and_cut_weights_are_named(tmp_path):
    Saved.of(tmp_path, random_model())
    file, words = tmp_path / "model.safetensors", ["llm", "run", "-a", tmp_path, "--prompt", "a", *IN_FLOATS]
    save_file({name: each.clone() for name, each in load_file(file).items() if "lm_head" not in name}, file)
    assert "lacks the tensor lm_head.weight" in failure(*words)
    file.write_bytes(file.read_bytes()[:-100])
    assert "model.safetensors: is cut short" in failure(*words)
