"""Several contexts, eviction and speculative decoding, judged by transformers and by plain decoding."""

import json
from pathlib import Path

import pytest
import torch
from decoders import TEXT, Saved, answer, random_model, save_tokenizer
from executorch.exir._serialize._program import deserialize_pte_binary
from harness import failure, hexcast, sqnr

CONTEXT = 64


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """With one block, a token's keys and values depend only on the token and its position."""
    torch.manual_seed(0)
    return Saved.of(tmp_path_factory.mktemp("model"), random_model(num_hidden_layers=1))


@pytest.fixture(scope="module")
def built(saved, tmp_path_factory):
    return saved.build(tmp_path_factory.mktemp("bundle"), "--shorter_contexts", "16,32", "--no_weight_sharing")


@pytest.fixture(scope="module")
def single(saved, tmp_path_factory):
    return saved.build(tmp_path_factory.mktemp("single"), "--emulate", 0)


def with_logits(folder, *flags, length):
    found = answer(*flags, "--raw", "--save_logits", folder / "logits.pt", length=length)
    return found, torch.load(folder / "logits.pt")


def test_each_context_has_its_methods_and_is_checked(saved, built, tmp_path):
    plans = deserialize_pte_binary(Path(built["pte"]).read_bytes()).program.execution_plan
    masks = {plan.name: plan.values[plan.inputs[1]].val.sizes[2:] for plan in plans if plan.inputs}
    assert masks == {
        f"{stem}_forward{suffix}": [width, context]
        for stem, width in (("kv", 1), ("prefill", 8))
        for suffix, context in (("", 64), ("_32", 32), ("_16", 16))
    }
    assert built["contexts"] == [16, 32, 64] and built["check"]["ran_on"] == "emulator"
    assert json.loads(Path(built["bundle"], "bundle.json").read_text())["format_version"] == 6
    words = ["llm", "build", "-a", saved.folder, "-m", "SM8650", "-o", tmp_path, "--shorter_contexts"]
    for lengths in ("512", "32", "128,0"):
        assert "at least 33 and below the 512 of --max_seq_len" in failure(*words, lengths, status=2)


@pytest.mark.parametrize("place", ["host", "emulator"])
def test_logits_agree_across_a_change_of_context(built, single, place, tmp_path):
    several, logits = with_logits(tmp_path, "-a", built["bundle"], "--on", place, length=40)
    one, wanted = with_logits(tmp_path, "-a", single["bundle"], "--on", place, length=40)
    assert len(several["prompt_tokens"]) < 8 and several["tokens"] == one["tokens"]
    assert min(sqnr([[a]], [[b]]) for a, b in zip(wanted, logits, strict=True)) > 50


def logits_after_eviction(saved, found, gap):
    """The logits of the last tokens, if `gap` positions after the attention sink stay unused."""
    tokens = found["prompt_tokens"] + found["tokens"][:-1]
    kept = torch.tensor([tokens[:4] + tokens[4 + found["evicted_tokens"] :]])
    positions = torch.arange(kept.shape[1])
    positions[4:] += gap
    return saved.model(kept, attention_mask=torch.ones_like(kept), position_ids=positions[None]).logits[0, -5:]


