"""Blocks that are not Llama's: recurrent mixers, experts, shared KV layers and per-layer embeddings."""

import json
from pathlib import Path

import pytest
import torch
import transformers
from decoders import BUILD_FLAGS, SIZES, TEXT, Saved, answer, assert_same_logits, random_model, save_tokenizer
from harness import failure, hexcast, sqnr
from safetensors.torch import load_file, save_file
from test_llm_models import FAMILIES, GEMMA4, IN_FLOATS, MOE, QWEN35, edit_config

LONG_PROMPT = TEXT.read_text()[:66]


def save(name, folder):
    torch.manual_seed(0)
    family, settings = FAMILIES[name]
    return Saved.of(folder, random_model(family, **settings))


@pytest.fixture(scope="module", params=["gemma4", "qwen3_5", "lfm2", "qwen3_moe"])
def family(request, tmp_path_factory):
    saved = save(request.param, tmp_path_factory.mktemp("model"))
    return saved, saved.build(tmp_path_factory.mktemp("bundle"), "--no_weight_sharing")


def run(folder, *flags, prompt=LONG_PROMPT, length=36):
    """Returns all tokens that were fed, the prompt's length, and the logits from its last token on."""
    found = answer(*flags, "--raw", "--save_logits", folder / "logits.pt", prompt=prompt, length=length)
    return found["prompt_tokens"] + found["tokens"][:-1], len(found["prompt_tokens"]), torch.load(folder / "logits.pt")


def sqnr_of_rows(wanted, logits):
    """The median, as rounding may give a token another expert."""
    return torch.tensor([sqnr([[a]], [[b]]) for a, b in zip(wanted[-len(logits) :], logits, strict=True)]).median()


def test_prefill_and_decoding_agree_on_the_emulator_and_in_stock_executorch(family, stock, tmp_path):
    saved, built = family
    assert not built["check"]["npu_faults"]
    tokens, prompt_length, logits = run(tmp_path, "-a", built["bundle"], "--on", "emulator")
    assert prompt_length > 16 and prompt_length % 8 > 1
    assert sqnr_of_rows(saved.model(torch.tensor([tokens])).logits[0], logits) > 20

    assert sqnr_of_rows(stock.ask("run_decoder", built["pte"], tokens, prompt_length), logits) > 100
    prefilled, decoded = (stock.ask("run_decoder", built["pte"], tokens, length) for length in (len(tokens), 0))
    assert sqnr_of_rows(prefilled, decoded) > 38


@pytest.mark.parametrize("name", ["qwen3_5", "lfm2", "gemma4"])
def test_speculation_and_a_second_turn_give_the_logits_of_transformers(tmp_path, name):
    saved = save(name, tmp_path / "model")
    flags = ["-a", saved.folder, "--on", "float", "--max_seq_len", 200, "--prefill_ar_len", 11]
    tokens, _, logits = run(tmp_path, *flags, "--speculate", prompt="the the the " * 9, length=120)
    assert sqnr([[saved.model(torch.tensor([tokens])).logits[0, -len(logits) :]]], [[logits]]) > 80

    # A random answer does not come back as the same tokens, so the second prompt rewinds into it.
    flags += ["--temperature", 0, "--ignore_eos", "--seq_len", 50, "--save_logits", tmp_path / "chat.pt"]
    last = hexcast("llm", "run", *flags, "--prompt", "which model?", "16 chips")["answers"][1]
    wanted = saved.model(torch.tensor([last["prompt_tokens"] + last["tokens"][:-1]])).logits[0, -len(last["tokens"]) :]
    assert sqnr([[wanted]], [[torch.load(tmp_path / "chat.pt")[-len(wanted) :]]]) > 80


@pytest.mark.slow
def test_a_delta_net_stays_right_in_fp16_on_one_token_repeated(tmp_path):
    """Equal keys are the worst case for the triangular system of a chunk."""
    saved = save("qwen3_5", tmp_path / "model")
    flags = ["-m", "SM8650", "--max_seq_len", 400, "--prefill_ar_len", 64, "--calibration", TEXT]
    hexcast("llm", "build", "-a", saved.folder, "-o", tmp_path / "bundle", *flags, "--no_weight_sharing")
    tokens, _, logits = run(tmp_path, "-a", tmp_path / "bundle", "--on", "emulator", prompt=" the" * 200, length=390)
    assert sqnr_of_rows(saved.model(torch.tensor([tokens])).logits[0], logits[-20:]) > 18


@pytest.mark.parametrize("name", ["qwen3_5", "lfm2", "gemma4", "qwen3_moe"])
@pytest.mark.slow
def test_four_bits_on_text_that_the_model_writes_itself(tmp_path, name):
    words = ["-a", save(name, tmp_path / "model").folder, "-o", tmp_path / "bundle", *BUILD_FLAGS]
    built = hexcast("llm", "build", *words, "--ptq", "16a4w_block", "--num_sharding", 2, "--shorter_contexts", 32)
    assert built["check"]["ran_on"] == "emulator" and not built["check"]["npu_faults"]


