"""From a tiny decoder to a bundle, and that on the host engine, on the emulator and in stock ExecuTorch."""

import json
import math
import shutil
import signal
import time
from pathlib import Path

import pytest
import tokenizers
import torch
import transformers
from decoders import (
    BUILD_FLAGS,
    TEMPLATE,
    TEXT,
    VOCABULARY,
    Saved,
    agreement,
    answer,
    byte_tokenizer,
    random_model,
    save_as_on_windows,
)
from executorch.exir._serialize._program import deserialize_pte_binary
from harness import failure, hexcast, run, run_in_pytorch, sqnr, start

CONTEXT, PREFILL, WINDOW = 64, 8, 12


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    torch.manual_seed(0)
    settings = {"use_sliding_window": True, "sliding_window": WINDOW, "max_window_layers": 1}
    return Saved.of(tmp_path_factory.mktemp("model"), random_model("qwen2", **settings))


@pytest.fixture(scope="module")
def shared(saved, tmp_path_factory):
    return saved.build(tmp_path_factory.mktemp("shared"))


@pytest.fixture(scope="module")
def unshared(saved, tmp_path_factory):
    return saved.build(
        tmp_path_factory.mktemp("unshared"), "--no_weight_sharing", "--num_sharding", 2, "--htp_performance_mode", 8
    )


def evaluate(bundle, *flags):
    return hexcast("llm", "eval", "-a", bundle, "--prompt", "which chips have no model then?", *flags)


def test_the_three_sqnrs_hold_in_prefill_and_in_decode(shared):
    report = evaluate(shared["bundle"])
    for figures in (report["sqnr_db"], report["decode_sqnr_db"]):
        assert figures["float_vs_quantized"] > 28 and figures["float_vs_compiled"] > 28
        assert figures["quantized_vs_compiled"] > 40
    assert len(report["positions"]) > 2 * PREFILL > WINDOW and min(each["sqnr_db"] for each in report["positions"]) > 25
    assert {layer["module"] for layer in report["layers"]} == {"model.layers.0", "model.layers.1"}
    assert all(layer["sqnr_db"]["accumulated"] > 28 for layer in report["layers"])
    assert "twin" in " ".join(report["notes"])


@pytest.mark.parametrize(
    ("flags", "floor"),
    [
        (["--ptq", "16a4w"], 10),
        (["--ptq", "16a4w_block"], 12),
        (["--kv_bits", 8], 25),
        (["-m", "SM8450", "--model_mode", "kv"], 25),
    ],
)
@pytest.mark.slow
def test_other_precisions_and_modes(saved, tmp_path, flags, floor):
    build_flags = ["--max_seq_len", CONTEXT, "--calibration_tokens", 2048] if "kv" in flags else BUILD_FLAGS
    report = evaluate(saved.folder, "-o", tmp_path, "--calibration", TEXT, *build_flags, *flags)
    assert report["sqnr_db"]["float_vs_compiled"] > floor
    assert report["sqnr_db"]["quantized_vs_compiled"] > 28


def test_the_only_prompt_is_also_the_worst_sample(shared, tmp_path):
    hexcast("llm", "eval", "-a", shared["bundle"], "--eval_methods", "sqnr", "--prompt", "Hi", "-o", tmp_path)
    report = json.loads((tmp_path / "report.json").read_text())
    for comparison in report["comparisons"].values():
        assert comparison["outputs"][0]["worst_sample_db"] == comparison["output_sqnr_db"][0]


