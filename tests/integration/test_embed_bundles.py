"""Bundles of embedding models and rerankers: on the host engine, the emulator and a device, and in apps."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from encoders import HARD_TEXTS, save_embedder, save_reranker, sentences
from harness import CHIP, PROGRAM, failure, hexcast
from sentence_transformers.sentence_transformer import modules

TEXTS = sentences(30, 2) + HARD_TEXTS


def cosines(a, b):
    return torch.cosine_similarity(torch.as_tensor(a), torch.as_tensor(b)).numpy()


def embed(bundle, folder, *flags, texts=TEXTS):
    return np.load(hexcast("embed", "run", "-a", bundle, "--text", *texts, "-o", folder, *flags)["file"])


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    torch.manual_seed(0)
    folder = tmp_path_factory.mktemp("embedder")
    model = save_embedder(folder / "model", "mpnet", later=[modules.Normalize()])
    words = ["-a", folder / "model", "-m", CHIP, "-o", folder / "bundle", "--emulate", 2]
    return model, hexcast("embed", "build", *words)


def test_a_bundle_is_right_on_the_host_and_the_emulator(built, tmp_path):
    model, result = built
    assert result["lengths"] == [32, 48] and result["shares_weights"] and not result["on_cpu"]
    assert not result["warnings"]
    wanted = model.encode(TEXTS)
    for flags in ([], ["--on", "emulator"]):
        found = embed(result["bundle"], tmp_path, *flags)
        assert cosines(wanted, found).mean() > 0.999 and cosines(wanted, found).min() > 0.995
        assert np.allclose(np.linalg.norm(found, axis=1), 1)
    assert cosines(wanted, embed(result["bundle"], tmp_path, "--on", "float")).min() > 0.999999


def test_eval_gives_the_cosines_and_the_top_10(built, tmp_path):
    model, result = built
    texts = list(dict.fromkeys(sentences(40, 3)))
    figures = hexcast("embed", "eval", "-a", result["bundle"], "--text", *texts)
    wanted, found = model.encode(texts), embed(result["bundle"], tmp_path, texts=texts)
    assert figures["mean_cosine"] == pytest.approx(cosines(wanted, found).mean(), abs=1e-6)
    assert figures["worst_text"] == cosines(wanted, found).argmin()
    nearest = [np.argsort(-rows @ rows.T)[:, 1:11] for rows in (wanted, found)]
    shared = [len(set(a) & set(b)) for a, b in zip(*nearest, strict=True)]
    assert figures["top10_agreement"] == pytest.approx(np.mean(shared) / 10, abs=0.003)

    torch.manual_seed(1)
    save_embedder(tmp_path / "other", "mpnet", later=[modules.Normalize()])
    assert "has other weights" in failure(
        "embed", "eval", "-a", result["bundle"], "--text", "a", "--float", tmp_path / "other"
    )


def test_a_bundle_holds_no_path_and_no_other_task_replaces_it(built, tmp_path):
    bundle = Path(built[1]["bundle"])
    for name in ("embed.json", "tokenizer.json", "model.pte"):
        assert str(bundle.parent).encode() not in (bundle / name).read_bytes()
    assert "another task" in failure("llm", "build", "-a", tmp_path, "-m", CHIP, "-o", bundle)
    assert "is a bundle for `hexcast embed`" in failure("llm", "run", "-a", bundle, "--prompt", "a")
    assert "is a bundle for `hexcast embed`" in failure("speech", "run", "-a", bundle, "-i", tmp_path)
    model = bundle.parent / "model"
    assert "a folder of its own" in failure("embed", "build", "-a", model, "-m", CHIP, "-o", model)
    assert "at most 48" in failure("embed", "build", "-a", model, "-m", CHIP, "--lengths", 64, status=2, cwd=tmp_path)


def test_a_target_out_of_reach_ends_with_3_and_leaves_no_stale_method(built, tmp_path):
    bundle = Path(built[1]["bundle"])
    shutil.copytree(bundle, tmp_path / "again")
    words = ["-a", bundle.parent / "model", "-m", CHIP, "-o", tmp_path / "again", "--lengths", 8, "--emulate", 0]
    hexcast("embed", "build", *words, "--target_sqnr", 120, status=3)
    assert not list((tmp_path / "again").glob("tokens_[34]*"))


@pytest.mark.slow
def test_python_returns_arrays_and_writes_no_file(built, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(Path(PROGRAM).parents[1] / "package")
    monkeypatch.chdir(tmp_path)
    import hexcast as module

    model, result = built
    texts = ["two\nlines", "1", "chip"]
    assert cosines(model.encode(texts), module.embed.run(result["bundle"], texts).embeddings).min() > 0.998
    assert not list(tmp_path.iterdir())
    with pytest.raises(module.UsageError, match="one string"):
        module.embed.run(result["bundle"], "chip")


@pytest.mark.slow
def test_a_reranker_runs_on_a_device_and_in_stock_executorch(built, tmp_path, phone, stock):
    model = save_reranker(tmp_path / "model", sbert_ce_default_activation_function="torch.nn.Identity")
    pairs = [(query, passage) for query in sentences(4, 4, 4) for passage in sentences(5, 5)]
    (tmp_path / "pairs.txt").write_text("".join(f"{query}\t{passage}\n" for query, passage in pairs))
    words = ["-a", tmp_path / "model", "-m", CHIP, "-i", tmp_path / "pairs.txt", "--no_weight_sharing", "--emulate", 2]
    result = hexcast("embed", "build", *words, "-o", tmp_path / "bundle")
    wanted = model.predict(pairs)
    job = ["-a", result["bundle"], "-i", tmp_path / "pairs.txt"]
    embeddings = hexcast("embed", "run", "-a", built[1]["bundle"], "--text", "a", "-o", tmp_path)["file"]
    scores = np.load(hexcast("embed", "run", *job, "-o", tmp_path, *phone.flags)["file"])
    assert Path(embeddings).exists()
    assert np.abs(scores - wanted).max() < 0.02
    figures = hexcast("embed", "eval", *job, "--on", "emulator")
    assert figures["largest_difference"] == pytest.approx(np.abs(scores - wanted).max(), abs=1e-5)
    same_best = scores.reshape(4, 5).argmax(1) == wanted.reshape(4, 5).argmax(1)
    assert (figures["queries"], figures["best_agreement"]) == (4, same_best.mean())

    inputs = model.tokenizer(*pairs[0], padding="max_length", max_length=48, return_tensors="pt")
    sample = [inputs[name].int() for name in ("input_ids", "attention_mask", "token_type_ids")]
    assert float(stock.run(result["pte"], [sample], "tokens_48")[0][0]) == pytest.approx(wanted[0], abs=0.02)
