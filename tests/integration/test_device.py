"""The way to a device and back: with a real adb and adbd, and with a stand-in that claims to be an Android phone."""

import json
import os
import re
import shutil
import struct
import subprocess

import pytest
import torch
from decoders import Saved, answer, random_model
from harness import CHIP, QNN, failure, hexcast, run
from phones import RUNNER

ARM = 183
HOSTILE = 'it\'s "$(touch pwned)" `id` ; é\n*'


def outputs_of(result):
    return [torch.load(file) for file in result["outputs"]]


def assert_equal(found, wanted):
    assert len(found) == len(wanted) > 0 and all(map(torch.equal, found, wanted))


@pytest.fixture(scope="module")
def on_host(mixed):
    case, pte = mixed
    return [tensor for sample in case.execute(pte) for tensor in sample]


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    torch.manual_seed(0)
    saved = Saved.of(tmp_path_factory.mktemp("model"), random_model())
    return saved.build(tmp_path_factory.mktemp("bundle"), "--no_weight_sharing")["bundle"]


def test_a_real_adbd_gives_the_outputs_of_the_host(adbd, mixed, on_host, tmp_path):
    case, pte = mixed
    renamed = shutil.copy(pte, tmp_path / f"{HOSTILE}.pte")
    words = ["execute", "-a", renamed, "-i", case.list, "-o", tmp_path]
    result = adbd.hexcast(*words, "--warm_up", 1, "--iterations", 2)
    assert_equal(outputs_of(result), on_host)
    latency = result["latency_ms"]["forward"]
    assert latency["runs"] == 6 and 0 < latency["min"] <= latency["p10"] <= latency["p50"] <= latency["max"]
    assert result["ran_on"].startswith("emulator") and "do not predict" in result["note"] and not result["warnings"]

    def stored():
        return {path: path.stat().st_ino for path in adbd.storage.rglob("*")}

    before = stored()
    result = adbd.hexcast(*words, "--profile", "--shared_buffer")
    assert_equal(outputs_of(result), on_host)
    assert "head" in {row["name"] for row in result["profiles"]["forward"]["modules"]}
    assert "plain buffers" in result["warnings"][0]
    assert stored() == before and not list(adbd.storage.glob("run-*"))


@pytest.mark.slow
def test_compare_build_and_doctor_on_a_real_adbd(adbd, mixed, tmp_path):
    case, pte = mixed
    words = ["compare", "-i", case.list, "--float", case.model, "--compiled", pte, "-o", tmp_path]
    assert adbd.hexcast(*words)["sqnr_db"] == hexcast(*words)["sqnr_db"]
    built = adbd.hexcast("build", "-a", case.model, "-i", case.list, "-m", CHIP, "-c", "16a8w", "-o", tmp_path)
    assert built["sqnr_db"]["float_vs_compiled"] > 30 and "through the device" in built["check"]["ran_on"]
    assert adbd.hexcast("doctor", "-a", pte)["ok"]
    absent = adbd.run("execute", "-a", pte, "-i", case.list, "-s", "absent")
    assert absent.returncode == 1 and "'absent' not found" in absent.stderr and "adb devices" in absent.stderr


@pytest.mark.slow
def test_a_language_model_on_a_real_adbd(adbd, bundle, tmp_path):
    words = ["llm", "run", "-a", bundle, "--raw", "--prompt", HOSTILE, "--seed", 3, "--ignore_eos", "--seq_len", 50]
    there = adbd.hexcast(*words, "--save_logits", tmp_path / "there.pt")["answers"][0]
    here = hexcast(*words, "--on", "emulator", "--save_logits", tmp_path / "here.pt")["answers"][0]
    assert (there["tokens"], there["text"], there["cut"]) == (here["tokens"], here["text"], True)
    assert there["timings"]["generated_tokens"] == len(here["tokens"]) - 1 > 0
    assert torch.equal(torch.load(tmp_path / "there.pt"), torch.load(tmp_path / "here.pt"))
    words = ["llm", "eval", "-a", bundle, "--prompt", "which chips have no model?", "-o", tmp_path]
    there, here = adbd.hexcast(*words), hexcast(*words)
    assert (there["sqnr_db"], there["decode_sqnr_db"]) == (here["sqnr_db"], here["decode_sqnr_db"])