def test_perplexity_is_that_of_transformers(saved, shared):
    tokens = transformers.AutoTokenizer.from_pretrained(saved.folder)(TEXT.read_text()).input_ids
    windows = torch.tensor(tokens[: len(tokens) // CONTEXT * CONTEXT]).view(-1, CONTEXT)
    figures = hexcast("llm", "eval", "-a", shared["bundle"], "--eval_methods", "perplexity", "--text", TEXT)
    assert figures["perplexity"]["float"] == pytest.approx(math.exp(saved.model(windows, labels=windows).loss), 1e-4)
    assert figures["perplexity"]["quantized"] == pytest.approx(figures["perplexity"]["float"], 0.01)
    assert 0 < figures["kl_divergence"]["text"] < 1e-3 and figures["top_token_agreement"]["text"] > 0.9
    assert 0 < figures["error_bars"]["kl_divergence"]["text"] < figures["kl_divergence"]["text"] / 4


def test_answers_stand_side_by_side_and_the_float_ones_are_those_of_transformers(saved, shared, tmp_path):
    report = hexcast("llm", "eval", "-a", shared["bundle"], "--eval_methods", "answers", "-o", tmp_path)
    for kind in ("prose", "chat", "code"):
        assert 0 < report["kl_divergence"][kind] < 1e-2 and report["top_token_agreement"][kind] > 0.8
    first = report["answers"][0]
    prompt = byte_tokenizer().encode(first["prompt"]).ids
    tokens = saved.model.generate(torch.tensor([prompt]), max_length=64, do_sample=False)[0, len(prompt) :]
    assert first["float"].encode("ascii", "ignore") == byte_tokenizer().decode(tokens.tolist()).encode(
        "ascii", "ignore"
    )
    assert first["prompt"] in (tmp_path / "report.html").read_text()


def test_pytorch_loads_the_quantized_model(saved, shared):
    tokens = torch.tensor([byte_tokenizer().encode(TEXT.read_text()).ids[100 : 100 + CONTEXT]], dtype=torch.int32)
    distance = torch.arange(CONTEXT)[:, None] - torch.arange(CONTEXT)
    masks = [torch.where((distance >= 0) & (distance < size), 0, -65535.0)[None, None] for size in (CONTEXT, WINDOW)]
    found = run_in_pytorch(shared["quantized"], [(tokens, *masks, torch.arange(CONTEXT, dtype=torch.int32)[None])])
    assert sqnr([[saved.model(tokens.long()).logits]], found) > 28


def test_weights_are_stored_once(shared, unshared):
    weights = 2 * (2 * 96 * 96 + 2 * 32 * 96 + 3 * 96 * 128) + 2 * 96 * VOCABULARY
    assert shared["pte_bytes"] < unshared["pte_bytes"] - weights / 2
    assert (shared["shards"], unshared["shards"]) == (1, 2)


def test_stock_executorch_runs_both_methods_as_its_runner_does(saved, unshared, stock, tmp_path):
    ours = answer("-a", unshared["bundle"], "--on", "emulator", "--save_logits", tmp_path / "logits.pt", length=40)
    tokens = ours["prompt_tokens"] + ours["tokens"][:-1]
    logits = stock.ask("run_decoder", unshared["pte"], tokens, len(ours["prompt_tokens"]))
    assert torch.equal(logits[len(ours["prompt_tokens"]) - 1 :], torch.load(tmp_path / "logits.pt"))
    assert sqnr([[saved.model(torch.tensor([tokens])).logits[0]]], [[logits]]) > 28


def test_executorch_finds_shared_memory_and_the_performance_mode_in_the_file(shared, unshared, stock):
    (default,) = stock.ask("compile_specs", shared["pte"])
    assert default["shared_buffer"] and default["performance_mode"] == "kHtpBurst" and not default["use_multi_contexts"]
    assert [each["performance_mode"] for each in stock.ask("compile_specs", unshared["pte"])] == ["kHtpBalanced"] * 2


def test_the_context_can_be_filled_to_its_end(saved, shared):
    found = answer("-a", shared["bundle"], "--raw", prompt="x" * (CONTEXT - 5), length=CONTEXT)
    assert len(found["prompt_tokens"]) > CONTEXT - PREFILL
    assert len(found["prompt_tokens"] + found["tokens"]) == CONTEXT and found["cut"]
    assert agreement(saved.model, found) > 0.7
    assert "does not fit" in failure("llm", "run", "-a", shared["bundle"], "--prompt", "the model " * 99)


def test_a_pte_by_itself(saved, shared, unshared, tmp_path):
    shutil.copy(unshared["pte"], tmp_path / "alone.pte")
    alone = answer("--pre_gen_pte", tmp_path, "-a", saved.folder, length=36)
    assert alone["tokens"] == answer("--pre_gen_pte", unshared["bundle"], "--on", "emulator", length=36)["tokens"]
    shutil.copy(shared["pte"], tmp_path / "alone.pte")
    assert "share weights" in failure("llm", "run", "--pre_gen_pte", tmp_path, "-a", saved.folder, "--prompt", "a")


def test_a_chat_streams_whole_characters_and_ends_with_its_figures(shared):
    words = ["llm", "run", "-a", shared["bundle"], "--seed", 5, "--temperature", 2]
    done = run(*words, input="hello\n\nand then?\n")
    assert done.returncode == 0
    observed = json.loads(done.stdout.split("PyTorchObserver ")[1].splitlines()[0])
    assert observed["decode_token_per_sec"] > 0 and observed["SCALING_FACTOR_UNITS_PER_SECOND"] == 1000
    assert "host engine" in done.stdout
    marked, plain = (hexcast(*words, input=text)["answers"][0] for text in ("\ufeffhello\r\n", "hello\n"))
    assert marked["prompt_tokens"] == plain["prompt_tokens"]
    texts = [[each["text"] for each in hexcast(*words, "--prompt", "hello", *more)["answers"]] for more in ([], ["x"])]
    assert texts[0][0] == texts[1][0] and len(texts[1]) == 2
    assert (
        answer("-a", shared["bundle"])["tokens"]
        == hexcast(*words, "--top_p", 1e-9, "--ignore_eos", "--seq_len", 60, "--prompt", "the model")["answers"][0][
            "tokens"
        ]
    )


@pytest.mark.slow
def test_calibration_on_chats_or_on_nothing(saved, tmp_path):
    chats = tmp_path / "chats.jsonl"
    lines = [line for line in TEXT.read_text().splitlines() if line]
    chats.write_text("".join(json.dumps({"messages": [{"role": "user", "content": each}]}) + "\r\n" for each in lines))
    for flags in (["--calibration", chats], []):
        report = evaluate(saved.folder, "-o", tmp_path / "out", "--no_emulate", *BUILD_FLAGS, *flags)
        assert report["calibration_tokens"] == 2048 and report["sqnr_db"]["float_vs_quantized"] > 28
    chats.write_text('{"messages": [{"role": "user", "content": "a"}]}\n{"message": 1}\n')
    assert "line 2" in failure("llm", "build", "-a", saved.folder, "-o", tmp_path, "--calibration", chats, *BUILD_FLAGS)


@pytest.mark.parametrize("calibration", ["text.txt", "chats.jsonl"])
@pytest.mark.slow
def test_texts_as_windows_saves_them_give_the_same_bundle(tmp_path, calibration):
    folder = Saved.of(tmp_path / "model", random_model(), max_shard_size="300KB").folder
    (folder / "chat_template.jinja").write_text(TEMPLATE)
    shutil.copy(TEXT, folder / "text.txt")
    chats = [{"messages": [{"role": "user", "content": line}]} for line in TEXT.read_text().splitlines()]
    (folder / "chats.jsonl").write_text("".join(json.dumps(chat) + "\n" for chat in chats))

    def resave_texts(place):
        for path in place.iterdir():
            if path.suffix in (".json", ".jsonl", ".jinja", ".txt"):
                save_as_on_windows(path)

    def build(out):
        built = hexcast("llm", "build", "-a", folder, "-o", out, "--calibration", folder / calibration, *BUILD_FLAGS)
        return Path(built["quantized"]).read_bytes()

    clean = build(tmp_path / "clean")
    expected = answer("-a", tmp_path / "clean")["tokens"]
    resave_texts(folder)
    assert build(tmp_path / "resaved") == clean
    resave_texts(tmp_path / "clean")
    assert answer("-a", tmp_path / "clean")["tokens"] == expected


@pytest.mark.slow
def test_an_interrupted_build_resumes_and_gives_the_same_files(saved, shared, tmp_path, monkeypatch):
    monkeypatch.setenv("HEXCAST_CACHE_MB", "100")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    out = tmp_path / "out"
    words = ["llm", "build", "-a", saved.folder, "-o", out, "--calibration", TEXT, *BUILD_FLAGS]
    process = start(*words)
    while process.poll() is None and len(list(tmp_path.glob("cache/**/*.entry"))) < 2:
        time.sleep(0.005)
    process.send_signal(signal.SIGINT)
    assert process.wait() == -signal.SIGINT and not out.exists()
    finished = {entry: entry.stat().st_ino for entry in tmp_path.glob("cache/**/*.entry")}
    hexcast(*words)
    assert {entry: entry.stat().st_ino for entry in finished} == finished
    for name in ("pte", "quantized"):
        assert (out / Path(shared[name]).name).read_bytes() == Path(shared[name]).read_bytes()


@pytest.mark.slow
def test_a_long_prompt_goes_in_wide_steps_with_the_logits_of_transformers(saved, tmp_path):
    flags = ["--on", "float", "--raw", "--max_seq_len", CONTEXT, "--prefill_ar_len", PREFILL, "--seq_len", 52]
    words = ["llm", "run", "-a", saved.folder, "--prompt", "0123456789" * 5, "--save_logits", tmp_path / "logits.pt"]
    tokens = hexcast(*words, *flags)["answers"][0]["prompt_tokens"]
    assert len(tokens) > 2 * CONTEXT // 3
    expected = saved.model(torch.tensor([tokens])).logits[0, -1].detach()
    assert sqnr([[expected]], [[torch.load(tmp_path / "logits.pt")[0]]]) > 80


@pytest.mark.slow
def test_the_cache_gives_the_files_of_a_build_without_it(saved, tmp_path, monkeypatch):
    monkeypatch.delenv("HEXCAST_CACHE_MB")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))

    def files(*flags):
        result = hexcast("llm", "build", "-a", saved.folder, "-o", tmp_path / "bundle", *BUILD_FLAGS, *flags)
        return [Path(result[name]).read_bytes() for name in ("pte", "quantized")]

    first = files()
    # No compiler could start within this limit.
    assert files("--timeout", 1e-9, "--emulate", 0) == first
    for flags in (["--kv_bits", 8], ["--calibration", TEXT]):
        assert first != files(*flags) == files(*flags, "--no_cache")