def test_gemma_4_is_cut_into_shards_after_blocks_whose_scale_is_1(tmp_path):
    model = random_model("gemma4_text", **GEMMA4)
    for block in model.model.layers:
        block.layer_scalar.fill_(1)
    built = Saved.of(tmp_path / "model", model).build(tmp_path / "bundle", "--emulate", 0, "--num_sharding", 2)
    assert built["shards"] == 2


def test_gemma_4_keeps_one_copy_of_its_tables_off_the_npu(tmp_path):
    rows = 30_000
    saved = Saved.of(tmp_path / "model", random_model("gemma4_text", **GEMMA4 | {"vocab_size_per_layer_input": rows}))
    built = saved.build(tmp_path / "bundle", "--emulate", 0)
    table_bytes = rows * GEMMA4["num_hidden_layers"] * GEMMA4["hidden_size_per_layer_input"]
    assert table_bytes < built["pte_bytes"] < 1.7 * table_bytes
    assert built["estimates"]["kv_forward"]["read_bytes"] < table_bytes / 2


def test_experts_may_be_stored_stacked(tmp_path):
    model = Saved.of(tmp_path, random_model("qwen3_moe", **MOE)).model
    save_file({name: each.clone() for name, each in model.state_dict().items()}, tmp_path / "model.safetensors")
    assert "model.layers.0.mlp.experts.gate_up_proj" in model.state_dict()
    assert_same_logits(model, tmp_path)


@pytest.mark.parametrize(
    ("family_name", "settings", "foreign"),
    [
        ("gemma4", GEMMA4, ["model.audio_tower.weight", "model.language_model.layers.3.self_attn.k_proj.weight"]),
        ("qwen3_5", QWEN35, ["model.visual.pos_embed.weight", "mtp.fc.weight"]),
    ],
)
def test_a_multimodal_checkpoint_gives_its_text_model(tmp_path, family_name, settings, foreign):
    model = Saved.of(tmp_path, random_model(f"{family_name}_text", **settings)).model
    text = json.loads((tmp_path / "config.json").read_text())
    if text.pop("per_layer_config", None):
        text |= {"global_head_dim": settings["global_head_dim"], "use_bidirectional_attention": "vision"}
    (tmp_path / "config.json").write_text(json.dumps({"model_type": family_name, "text_config": text}))
    file = tmp_path / "model.safetensors"
    tensors = {name.replace("model.", "model.language_model.", 1): x.clone() for name, x in load_file(file).items()}
    save_file(tensors | {name: torch.ones(3) for name in foreign}, file)
    assert_same_logits(model, tmp_path)


def test_the_tokenizer_of_qwen_3_5_keeps_marks_with_their_letters(tmp_path):
    save("qwen3_5", tmp_path)
    save_tokenizer(tmp_path, tokenizer_class="Qwen3_5Tokenizer")
    prompt = "the\u0332mo\u0332del नमस्ते 16's"
    found = answer("-a", tmp_path, *IN_FLOATS, "--raw", prompt=prompt)
    assert found["prompt_tokens"] == transformers.AutoTokenizer.from_pretrained(tmp_path)(prompt)["input_ids"]


@pytest.mark.parametrize(
    ("name", "changes", "words"),
    [
        ("gemma4", {"enable_moe_block": True}, "enable_moe_block"),
        ("gemma4", {"use_bidirectional_attention": "all"}, "use_bidirectional_attention"),
        ("gemma4", {"per_layer_config": {"1": {"sliding_window": 4}}}, "sliding_window in its per_layer_config"),
        ("gemma4", {"num_kv_shared_layers": 3}, "num_kv_shared_layers"),
        ("gemma4", {"vocab_size_per_layer_input": SIZES["vocab_size"] - 1}, "vocab_size_per_layer_input"),
        ("qwen3_5", {"linear_num_value_heads": 3}, "linear_num_value_heads"),
        ("qwen3_5", {"layer_types": ["sliding_attention"] * 3}, "sliding_attention in its layer_types"),
        ("lfm2", {"conv_L_cache": 1}, "conv_L_cache"),
        ("qwen3_moe", {"num_experts_per_tok": 7}, "num_experts_per_tok"),
        ("qwen3_moe", {"num_local_experts": 7}, "mlp.gate.weight has shape [6, 96]"),
    ],
)
def test_a_setting_that_is_not_implemented_is_refused_by_name(tmp_path, name, changes, words):
    save(name, tmp_path)
    edit_config(tmp_path, **changes)
    assert words in failure("llm", "run", "-a", tmp_path, "--prompt", "a", *IN_FLOATS)


def test_a_chip_without_fp16_is_refused_for_a_recurrent_state(tmp_path):
    words = ["-a", save("lfm2", tmp_path / "model").folder, "-o", tmp_path / "bundle", "-m", "SM7675"]
    assert "SM7675 has no fp16" in failure("llm", "build", *words, "--max_seq_len", 64)
    assert not Path(tmp_path / "bundle" / "bundle.json").exists()
