"""The flags, the calibration files and the output folder of the commands for language models."""

import json
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from decoders import TEXT, Saved, answer, random_model
from harness import PROGRAM, failure, hexcast, start
from phones import write_script

SMALL = ["-m", "SM8650", "--max_seq_len", 64, "--model_mode", "kv", "--calibration_tokens", 128]
LINES = TEXT.read_text().splitlines()[:40]
CHATS = [[{"role": "user", "content": line[:20]}, {"role": "assistant", "content": line[20:]}] for line in LINES]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = Saved.of(tmp_path_factory.mktemp("model"), random_model(num_hidden_layers=1)).folder
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(
        json.dumps(config | {"_name_or_path": str(folder), "run": {"log": str(folder)}})
    )
    return folder


def build_words(model, out, calibration=TEXT):
    return ["llm", "build", "-a", model, "-o", out, "--calibration", calibration, *SMALL]


@pytest.fixture(scope="module")
def bundle(model, tmp_path_factory):
    chats = tmp_path_factory.mktemp("chats") / "chats.jsonl"
    chats.write_text("".join(json.dumps({"messages": chat}) + "\n" for chat in CHATS))
    return Path(hexcast(*build_words(model, tmp_path_factory.mktemp("bundle"), chats))["bundle"])


@pytest.mark.parametrize(
    ("call", "flags"),
    [
        ("run -a BUNDLE", "--lora x, --ptq 16a4w, -m SM8650, --max_seq_len 64, --no_weight_sharing, -o x, --qnn x"),
        ("run -a BUNDLE", "--tokenizer_model x, --shared_buffer, -b x, -H x, --htp_performance_mode 1, --no_cache"),
        ("run -a BUNDLE --temperature 0", "--seed 1, --top_p 0.5"),
        ("run -a BUNDLE", "--decoder_model qwen3-0_6b"),
        ("run --pre_gen_pte BUNDLE", "-a MODEL, --lora x"),
        ("run -a MODEL --on float", "--kv_bits 8, --calibration x, --params x, -o x, --verbose"),
        ("eval -a BUNDLE", "--lora x, --calibration_tokens 8, --temperature 0, --system_prompt x"),
        ("eval -a BUNDLE --eval_methods sqnr", "--text x"),
        ("eval -a BUNDLE --text x --eval_methods perplexity", "--prompt x, --no_emulate"),
        ("build -a MODEL -m SM8650", "--prompt x, -s x, --model_size 1B, --decoder_model qwen3-0_6b, --checkpoint x"),
        ("build -a MODEL -m SM8650 --model_mode kv", "--prefill_ar_len 8, --no_weight_sharing"),
        ("build --decoder_model qwen3-0_6b -o x", "-a y"),
    ],
)
def test_a_flag_without_effect_is_named(model, bundle, call, flags):
    for flag in flags.split(", "):
        words = [{"MODEL": model, "BUNDLE": bundle}.get(word, word) for word in f"llm {call} {flag}".split()]
        message = failure(*words, status=2, input="")
        assert flag.split()[0] in message and ("has no effect, as" in message or "each name a model" in message)


def test_a_switch_that_is_off_is_no_error(bundle):
    assert answer("-a", bundle, "--no_weight_sharing=false", "--shared_buffer=false", "--no_cache=false")["tokens"]


def in_parts(message):
    return message | {"content": [{"type": "text", "text": message["content"]}]}


def as_sharegpt(message):
    return {"from": {"user": "human", "assistant": "gpt"}[message["role"]], "value": message["content"]}


CHAT_FILES = {
    "chats.JSONL": "\n\n".join(json.dumps(chat) for chat in CHATS),
    "chats.ndjson": "\r\n".join(json.dumps({"messages": list(map(in_parts, chat))}) for chat in CHATS),
    "chats.txt": "\ufeff" + json.dumps([{"conversations": list(map(as_sharegpt, chat))} for chat in CHATS], indent=2),
}