def test_a_build_checks_its_bundle(saved, tmp_path):
    words = ["llm", "build", "-o", tmp_path / "bundle", *BUILD_FLAGS, "-a"]
    check = hexcast(*words, saved.folder, "--emulate", 1)["check"]
    assert check["passed"] and check["ran_on"] == "emulator"

    # Logits this large put all probability on one token, and 4-bit weights often change which one that is.
    model = random_model(tie_word_embeddings=False)
    model.lm_head.weight.data *= 1000
    sharp = Saved.of(tmp_path / "sharp", model)
    result = hexcast(*words, sharp.folder, "--ptq", "16a4w", "--emulate", 0, status=3)
    assert "KL divergence" in result["check"]["problems"][0] and Path(result["pte"]).exists()


def test_a_bundle_knows_its_float_model_and_its_version(saved, shared, tmp_path, monkeypatch):
    bundle = shutil.copytree(shared["bundle"], tmp_path / "moved" / "bundle")
    wanted = evaluate(bundle, "--no_emulate")["sqnr_db"]
    # As on another machine, where only the relative path can help.
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    assert evaluate(shared["bundle"], "--no_emulate")["sqnr_db"] == wanted
    assert "--float" in failure("llm", "eval", "-a", bundle)
    assert evaluate(bundle, "--float", saved.folder, "--no_emulate")["sqnr_db"] == wanted

    description = json.loads((bundle / "bundle.json").read_text())

    def write_version_1(model):
        source = dict.fromkeys(["checkpoint", "params", "model_size", "tokenizer", "lora"], "")
        source |= {"model": str(model), "hash": description["float"]["hash"]}
        (bundle / "bundle.json").write_text(json.dumps(description | {"format_version": 1, "float": source}))

    write_version_1(saved.folder)
    assert evaluate(bundle, "--no_emulate")["sqnr_db"] == wanted
    torch.manual_seed(1)
    write_version_1(Saved.of(tmp_path / "other", random_model("qwen2")).folder)
    assert "has changed since" in failure("llm", "eval", "-a", bundle)
    (bundle / "bundle.json").write_text(json.dumps(description | {"format_version": 7}))
    assert "upgrade hexcast" in failure("llm", "run", "-a", bundle, "--prompt", "a")
    assert "holds a model" in failure("llm", "build", "-a", saved.folder, "-o", saved.folder, *BUILD_FLAGS)


def test_a_bundles_tokenizer_and_token_ids_are_the_models(saved, shared):
    judge = transformers.AutoTokenizer.from_pretrained(saved.folder)
    alone = tokenizers.Tokenizer.from_file(f"{shared['bundle']}/tokenizer.json")
    assert alone.encode(TEXT.read_text()).ids == judge(TEXT.read_text()).input_ids
    assert constants_of(shared["pte"], "get_bos_id") == [saved.model.config.bos_token_id]
    assert constants_of(shared["pte"], "get_eos_id") == [judge.eos_token_id]


def constants_of(pte, method):
    [plan] = [
        each for each in deserialize_pte_binary(Path(pte).read_bytes()).program.execution_plan if each.name == method
    ]
    return [plan.values[output].val.int_val for output in plan.outputs]
