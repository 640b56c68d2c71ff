"""A language model takes recipes and a target, as any other model does."""

from pathlib import Path

import pytest
import torch
import torch.ao.quantization.fx._decomposed  # registers the quantize operators
from decoders import BUILD_FLAGS, TEXT, Saved, random_model
from harness import failure, hexcast


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    torch.manual_seed(0)
    return Saved.of(tmp_path_factory.mktemp("model"), random_model())


def build_words(saved, out):
    return ["llm", "build", "-a", saved.folder, "-o", out, "--calibration", TEXT, *BUILD_FLAGS]


def write_recipe(folder, text):
    (folder / "recipe.toml").write_text(f"version = 1\n{text}")
    return folder / "recipe.toml"


@pytest.mark.slow
def test_auto_mixes_4_and_8_bits_and_its_recipe_gives_the_same_model(saved, tmp_path):
    found = saved.build(tmp_path, "--target_sqnr", 18)
    assert found["scheme"] == "auto" and found["held_out_sqnr_db"]["quantized"] > 18
    assert found["layers_by_bits"]["4"] >= 2 and found["layers_by_bits"]["8"] > 2
    report = hexcast("llm", "eval", "-a", tmp_path, "--no_emulate", "--prompt", "which chips have no model then?")
    assert report["sqnr_db"]["float_vs_quantized"] > 17
    before = [Path(found[name]).read_bytes() for name in ("pte", "quantized")]
    again = saved.build(tmp_path, "--recipe", found["recipe"], "--emulate", 0)
    assert [Path(again[name]).read_bytes() for name in ("pte", "quantized")] == before
    assert Path(found["recipe"]).exists()


@pytest.mark.slow
def test_a_target_for_perplexity_holds_on_the_text_and_its_recipe_gives_the_same_model(saved, tmp_path):
    found = saved.build(tmp_path, "--target_perplexity_rise", 1.5)
    assert found["held_out_perplexity_rise"]["quantized"] < 1.5 and found["calibration_tokens"] == 1536
    assert found["layers_by_bits"]["4"] >= 2 and found["layers_by_bits"]["8"] > 2
    report = hexcast("llm", "eval", "-a", tmp_path, "--eval_methods", "perplexity", "--text", TEXT)
    assert report["perplexity_rise"]["quantized"] < 1.5
    before = Path(found["pte"]).read_bytes()
    assert Path(saved.build(tmp_path, "--recipe", found["recipe"], "--emulate", 0)["pte"]).read_bytes() == before


def test_a_size_gets_the_most_8_bit_layers_that_fit(saved, tmp_path):
    words = [*build_words(saved, tmp_path), "--emulate", 0, "--target_size"]
    smallest = hexcast(*words, 0.1, status=3)
    assert "where 0.1 MB are allowed" in smallest["check"]["problems"][0] and smallest["layers_by_bits"]["8"] == 1
    limit = smallest["pte_bytes"] + 15_000
    mixed = hexcast(*words, limit / 1e6)
    assert mixed["pte_bytes"] <= limit and 1 < mixed["layers_by_bits"]["8"] < 15
    assert mixed["held_out_sqnr_db"]["quantized"] > smallest["held_out_sqnr_db"]["quantized"]


def test_a_4_bit_model_spends_its_8_bit_layers_where_they_matter(tmp_path):
    torch.manual_seed(0)
    model = random_model(num_hidden_layers=3)
    # The errors of these two blocks hardly reach the logits, however large they are within their blocks.
    for block in (model.model.layers[0], model.model.layers[2]):
        block.self_attn.o_proj.weight *= 1e-3
        block.mlp.down_proj.weight *= 1e-3
    built = Saved.of(tmp_path / "model", model).build(tmp_path / "out", "--ptq", "16a4w_block", "--emulate", 0)
    nodes = torch.export.load(built["quantized"]).graph.nodes
    weights = [node for node in nodes if "dequantize_per_channel" in str(node.target) and "bias" not in node.name]
    wide = [node.name for node in weights if node.args[5] == 127 and "embed" not in node.name]
    in_blocks = [name for name in wide if name.startswith("layers_")]
    elsewhere = [name for name in in_blocks if not name.startswith("layers_1_")]
    assert len(in_blocks) - len(elsewhere) >= 4
    assert all("k_proj" in name or "v_proj" in name for name in elsewhere), "only small layers take the bytes left over"
    assert len(wide) > len(in_blocks), "the LM head's common tokens keep 8 bits"


