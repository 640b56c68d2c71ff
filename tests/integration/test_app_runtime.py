"""The installed runtime library, as an app in C or on the JVM uses it. The emulator is its NPU."""

import json
import re
import subprocess
from pathlib import Path

import pytest
import torch
from decoders import Saved, random_model
from encoders import save_embedder, save_reranker
from harness import CHIP, PROGRAM, QNN, ROOT, hexcast
from PIL import Image
from smolvlms import save_photo
from whispers import save_sounds, sound

BUILD = Path(PROGRAM).parents[1]
CMAKE = ROOT / ".venv/bin/cmake"
MESSAGES = ["which chips? 🙂", "the model"]


def call(*words, **options):
    done = subprocess.run(list(map(str, words)), capture_output=True, **options)
    assert done.returncode == 0, (done.stdout + done.stderr).decode()
    # Qualcomm's emulator prints a banner.
    return re.sub(r" # LIBNATIVE.*\n", "", done.stdout.decode())


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    call(CMAKE, "--install", BUILD, "--prefix", folder, "--strip")
    strict = "-DCMAKE_C_FLAGS=-pedantic-errors -Wall -Wextra -Wstrict-prototypes -Werror"
    call(CMAKE, "-S", ROOT / "examples/app", "-B", folder / "app", f"-DCMAKE_PREFIX_PATH={folder}", strict)
    call(CMAKE, "--build", folder / "app")
    return folder


@pytest.fixture(scope="module")
def java(prefix):
    """Compiles the example and the test's own program, and gives the command that runs a class."""
    jar = prefix / "share/java/hexcast.jar"
    if not jar.exists():
        pytest.skip("the Java classes need a JDK")
    sources = [ROOT / "examples/app/ChatExample.java", *Path(__file__).parent.glob("*.java")]
    call("javac", "-Xlint:all", "-Werror", "-encoding", "UTF-8", "-cp", jar, "-d", prefix / "classes", *sources)
    return ["java", "-Xcheck:jni", "-cp", f"{jar}:{prefix / 'classes'}", f"-Djava.library.path={prefix / 'lib'}"]


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    torch.manual_seed(0)
    saved = Saved.of(tmp_path_factory.mktemp("model"), random_model())
    flags = ["--no_weight_sharing", "--max_seq_len", 128, "--shorter_contexts", 48, "--emulate", 0]
    words = ["-a", saved.folder, "-m", "SM8650", "--prefill_ar_len", 8, "--calibration_tokens", 256, *flags]
    return hexcast("llm", "build", *words, "-o", tmp_path_factory.mktemp("bundle"))["bundle"]


def test_the_library_is_small_and_has_only_the_runtime(prefix):
    library = prefix / "lib/libhexcast_runtime.so"
    assert library.stat().st_size < 3_000_000
    exported = {line.split()[-1] for line in call("nm", "-D", "--defined-only", library).splitlines()}
    declared = re.findall(r"^\w[\w* ]* (hexcast_\w+)\(", (prefix / "include/hexcast/runtime.h").read_text(), re.M)
    assert exported == set(declared)
    namespaces = set(re.findall(r"hexcast::(\w+)::", call("nm", "-C", BUILD / "lib/libhexcast_runtime.so")))
    assert "runtime" in namespaces and not namespaces & {"aten", "torch", "quant", "compiler", "passes", "engine"}


@pytest.mark.parametrize("is_reranker", [False, True])
def test_the_search_in_c_gives_the_scores_of_sentence_transformers(prefix, tmp_path, is_reranker):
    query, texts = "which chip", ["the café", "runs fast " * 40]
    if is_reranker:
        wanted = save_reranker(tmp_path / "model", "xlm-roberta").predict([(query, text) for text in texts])
    else:
        model = save_embedder(tmp_path / "model", prompts={"query": "why ", "document": "texts "})
        wanted = model.similarity(model.encode_query(query), model.encode_document(texts))[0]
    flags = ["-m", CHIP, "-c", "16a16w", "--no_weight_sharing", "--emulate", 0]
    bundle = hexcast("embed", "build", "-a", tmp_path / "model", "-o", tmp_path / "bundle", *flags)["bundle"]
    lines = call(prefix / "app/search", bundle, QNN, query, *texts).splitlines()
    assert [float(line.split()[0]) for line in lines] == pytest.approx(wanted.tolist(), abs=0.005)
    assert [line.endswith("(cut)") for line in lines] == [False, True]


def test_the_transcriber_in_c_writes_what_the_command_does(prefix, speech_bundle, tmp_path):
    bundle = speech_bundle[1]
    result = hexcast("speech", "run", "-a", bundle, "--on", "emulator", "-i", *save_sounds(tmp_path, [1.7]))
    wanted = [f"{each['start']:.2f} {each['end']:.2f} {each['text']}" for each in result["transcripts"][0]["segments"]]
    assert wanted and call(prefix / "app/transcribe", bundle, QNN, input=sound(1.7, 0).tobytes()).splitlines() == wanted


