"""T5 through `llm build`, `run` and `eval`, against transformers."""

import json

import pytest
import torch
from encoders import HARD_TEXTS, sentences
from harness import CHIP, failure, hexcast, sqnr
from t5s import CONTEXT, T5

GREEDY = ["--temperature", 0]
# A random model's sharp attention magnifies the rounding of each method. This one's answers have about 25 dB.
LEAST_DB = 20


def centred(logits):
    return logits - logits.mean(-1, keepdim=True)


@pytest.mark.parametrize("is_flan", [True, False])
def test_floats_give_the_tokens_and_logits_of_transformers(is_flan, tmp_path):
    t5 = T5.save(tmp_path / "model", is_flan)
    prompts = [*HARD_TEXTS[1:7], "the phone runs fast " * 2]
    words = ["llm", "run", "-a", t5.folder, "--on", "float", "--max_seq_len", 96, "--ignore_eos", *GREEDY]
    answers = hexcast(*words, "--save_logits", tmp_path / "logits.pt", "--prompt", *prompts)["answers"]
    for prompt, answer, logits in zip(prompts, answers, torch.load(tmp_path / "logits.pt").split(96), strict=True):
        assert answer["prompt_tokens"] == t5.tokenizer(prompt).input_ids
        assert sqnr([[t5.logits(prompt, answer["tokens"])]], [[logits]]) > 80
        assert answer["cut"] and answer["tokens"] == logits.argmax(-1).tolist()


def test_a_bundle_is_right_on_the_host_the_emulator_and_a_device(t5_bundle, tmp_path, phone):
    t5, bundle = t5_bundle
    prompt = "why is the phone fast?"
    words = ["llm", "run", "-a", bundle, "--prompt", prompt, "--ignore_eos", "--save_logits", tmp_path / "logits.pt"]
    length = len(t5.tokenizer(prompt).input_ids) + 12
    for flags in ([], ["--on", "emulator"], phone.flags):
        (answer,) = hexcast(*words, "--seq_len", length, "--seed", 1, *flags)["answers"]
        assert len(answer["tokens"]) == 12
        wanted = centred(t5.logits(prompt, answer["tokens"]))
        assert sqnr([[wanted]], [[centred(torch.load(tmp_path / "logits.pt"))]]) > LEAST_DB, flags


def test_eval_measures_the_answers_to_a_file_of_prompts(t5_bundle, tmp_path):
    _, bundle = t5_bundle
    (tmp_path / "prompts.txt").write_text("\ufeff" + "\r\n\r\n".join([*sentences(4, 7, 5), "the phone " * CONTEXT]))
    result = hexcast("llm", "eval", "-a", bundle, "--text", tmp_path / "prompts.txt", "-o", tmp_path)
    assert result["sqnr_db"]["float_vs_compiled"] > LEAST_DB and result["top_token_agreement"]["text"] > 0.75
    assert "its 5 prompts" in (report := (tmp_path / "eval_report.json").read_text()) and "1 were cut" in report
    assert "The prompt was cut" in report


def test_what_a_model_with_an_encoder_cannot_do_is_refused(t5_bundle, tmp_path):
    t5, bundle = t5_bundle
    assert "cannot speculate" in failure("llm", "run", "-a", bundle, "--prompt", "a", "--speculate", status=2)
    assert "does not fit" in failure("llm", "run", "-a", bundle, "--prompt", "the phone " * CONTEXT)
    build = ["llm", "build", "-m", CHIP, "-o", tmp_path / "bundle", "-a"]
    assert "--kv_bits has no effect" in failure(*build, t5.folder, "--kv_bits", 8, status=2)
    (tmp_path / "few.txt").write_text("one\ntwo\n")
    assert "12 prompts or more" in failure(*build, t5.folder, "--calibration", tmp_path / "few.txt")

    other = T5.save(tmp_path / "other", is_flan=False)
    assert "has other weights" in failure("llm", "eval", "-a", bundle, "--float", other.folder, "-o", tmp_path)
    (other.folder / "generation_config.json").write_text(json.dumps({"no_repeat_ngram_size": 3}))
    assert "hexcast lacks no_repeat_ngram_size" in failure(*build, other.folder)
    assert not (tmp_path / "bundle").exists()