@pytest.mark.slow
def test_only_what_changed_is_pushed_again(phone, mixed, on_host, tmp_path):
    case, pte = mixed
    words = ["execute", "-a", pte, "-o", tmp_path, *phone.flags, "-H", "gateway", "-t", "aarch64-android", "-i"]
    result = hexcast(*words, case.list)
    assert_equal(outputs_of(result), on_host)
    assert result["ran_on"] == "device phone" and "note" not in result
    libraries = {"libQnnHtp.so", "libQnnSystem.so", "libQnnHtpV79Stub.so", "libQnnHtpV79Skel.so"}
    assert {name for name in phone.take_pushed() if "input" not in name} == {"hexcast-run", pte.name, *libraries}
    hexcast(*words, case.list)
    assert all(call[:4] == ["-H", "gateway", "-s", "phone"] and "push" not in call for call in phone.take_calls())

    next(phone.storage.glob("model-*/model.pte")).write_bytes(b"cut")
    assert_equal(outputs_of(hexcast(*words, case.list)), on_host)
    assert phone.take_pushed() == {pte.name}

    (phone.storage / "inputs-of-mine").mkdir()
    for lines in ([0], [1], [2], [1, 0]):
        (tmp_path / "list.txt").write_text("".join(case.list.read_text().splitlines(True)[i] for i in lines))
        hexcast(*words, tmp_path / "list.txt")
        assert all("input" in name for name in phone.take_pushed())
    assert len(list(phone.storage.glob("inputs-*"))) == 3 + 1


def test_executorchs_runner_is_driven_by_its_own_flags(phone, mixed, on_host, tmp_path, monkeypatch):
    case, pte = mixed
    words = ["execute", "-a", pte, "-i", case.list, "-o", tmp_path, *phone.with_executorch()]
    assert_equal(outputs_of(hexcast(*words)), on_host)
    result = hexcast(*words, "--warm_up", 2, "--iterations", 3, "--profile")
    assert result["latency_ms"]["forward"]["runs"] == 9 and result["profiles"]["forward"]["modules"]
    assert "changes the model's buffers" in result["warnings"][0]
    monkeypatch.setenv("NO_EVENT_TRACER", "1")
    latency = hexcast(*words)["latency_ms"]["forward"]
    assert list(latency) == ["mean", "predicted", "low", "high", "note"]
    assert latency["predicted"] == hexcast("inspect", "-a", pte)["latency_ms"]["predicted"]
    assert "EVENT_TRACER" in failure(*words, "--profile")


@pytest.mark.slow
def test_executorchs_llama_runner_is_driven_by_its_own_flags(phone, bundle, stock, tmp_path, monkeypatch):
    phone.claim("SM8650")
    flags = ["-a", bundle, *phone.with_executorch()]
    words = ["llm", "run", "--prompt", "the model", "--seq_len", 34, "--temperature", 0]
    there, here = hexcast(*words, *flags), hexcast(*words, "-a", bundle, "--on", "emulator")
    assert there["answers"][0]["tokens"] == here["answers"][0]["tokens"] and there["ran_on"] == "device phone"
    late = ["llm", "run", "--raw", "--prompt", "x" * 60, "--temperature", 0]
    assert hexcast(*late, *flags)["text"] == hexcast(*late, "-a", bundle, "--on", "emulator")["text"]
    encoding = stock.ask("constants", f"{bundle}/model.pte", ["get_logits_scale", "get_logits_zero_point"])
    monkeypatch.setenv("LOGITS_ENCODING", " ".join(map(str, encoding)))
    report = hexcast("llm", "eval", *flags, "--prompt", "the model", "-o", tmp_path)
    assert report["sqnr_db"]["quantized_vs_compiled"] > 40 and "qnn_llama_runner" in report["notes"][0]
    monkeypatch.setenv("CANNOT_LOAD", "1")
    assert re.search("ended without an answer: .*Fail to configure Qnn context", failure(*words, *flags))


