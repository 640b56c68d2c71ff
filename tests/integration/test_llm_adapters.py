"""LoRA adapters as PEFT writes them, against PEFT's own logits."""

import json

import peft
import pytest
import torch
import transformers
from decoders import Saved, answer, assert_same_logits, first_step, random_model, save_tokenizer
from harness import failure, hexcast
from safetensors.torch import save_file

TIED = {"tie_word_embeddings": True}
BIASED = {"attention_bias": True}
# The model's settings, and the adapter's.
ADAPTERS = {
    "fused layers": ({"family": "phi3"}, {"target_modules": "all-linear"}),
    "conv1d": ({"family": "gpt2", "max_position_embeddings": 512}, {"target_modules": ["c_attn", "c_proj", "wte"]}),
    "rslora": ({}, {"use_rslora": True, "fan_in_fan_out": True, "layers_to_transform": 1}),
    "dora": (BIASED, {"use_dora": True}),
    "patterns": ({}, {"rank_pattern": {"q_proj": 2}, "alpha_pattern": {r"^model.layers.1.*_proj": 3, "down_proj": 20}}),
    "biases": (BIASED, {"target_modules": ["q_proj", "o_proj"], "bias": "all", "lora_bias": True}),
    "whole modules": (TIED, {"modules_to_save": ["embed_tokens", "norm"]}),
    "whole tied modules": (TIED, {"modules_to_save": ["embed_tokens"], "ensure_weight_tying": True}),
    "embedding": ({"family": "gemma3_text", "head_dim": 16} | TIED, {"target_modules": ["embed_tokens"]}),
    "tied embedding": (TIED, {"target_modules": ["embed_tokens"], "ensure_weight_tying": True}),
    "head": (TIED, {"target_modules": ["lm_head"]}),
    "tokens": ({}, {"trainable_token_indices": {"embed_tokens": [0, 1], "lm_head": [5]}}),
    "tied tokens": (TIED, {"trainable_token_indices": [1, 0]}),
}


def save_adapter(model, folder, saving=None, **settings):
    """Returns the model with the adapter, whose random values stand for training."""
    usual = {"r": 4, "lora_alpha": 6, "target_modules": ["q_proj", "down_proj"]}
    adapted = peft.get_peft_model(model, peft.LoraConfig(**usual | settings)).eval()
    for parameter in adapted.parameters():
        if parameter.requires_grad:
            parameter.data += 0.1 * torch.randn_like(parameter)
    adapted.save_pretrained(folder, **saving or {})
    return adapted


@pytest.fixture
def base(tmp_path):
    return Saved.of(tmp_path / "base", random_model())


@pytest.mark.parametrize("name", ADAPTERS)
@pytest.mark.slow
def test_an_adapter_gives_the_logits_of_peft(tmp_path, name):
    base = Saved.of(tmp_path / "base", random_model(**ADAPTERS[name][0]))
    if name == "tied tokens":
        # Some checkpoints store a tied head too.
        tensors = {key: tensor.clone() for key, tensor in base.model.state_dict().items()}
        save_file(tensors, base.folder / "model.safetensors")
    save_adapter(base.model, tmp_path / "lora", **ADAPTERS[name][1])
    loaded = peft.PeftModel.from_pretrained(
        transformers.AutoModelForCausalLM.from_pretrained(base.folder), tmp_path / "lora"
    )
    assert_same_logits(loaded, base.folder, "--lora", tmp_path / "lora")


@pytest.mark.slow
def test_an_adapter_brings_its_tokens_its_template_and_its_stop_tokens(base, tmp_path):
    lora = tmp_path / "lora"
    tokenizer = transformers.AutoTokenizer.from_pretrained(base.folder)
    tokenizer.add_special_tokens({"extra_special_tokens": ["<ask>"]})
    tokenizer.chat_template = "<ask>{{ messages[-1].content }}<ask>"
    tokenizer.save_pretrained(lora)
    base.model.resize_token_embeddings(len(tokenizer))
    adapted = save_adapter(base.model, lora, {"save_embedding_layers": True, "safe_serialization": False})
    ids, logits = first_step(base.folder, "--lora", lora, prompt="the")
    assert ids == tokenizer("<ask>the<ask>").input_ids and ids[0] == len(tokenizer) - 1
    assert_same_logits(adapted, base.folder, "--lora", lora)

    (lora / "generation_config.json").write_text(json.dumps({"eos_token_id": int(logits.argmax())}))
    bundle = base.build(tmp_path / "bundle", "--lora", lora)["bundle"]
    assert answer("-a", bundle, prompt="the")["prompt_tokens"] == ids
    assert int(logits.argmax()) in json.loads((tmp_path / "bundle/generation_config.json").read_text())["eos_token_id"]
    for flags in ([], ["--float", base.folder]):
        report = hexcast("llm", "eval", "-a", bundle, "--no_emulate", "--prompt", "the", *flags)
        assert report["sqnr_db"]["float_vs_quantized"] > 25 and not report.get("warnings")


def test_an_adapter_may_bring_only_a_template(base, tmp_path):
    save_adapter(base.model, tmp_path / "lora")
    (tmp_path / "lora/chat_template.jinja").write_text("<|im_end|>")
    assert first_step(base.folder, "--lora", tmp_path / "lora")[0] == [1]


def test_an_adapters_settings_amend_the_models(base, tmp_path):
    save_adapter(base.model, tmp_path / "lora")
    settings = {"bos_token": "<|im_start|>", "chat_template": "{{ eos_token }}{{ bos_token }}"}
    (tmp_path / "lora/tokenizer_config.json").write_text(json.dumps(settings))
    assert first_step(base.folder, "--lora", tmp_path / "lora")[0] == [1, 0]


def test_what_is_no_plain_change_of_the_weights_is_refused(base, tmp_path):
    lora = tmp_path / "lora"
    save_adapter(base.model, lora)
    settings = json.loads((lora / "adapter_config.json").read_text())
    changes = [{"init_lora_weights": each} for each in ("pissa_niter_4", "olora", "corda", "loftq", "lora_ga")]
    changes += [
        {"layer_replication": [[0, 2], [1, 2]]},
        {"alora_invocation_tokens": [1]},
        {"use_next_years_lora": True},
    ]
    changes += [
        {"peft_type": "IA3"},
        {"use_dora": True},
        {"rank_pattern": {"q_proj": 2}},
        {"target_modules": ["q_proj"]},
    ]
    words = ["llm", "run", "--on", "float", "--prompt", "a", "-a", base.folder]
    for change in changes:
        (lora / "adapter_config.json").write_text(json.dumps(settings | change))
        assert next(iter(change)) in failure(*words, "--lora", lora)
    (lora / "adapter_config.json").rename(base.folder / "adapter_config.json")
    assert "both a model and an adapter" in failure(*words)


def test_a_bundle_does_not_replace_the_adapters_files(base, tmp_path):
    lora = tmp_path / "lora"
    save_adapter(base.model, lora)
    save_tokenizer(lora, template="its own")
    before = {path: path.read_bytes() for path in lora.iterdir()}
    assert "-o" in failure("llm", "build", "-a", base.folder, "--lora", lora, "-o", lora, "-m", "SM8650")
    assert {path: path.read_bytes() for path in lora.iterdir()} == before