@pytest.mark.parametrize("name", CHAT_FILES)
def test_chats_in_another_form_give_the_same_model(model, bundle, tmp_path, name):
    (tmp_path / name).write_bytes(CHAT_FILES[name].encode())
    built = hexcast(*build_words(model, tmp_path / "out", tmp_path / name))
    assert Path(built["quantized"]).read_bytes() == (bundle / "model_quantized.pt2").read_bytes()


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.csv", b"id,text\n1,the model\n", "is a table"),
        ("a.txt", "the model".encode("utf-16"), "UTF-8"),
        ("a.jsonl", '{"text": "the"}'.encode("utf-16"), "UTF-8"),
        ("a.jsonl", b'{"text": "the"}\n\n{"instruction": "a"}', 'line 3: needs "messages"'),
        ("a.txt", b"", "holds no text"),
    ],
)
def test_a_calibration_file_that_cannot_be_read_is_refused(model, tmp_path, name, content, words):
    (tmp_path / name).write_bytes(content)
    assert words in failure(*build_words(model, tmp_path / "out", tmp_path / name))
    assert not (tmp_path / "out").exists()


def test_a_long_text_takes_little_memory_whatever_its_line_ends(model, tmp_path):
    # A process of its own measures it, as a child starts with the peak of its parent.
    measure = (
        "import resource as r, subprocess, sys; subprocess.run(sys.argv[1:], check=True); print(r.getrusage(-1)[2])"
    )
    text = TEXT.read_text().replace("mo", "mö") * 1000
    for name, line_end in (("unix", "\n"), ("windows", "\r\n")):
        (tmp_path / "long.txt").write_text(text, encoding="utf-8", newline=line_end)
        words = map(str, build_words(model, tmp_path / name, tmp_path / "long.txt"))
        output = subprocess.check_output([sys.executable, "-c", measure, PROGRAM, *words], text=True)
        assert int(output.split()[-1]) < 200_000
    assert len({path.read_bytes() for path in tmp_path.glob("*/model_quantized.pt2")}) == 1


def test_a_bundle_holds_no_path_and_no_sample(model, bundle, tmp_path_factory):
    hexcast("llm", "eval", "-a", bundle, "--no_emulate", "--prompt", "the", "--text", TEXT)
    contents = [path.read_bytes() for path in bundle.iterdir()]
    with zipfile.ZipFile(bundle / "model_quantized.pt2") as archive:
        contents += map(archive.read, archive.namelist())
    for secret in (tmp_path_factory.getbasetemp(), TEXT.parent, LINES[0][:20]):
        assert str(secret).encode() not in b"".join(contents)


def test_two_builds_at_once_leave_one_whole_bundle_and_no_old_report(model, bundle, tmp_path):
    out = shutil.copytree(bundle, tmp_path / "out")
    hexcast("llm", "eval", "-a", out, "--no_emulate", "--prompt", "the")
    # A bundle of version 1 has no manifest.
    (out / ".hexcast.json").unlink()
    processes = [start(*build_words(model, out), "--ptq", scheme) for scheme in ("16a4w", "16a8w")]
    assert [process.wait() for process in processes] == [0, 0]
    scheme = json.loads((out / "bundle.json").read_text())["scheme"]
    hexcast(*build_words(model, tmp_path / "alone"), "--ptq", scheme)
    files = [{path.name: path.read_bytes() for path in each.iterdir()} for each in (out, tmp_path / "alone")]
    assert files[0] == files[1]


def test_a_bundle_is_checked_before_it_appears_where_another_run_could_replace_it(model, tmp_path, monkeypatch):
    out, log, worker = tmp_path / "out", tmp_path / "log", Path(PROGRAM).with_name("hexcast-worker")
    script = write_script(tmp_path / "worker", f'echo "has: $(ls {out})" >> {log}\nexec {worker} "$@"')
    monkeypatch.setenv("HEXCAST_WORKER", str(script))
    assert hexcast(*build_words(model, out))["check"]["ran_on"] == "emulator"
    assert set(log.read_text().splitlines()) == {"has: "}