@pytest.mark.slow
def test_a_chat_on_a_device_loads_its_model_once(phone, bundle):
    phone.claim("SM8650")
    words = ["llm", "run", "-a", bundle, "--prompt", "the model", "which?", "--seq_len", 38, "--seed", 2, "--speculate"]
    there, here = hexcast(*words, *phone.flags)["answers"], hexcast(*words, "--on", "emulator")["answers"]
    for key in ("tokens", "steps", "evicted_tokens"):
        assert [each[key] for each in there] == [each[key] for each in here]
    assert there[1]["timings"]["prompt_tokens"] < len(there[1]["prompt_tokens"]) - 20
    assert sum("--model_path" in " ".join(call) for call in phone.take_calls()) == 1
    phone.wrap(phone.runner, before="read request; echo 'error: out of memory'; exit 1")
    assert "hexcast-run ended with status 1: out of memory" in failure(*words, *phone.flags)


def test_hexcast_run_takes_text_as_executorchs_llama_runner_does(bundle, tmp_path):
    files = ["--model_path", f"{bundle}/model.pte", "--tokenizer_path", f"{bundle}/tokenizer.json", "--qnn", QNN]
    flags = ["--prompt", "the model", "--eval_mode", "1", "--seq_len=36", "--output_path", "answer.txt"]
    done = subprocess.run([RUNNER, *files, *flags], cwd=tmp_path, capture_output=True, text=True, check=True)
    wanted = answer("-a", bundle, "--on", "emulator", length=36)["text"]
    assert (tmp_path / "answer.txt").read_bytes().decode() == wanted + "\n"
    assert "PyTorchObserver {" in done.stdout and "warning" not in done.stderr


def findings(*words):
    done = run("doctor", *words, "--json")
    report = json.loads(done.stdout)
    assert done.returncode == (0 if report["ok"] else 1)
    found = [each for each in report["findings"] if each["level"] != "fine"]
    assert all(each["fix"] for each in found)
    return {each["topic"]: f"{each['level']}: {each['text']}; {each['fix']}" for each in found}


def test_each_missing_library_is_named_with_its_source(phone, mixed):
    case, pte = mixed
    assert findings("-a", pte, *phone.flags) == {}
    message = failure("execute", "-a", pte, "-i", case.list, "-s", "phone", "--runner", phone.runner)
    for name in ("android/libQnnHtp.so", "libQnnSystem.so", "V79Stub.so", "v79/unsigned/libQnnHtpV79Skel.so", "QAIRT"):
        assert name in message
    next(phone.sdk.rglob("libQnnHtpV79Skel.so")).unlink()
    message = findings("-a", pte, *phone.flags)["Libraries"]
    assert "V79Skel.so" in message and "Stub" not in message
    assert not any("push" in call for call in phone.take_calls())


@pytest.mark.parametrize(
    ("claim", "topic", "words"),
    [
        (["SM8650"], "Chip", "problem: .* for SM8750 .* has SM8650 .* --soc SM8650"),
        (["SXR2330P"], "Chip", "warning: .* --soc SXR2330P"),
        (["SM8850"], "Chip", "warning: .* --soc SM8850"),
        (["MT6989"], "Chip", "warning: .*MT6989"),
        (["SM8750", "armeabi-v7a"], "ABI", "problem: .*armeabi-v7a"),
        (["SM8750", "x86_64", "x86_64"], "ABI", "problem: .*x86_64 Android"),
        (["SM8750", "''"], "Libraries", "problem: .*aarch64-oe-linux-gcc11.2/libQnnHtp.so"),
    ],
)
def test_the_doctor_knows_the_wrong_device(phone, mixed, claim, topic, words):
    phone.claim(*claim)
    found = findings("-a", mixed[1], *phone.flags)
    assert list(found) == [topic] and re.match(words, found[topic])