@pytest.mark.parametrize(("place", "floor"), [("float", 80), ("host", 25), ("emulator", 25)])
def test_after_eviction_the_model_sees_its_first_and_its_latest_tokens(saved, built, place, floor, tmp_path):
    found, logits = with_logits(tmp_path, "-a", built["bundle"], "--on", place, length=CONTEXT + 22)
    assert found["evicted_tokens"] == 2 * ((CONTEXT - 4) // 4)
    assert sqnr([[logits_after_eviction(saved, found, found["evicted_tokens"])]], [[logits[-5:]]]) > floor


@pytest.mark.parametrize(("place", "floor"), [("float", 80), ("host", 25)])
def test_the_gap_closes_when_the_positions_run_out(saved, built, place, floor, tmp_path):
    found, logits = with_logits(tmp_path, "-a", built["bundle"], "--on", place, length=2 * CONTEXT + 8)
    assert sqnr([[logits_after_eviction(saved, found, 0)]], [[logits[-5:]]]) > floor


def test_no_position_exceeds_those_of_training(tmp_path):
    saved = Saved.of(tmp_path / "model", random_model(num_hidden_layers=1, max_position_embeddings=CONTEXT))
    flags = ["-a", saved.folder, "--on", "float", "--max_seq_len", CONTEXT]
    found, logits = with_logits(tmp_path, *flags, length=CONTEXT + 22)
    assert sqnr([[logits_after_eviction(saved, found, 0)]], [[logits[-5:]]]) > 80


@pytest.mark.parametrize(("context", "is_level_2"), [(CONTEXT, True), (4096, False)])
@pytest.mark.slow
def test_blockwise_weights_compile_at_level_2_unless_the_kv_cache_is_large(tmp_path, context, is_level_2):
    model = random_model(num_hidden_layers=1, num_key_value_heads=2, head_dim=128, max_position_embeddings=4096)
    words = ["-a", Saved.of(tmp_path / "model", model).folder, "-m", "SM8650", "-o", tmp_path / "bundle"]
    words += ["--ptq", "16a4w_block", "--max_seq_len", context, "--model_mode", "kv", "--calibration", TEXT]
    pte = hexcast("llm", "build", *words, "--calibration_tokens", context, "--emulate", 0, status=None)["pte"]
    assert (b"optimization level 2" in Path(pte).read_bytes()) == is_level_2


def test_a_chat_goes_on_beyond_its_context(built):
    prompts = [f"which model has {number} chips?" for number in range(6)]
    result = hexcast("llm", "run", "-a", built["bundle"], "--seed", 1, "--ignore_eos", "--prompt", *prompts)
    assert all(each["tokens"] for each in result["answers"]) and "forgets" in result["warnings"][0]
    last = result["answers"][-1]
    assert len(last["prompt_tokens"]) > 3 * CONTEXT and last["evicted_tokens"] > 2 * CONTEXT


@pytest.mark.parametrize(
    ("place", "length", "sampling"),
    [("host", 150, [0]), ("host", 150, [0.7, "--seed", 4]), ("float", 150, [0]), ("emulator", 36, [0])],
)
def test_speculation_changes_no_token(built, single, place, length, sampling):
    words = ["llm", "run", "-a", built["bundle"], "--on", place, "--raw", "--prompt", "the model the model the"]
    words += ["--ignore_eos", "--seq_len", length, "--temperature", *sampling]
    plain = hexcast(*words, "--speculate=false")["answers"][0]
    assert plain["steps"] == len(plain["tokens"])
    assert hexcast(*words, "--speculate")["answers"][0]["tokens"] == plain["tokens"]
    if place != "emulator":
        drafted = hexcast(*words, "--draft", single["bundle"])["answers"][0]
        assert drafted["tokens"] == plain["tokens"] and drafted["draft_steps"] > 0
        assert sampling != [0] or drafted["steps"] < plain["steps"] / 2


@pytest.mark.parametrize("place", ["host", "emulator"])
@pytest.mark.slow
def test_a_wide_step_gives_the_very_logits_of_narrow_ones(tmp_path, place):
    """The text goes through a change of context and an eviction."""
    flags = ["--shorter_contexts", 24, "--emulate", 0]
    bundle = Saved.of(tmp_path / "model", random_model(head_dim=64)).build(tmp_path / "bundle", *flags)["bundle"]
    words, length = ["-a", bundle, "--on", place], 100 if place == "host" else CONTEXT + 6
    drafting = ["--draft", bundle] if place == "host" else ["--speculate"]
    assert torch.equal(*(with_logits(tmp_path, *words, *more, length=length)[1] for more in ([], drafting)))


@pytest.mark.slow
def test_a_large_kv_cache_is_not_spilled_and_gives_the_same_logits(tmp_path):
    sizes = {"num_hidden_layers": 1, "head_dim": 64, "num_attention_heads": 8, "num_key_value_heads": 4}
    model = Saved.of(tmp_path / "model", random_model(**sizes, max_position_embeddings=4096))
    flags = ["-m", "SM7675", "--max_seq_len", 4096, "--shorter_contexts", 16, "--prefill_ar_len", 4]
    flags += ["--calibration", TEXT, "--calibration_tokens", 1024, "--no_weight_sharing", "--emulate", 0]
    built = hexcast("llm", "build", "-a", model.folder, "-o", tmp_path / "bundle", *flags)
    assert all(estimate["written_bytes"] < 100_000 for estimate in built["estimates"].values())
    # Speculation moves to the long context, whose attention is computed by head, three tokens earlier.
    words = ["-a", built["bundle"], "--on", "emulator"]
    found, logits = with_logits(tmp_path, *words, length=16)
    assert torch.equal(logits, with_logits(tmp_path, *words, "--speculate", length=16)[1])
    tokens = torch.tensor([found["prompt_tokens"] + found["tokens"][:-1]])
    assert sqnr([[model.model(tokens).logits[0, -len(logits) :]]], [[logits]]) > 25


def test_a_draft_must_suit_the_model(saved, built, tmp_path):
    words = ["llm", "run", "--prompt", "a", "-a"]
    assert "is not a bundle" in failure(*words, built["bundle"], "--draft", saved.folder)
    other = Saved.of(tmp_path / "other", random_model(num_hidden_layers=1))
    save_tokenizer(other.folder)
    file = other.folder / "tokenizer.json"
    content = json.loads(file.read_text())
    vocabulary = content["model"]["vocab"]
    vocabulary["a"], vocabulary["b"] = vocabulary["b"], vocabulary["a"]
    file.write_text(json.dumps(content))
    flags = ["-m", "SM8650", "--max_seq_len", 64, "--calibration", TEXT, "--calibration_tokens", 256, "--emulate", 0]
    hexcast("llm", "build", "-a", other.folder, "-o", tmp_path / "kv", "--model_mode", "kv", *flags)
    assert "another tokenizer" in failure(*words, built["bundle"], "--draft", tmp_path / "kv")
    assert "--model_mode hybrid" in failure(*words, tmp_path / "kv", "--speculate")


@pytest.mark.slow
def test_gemma_3_has_a_second_mask_even_if_its_window_holds_the_context(stock, tmp_path):
    settings = {"sliding_window": CONTEXT, "head_dim": 16, "layer_types": ["sliding_attention", "full_attention"]}
    gemma = Saved.of(tmp_path / "gemma", random_model("gemma3_text", **settings))
    pte = gemma.build(tmp_path / "bundle", "--no_weight_sharing")["pte"]
    assert stock.ask("constants", pte, ["get_sliding_window"]) == [CONTEXT]
    tokens = list(range(5, 17))
    logits = stock.ask("run_decoder", pte, tokens, 10)
    assert sqnr([[gemma.model(torch.tensor([tokens])).logits[0]]], [[logits]]) > 25