def test_the_classifier_in_c_tells_a_square_from_a_cross(prefix, tmp_path):
    shapes = ROOT / "examples/shapes"
    words = ["-a", shapes / "shapes.pt2", "-i", shapes / "calibration.txt", "-m", CHIP, "-c", "16a8w", "-o", tmp_path]
    pte = hexcast("build", *words)["pte"]
    distance = (torch.arange(24) - 12).abs()
    square = torch.maximum(distance[:, None], distance) < 6
    cross = square & (torch.minimum(distance[:, None], distance) < 2)
    for image, label in ((square, 1), (cross, 3)):
        noisy = (255 * image + 60 * torch.randn(24, 24)).clamp(0, 255).byte()
        (tmp_path / "image.pgm").write_bytes(b"P5\n# A comment\n24 24\n255\n" + noisy.numpy().tobytes())
        assert call(prefix / "app/classify", pte, tmp_path / "image.pgm", QNN).startswith(f"class {label},")
    done = subprocess.run([prefix / "app/classify", shapes / "shapes.pt2", "x", QNN], capture_output=True, text=True)
    assert done.returncode == 1 and "is not an ExecuTorch program" in done.stderr


def test_the_chat_in_c_answers_each_message_of_a_t5_by_itself(prefix, t5_bundle):
    _, bundle = t5_bundle
    in_c = call(prefix / "app/chat", bundle, QNN, 48, input=b"the model\nwhich chips?\nthe model\n")
    words = ["llm", "run", "-a", bundle, "--on", "emulator", "--temperature", 0, "--prompt"]
    texts = [answer["text"] for answer in hexcast(*words, "the model", "which chips?")["answers"]]
    assert texts[0] and in_c.splitlines() == [*texts, texts[0]]


def test_the_chats_in_c_and_on_the_jvm_give_the_answers_of_llm_run(prefix, java, bundle):
    lines = "".join(f"{message}\n" for message in MESSAGES).encode()
    in_c = call(prefix / "app/chat", bundle, QNN, 12, input=lines)
    assert call(*java, "ChatExample", bundle, QNN, 12, input=lines) == in_c

    words = ["llm", "run", "-a", bundle, "--on", "emulator", "--temperature", 0, "--prompt", MESSAGES[0]]
    prompt_tokens = len(hexcast(*words, "--seq_len", 45)["answers"][0]["prompt_tokens"])
    first = hexcast(*words, "--seq_len", prompt_tokens + 12)["text"]
    assert first and in_c.startswith(first + "\n") and len(in_c) > len(first) + 2


def test_a_chat_on_the_jvm_tells_two_images_apart(java, vlm_bundle, tmp_path):
    vlm, bundle = vlm_bundle
    wanted = []
    for seed in (1, 2):
        photo = save_photo(tmp_path / f"{seed}.png", 50, 70, seed)
        (tmp_path / f"{seed}.rgb").write_bytes(Image.open(photo).tobytes())
        length = vlm.inputs([photo], ["which chips?"]).input_ids.shape[1] + 8
        words = ["llm", "run", "-a", bundle, "--on", "emulator", "--temperature", 0, "--seq_len", length]
        wanted.append(hexcast(*words, "--image", photo, "--prompt", "which chips?")["text"] + "\n")
    assert wanted[0] != wanted[1]
    assert call(*java, "JavaImageUser", QNN, bundle, 70, 50, *sorted(tmp_path.glob("*.rgb"))) == "".join(wanted)


def test_a_model_on_the_jvm_gives_the_outputs_of_execute(java, mixed, bundle, tmp_path):
    case, pte = mixed
    inputs = [tensor.numpy().tobytes() for sample in case.samples for tensor in sample]
    (tmp_path / "inputs").write_bytes(b"".join(inputs))
    printed = call(*java, "JavaUser", QNN, pte, tmp_path / "inputs", tmp_path / "outputs", bundle)
    wanted = [tensor.numpy().tobytes() for sample in case.execute(pte) for tensor in sample]
    assert (tmp_path / "outputs").read_bytes() == b"".join(wanted)
    assert printed.splitlines() == [
        "[forward]",
        "inputs_0 FLOAT32 [1, 3, 12, 12]",
        "inputs_1 FLOAT32 [1, 4]",
        "the model is closed",
        "2 cannot open absent.pte: No such file or directory",
        "cancelled after 3 tokens",
        "the listener failed",
        "the next answer has 2 tokens",
        "cancelled by another thread: true",
        "evicted: true",
    ]


def test_the_emulator_refuses_shared_weights_without_a_crash(prefix):
    bundle = ROOT / "tests/integration/released/0.1.0/bundle"
    done = subprocess.run([prefix / "app/chat", bundle, QNN], input="a\n", capture_output=True, text=True)
    assert done.returncode == 1 and "--no_weight_sharing" in done.stderr


def test_cycles_on_the_emulator_leave_nothing(mixed, bundle):
    for model, cycles in ((mixed[1], 20), (bundle, 2)):
        found = json.loads(call(BUILD / "bin/hexcast-load-cycles", model, QNN, cycles))
        assert found["handles_created"] >= 5 * cycles and found["own_allocations"] > 100 * cycles
        assert found["handles_left"] == found["own_bytes_left"] == found["files_left"] == 0


def test_a_decoded_token_allocates_nothing_and_copies_only_its_entries():
    rows = [json.loads(line) for line in call(BUILD / "bin/hexcast-decode-cost", 256).splitlines()]
    entry_bytes = 16 * 2 * 8 * 64 * 2
    assert [row["allocations"] for row in rows] == [0] * 5
    assert all(row["most_copied_bytes"] < 200_000 for row in rows[:4])
    assert all(row["mean_copied_bytes"] < 500_000 for row in rows)
    assert all(entry_bytes <= row["most_changed_bytes"] < entry_bytes + 1000 for row in rows[:3])