def fake_program(path, machine, loader=b""):
    """The headers of a 64-bit ELF file, with the dynamic loader that it asks for."""
    header = struct.pack("<4s3B9xHHIQQQIHHH6x", b"\x7fELF", 2, 1, 1, 3, machine, 1, 0, 64, 0, 0, 64, 56, 1)
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(header + struct.pack("<II6Q", 3, 0, 120, 0, 0, len(loader), 0, 0) + loader)
    return path


def test_a_runner_must_be_built_for_the_devices_system(phone, mixed, tmp_path):
    flags = ["-a", mixed[1], *phone.reach, "--runner"]
    for_linux = fake_program(tmp_path / "glibc", ARM, b"/lib/ld-linux-aarch64.so.1\0")
    assert "built for Linux, but the device runs Android" in findings(*flags, for_linux)["Runner"]
    assert findings(*flags, fake_program(tmp_path / "bionic", ARM, b"/system/bin/linker64\0")) == {}


def test_a_linux_board_takes_its_libraries_from_the_wheel_for_arm(phone, mixed, tmp_path):
    phone.claim("SM8750", "''")
    package = tmp_path / "onnxruntime_qnn"
    for name in ("Htp", "System", "HtpV79Stub", "HtpV79Skel"):
        fake_program(package / f"libQnn{name}.so", ARM)
    shutil.copy(QNN / "build_and_package_info.py", package)
    flags = ["-a", mixed[1], "-s", "phone", "--runner", phone.runner, "--qnn", tmp_path]
    assert findings(*flags) == {}
    (package / "libQnnHtpV79Skel.so").unlink()
    assert "libQnnHtpV79Skel.so" in findings(*flags)["Libraries"]


def test_an_sdk_works_on_a_host_without_llvms_cxx_runtime(mixed, tmp_path):
    """An SDK's libraries ask for libc++.so.1. These do too, and leave the work to the wheel's."""
    folder = tmp_path / "lib/x86_64-linux-clang"
    folder.mkdir(parents=True)
    link = ["c++", "-shared", "-nostdlib", "-Wl,--no-as-needed", "-x", "c", "/dev/null", "-x", "none", "-o"]
    subprocess.run([*link, tmp_path / "runtime.so", "-Wl,-soname,libc++.so.1"], check=True)
    for name in ("libQnnHtp.so", "libQnnSystem.so"):
        subprocess.run([*link, folder / name, tmp_path / "runtime.so", QNN / name, f"-Wl,-rpath,{QNN}"], check=True)
    assert "QNN SDK 2." in run("--version", env=os.environ | {"QNN_SDK_ROOT": str(tmp_path)}).stdout


def test_findings_come_in_the_order_of_their_fixes(phone, mixed, monkeypatch):
    case, pte = mixed
    phone.claim("SM8650P")
    (phone.sdk / "sdk.yaml").write_bytes(b"version: 2.9.0\r\n")
    flags = ["-a", pte, *phone.reach, "--runner", RUNNER]
    found = findings(*flags)
    assert list(found) == ["Chip", "SDK", "Runner"]
    assert "needs QNN 2.51.0 or later" in found["SDK"] and "built for x86_64" in found["Runner"]
    message = failure("execute", "-i", case.list, *flags)
    assert message.index("--soc SM8650") < message.index("2.9.0") < message.index("make runner-android")
    assert "--target" in findings(*flags, "-t", "aarch64-oe-linux-gcc9.3")["ABI"]
    assert "--soc SM8650" in failure("build", "-a", case.model, "-i", "absent.txt", "-m", CHIP, *phone.flags)

    monkeypatch.setenv("FAULT", "any:unauthorized")
    assert list(findings(*flags)) == ["adb"]
    message = failure("execute", "-i", case.list, *flags)
    assert "unauthorized" in message and "SM8650" not in message


def test_the_doctor_without_a_device(mixed, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert findings("-a", mixed[1])["adb"].startswith("warning: adb cannot be started")
    assert "install adb" in failure("execute", "-a", mixed[1], "-i", mixed[0].list, "-s", "phone")
    assert list(findings("--qnn", tmp_path, "-a", mixed[0].model)) == ["adb", "Host", "Model"]
