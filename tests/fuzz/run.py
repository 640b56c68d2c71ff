"""Fuzzes each parser, from seeds that real programs write: run.py FUZZER HEXCAST SECONDS [PARSER...]."""

import base64
import io
import json
import os
import re
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from PIL import ExifTags, Image

TESTS = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(TESTS / "integration"))

from decoders import SIZES, TEMPLATE  # noqa: E402
from onnx_models import FUSED, node_tests, with_constants  # noqa: E402
from test_llm_text import ELABORATE  # noqa: E402
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors  # noqa: E402

ARCHIVES = TESTS / "integration/archives"
SHAPES = TESTS.parent / "examples/shapes"


def written(write):
    file = io.BytesIO()
    write(file)
    return file.getvalue()


def pickle_of(value):
    return zipfile.ZipFile(io.BytesIO(written(lambda file: torch.save(value, file)))).read("archive/data.pkl")


def turned_photo():
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    return written(lambda file: Image.new("L", (1, 1)).save(file, "JPEG", exif=exif))


def tokenizers():
    vocabulary = {text: number for number, text in enumerate(["a", "b", "ab", "Ġ", "▁", "<0x0A>", "<unk>"])}
    tokenizer = Tokenizer(models.BPE(vocabulary, [("a", "b")], unk_token="<unk>", byte_fallback=True))
    tokenizer.add_special_tokens(["<s>"])
    tokenizer.normalizer = normalizers.Sequence([normalizers.NFC(), normalizers.Replace(" ", "▁")])
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 7)])
    for splitter, decoder in [
        (pre_tokenizers.Sequence([pre_tokenizers.Digits(), pre_tokenizers.ByteLevel()]), decoders.ByteLevel()),
        (pre_tokenizers.Metaspace(), decoders.Sequence([decoders.ByteFallback(), decoders.Metaspace()])),
    ]:
        tokenizer.pre_tokenizer, tokenizer.decoder = splitter, decoder
        yield tokenizer.to_str()


def onnx_models():
    """ONNX's own operator tests, one for each kind of node, and the tests' models with fused and quantized ops."""
    by_kind = {
        repr(test.model.graph.node[0].attribute) + test.model.graph.node[0].op_type: test for test in node_tests()
    }
    models = [with_constants(test)[0] for test in by_kind.values()] + [make()[0] for make in FUSED.values()]
    return [model.SerializeToString() for model in models if model.ByteSize() < 20_000]


def seeds(hexcast, folder):
    samples = ["-i", SHAPES / "evaluation.txt", "-o", folder]
    pte = folder / "shapes_quantized.pte"
    for words in (["build", "-a", SHAPES / "shapes.pt2", "-m", "SM8750"], ["execute", "-a", pte, "--profile"]):
        subprocess.run([hexcast, *words, *samples], check=True, stdout=subprocess.DEVNULL)
    x = torch.ones(2, 3, 4)
    rope = {"rope_type": "llama3", "factor": 8, "low_freq_factor": 1, "high_freq_factor": 4}
    rule = '[[rule]]\nmodule = ["a.*"]\nscheme = "16a4w"\ncpu = true\n'
    return {
        "archive": [path.read_bytes() for path in [*ARCHIVES.glob("*.pt2"), SHAPES / "shapes.pt2"]],
        "config": [
            json.dumps(SIZES | {"model_type": family, "rope_scaling": scaling})
            for family in ("llama", "qwen2", "gemma3_text", "phi3")
            for scaling in (None, rope | {"original_max_position_embeddings": 32})
        ],
        "etdump": [(folder / "etdump.etdp").read_bytes()],
        "etrecord": [(folder / "etrecord.bin").read_bytes()],
        "exif": [turned_photo()],
        "graph": [zipfile.ZipFile(ARCHIVES / "torch-2.8.pt2").read("torch-2.8/models/model.json")],
        "labels": ["1\n" * 8, 'file,label\r\n"0.pt";2.0\n', "a\nclass,file,b\n1e0,00.npy,c\n", ",label\n0,2\n1,0\n"],
        "list": ['"a b.npz"\r\n# c\n', "y:='a b.npz' x:=a\\b", "a b.npz,a b.npz #"],
        "numpy": [written(lambda file, write=write: write(file, x.numpy().T)) for write in (np.save, np.savez)],
        "onnx": onnx_models(),
        "pickle": [pickle_of(value) for value in (x, {"a": (x[1:], 1.5)}, torch.nn.Linear(2, 2).state_dict())],
        "pte": [pte.read_bytes()],
        "ranked_tokens": ["".join(f"{base64.b64encode(bytes([byte])).decode()} {byte}\n" for byte in range(256))],
        "recipe": [(folder / "shapes_recipe.toml").read_text() + rule],
        "safetensors": [safetensors.torch.save({"a": x, "b": x.half()})],
        "template": [TEMPLATE, ELABORATE],
        "tokenizer": list(tokenizers()),
    }


def fuzz(fuzzer, parser, files, seconds):
    """Returns whether it found nothing. The corpus, the log and any finding stay beside the fuzzer."""
    folder = fuzzer.parents[1] / "fuzz" / parser
    (folder / "corpus").mkdir(parents=True, exist_ok=True)
    for number, data in enumerate(files):
        (folder / f"corpus/seed_{number}").write_bytes(data.encode() if isinstance(data, str) else data)
    command = [fuzzer, "corpus", f"-max_total_time={seconds}", "-timeout=10", "-rss_limit_mb=4096"]
    with (folder / "log").open("w") as log:
        done = subprocess.run(command, cwd=folder, env=os.environ | {"HEXCAST_PARSER": parser}, stderr=log)
    last = re.findall(r"^(?:Done|SUMMARY).*", (folder / "log").read_text(errors="replace"), re.MULTILINE)
    print(f"{parser}: {' '.join(last[-1:])}" + (f"; see {folder}" if done.returncode else ""), flush=True)
    return done.returncode == 0


if __name__ == "__main__":
    fuzzer, hexcast, seconds, *chosen = sys.argv[1:]
    fuzzer = Path(fuzzer).resolve()
    files = seeds(hexcast, fuzzer.parents[1] / "fuzz/seeds")
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        clean = list(pool.map(lambda parser: fuzz(fuzzer, parser, files[parser], seconds), chosen or files))
    sys.exit(0 if all(clean) else 1)