def test_a_target_beyond_8_bit_weights_is_missed(saved, tmp_path):
    result = hexcast(*build_words(saved, tmp_path), "--target_sqnr", 70, "--emulate", 0, status=3)
    assert list(result["layers_by_bits"]) == ["8"] and "has 8-bit weights" in result["check"]["problems"][0]


@pytest.mark.slow
def test_rules_set_a_layers_precision_and_put_nodes_on_the_cpu(saved, tmp_path):
    rules = [
        ("model.layers.0.mlp.up_proj", 'scheme = "16a4w"'),
        ("model.layers.1.mlp.down_proj", 'scheme = "fp16"'),
        ("model.layers.1.post_attention_layernorm", "cpu = true"),
    ]
    recipe = write_recipe(tmp_path, "".join(f'[[rule]]\nmodule = "{module}"\n{effect}\n' for module, effect in rules))
    built = saved.build(tmp_path / "out", "--recipe", recipe)
    assert built["layers_by_bits"] == {"4": 1, "8": 13, "16": 1}
    assert {node["module"] for node in built["on_cpu"]} == {rules[2][0]}
    figures = hexcast("llm", "eval", "-a", built["bundle"], "--prompt", "the model")["sqnr_db"]
    assert figures["quantized_vs_compiled"] > 35 and figures["float_vs_compiled"] > 15


@pytest.mark.parametrize("effect", ['scheme = "fp16"', "cpu = true"])
@pytest.mark.slow
def test_keys_and_values_from_floats_enter_the_kv_cache_as_integers(saved, tmp_path, effect):
    ports = '["block*_scores", "block*_masked", "block*_mixed", "lm_head"]'
    rules = f'[[rule]]\nmodule = "model.layers.0.self_attn"\n{effect}\n'
    assert ports in failure(*build_words(saved, tmp_path / "out"), "--recipe", write_recipe(tmp_path, rules))
    rules += f'[[rule]]\ntensor = {ports}\nscheme = "16a8w"\ncpu = false\n'
    built = saved.build(tmp_path / "out", "--recipe", write_recipe(tmp_path, rules))
    assert {port["dtype"] for port in hexcast("inspect", built["pte"])["outputs"]} == {"uint16"}
    figures = hexcast("llm", "eval", "-a", built["bundle"], "--prompt", "the model")["decode_sqnr_db"]
    assert figures["quantized_vs_compiled"] > 35


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('[[rule]]\nmodule = "model.layers.7"\nscheme = "16a8w"', "module names of Llama"),
        ('[[rule]]\nmodule = "model.layers.1"\nscheme = "fp16"', "block1_scores must stay on the NPU"),
        ('[[rule]]\nmodule = "lm_head"\ncpu = true', "lm_head must stay on the NPU"),
        ('scheme = "8a8w"', "needs the scheme 16a8w"),
        ("blocks = 4", "blocks, which has no effect"),
    ],
)
def test_a_recipe_that_does_not_suit_a_language_model_is_refused(saved, tmp_path, text, words):
    assert words in failure(*build_words(saved, tmp_path / "out"), "--recipe", write_recipe(tmp_path, text))
    assert not (tmp_path / "out").exists()


def test_a_target_needs_auto(saved, tmp_path):
    assert "--ptq auto" in failure(*build_words(saved, tmp_path), "--ptq", "16a8w", "--target_sqnr", 20, status=2)
