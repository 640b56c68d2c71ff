"""Embedding models and rerankers in floats, against sentence-transformers. Any wrong token would change the result."""

import json

import numpy as np
import pytest
import torch
from encoders import HARD_TEXTS, edit_json, save_embedder, save_reranker, save_transformer, sentences
from harness import failure, hexcast, sqnr
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules

FAMILIES = ["bert", "distilbert", "mpnet", "roberta", "xlm-roberta"]


def in_floats(folder, *flags):
    result = hexcast("embed", "run", "-a", folder, "--on", "float", "-o", folder / "out", *flags)
    return np.load(result["file"]), result


def worst_db(wanted, found):
    assert found.dtype == np.float32 and found.shape == wanted.shape
    return min(sqnr([[torch.tensor(a)]], [[torch.tensor(b)]]) for a, b in zip(wanted, found, strict=True))


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.slow
def test_each_family_embeds_hard_texts(tmp_path, family):
    # MPNet's last bucket of distances begins at 91.
    model = save_embedder(tmp_path, family, later=[modules.Normalize()], length=100)
    texts = HARD_TEXTS + sentences(10, 1)
    found, result = in_floats(tmp_path, "--text", *texts)
    assert worst_db(model.encode(texts), found) > 80
    assert result["cut_texts"] == [i for i, text in enumerate(texts) if len(model.tokenizer(text)["input_ids"]) > 100]
    assert result["cut"] > 0 and "first 100 tokens" in result["warnings"][0]


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_reranks(tmp_path, family):
    model = save_reranker(tmp_path, family, num_labels=3 if family == "roberta" else 1)
    long = ["chip " * 40, "phone " * 40, "the " * 23, "a " * 70, "model " * 60]
    pairs = list(zip(HARD_TEXTS, reversed(HARD_TEXTS), strict=True)) + [(a, b) for a in long for b in long]
    found, _ = in_floats(tmp_path, "--query", *(query for query, _ in pairs), "--text", *(text for _, text in pairs))
    assert worst_db(model.predict(pairs), found) > 80


@pytest.mark.parametrize("pooling", ["cls", "max", "mean_sqrt_len_tokens", ("cls", "mean")])
def test_pooling_dense_layers_and_prompts_come_from_the_checkpoint(tmp_path, pooling):
    later = [modules.Dense(64 if isinstance(pooling, tuple) else 32, 24), modules.Normalize()]
    prompts = {"query": "which is ", "document": "the texts "}
    model = save_embedder(
        tmp_path, "bert", pooling, later, prompts=prompts, default_prompt_name="query", truncate_dim=16
    )
    for flags, keywords in (([], {}), (["--prompt_name", "document"], {"prompt_name": "document"})):
        assert (
            worst_db(model.encode(HARD_TEXTS, **keywords), in_floats(tmp_path, "--text", *HARD_TEXTS, *flags)[0]) > 80
        )
    words = ["embed", "run", "-a", tmp_path, "--on", "float", "--text", "a", "--prompt_name", "passage"]
    assert "only document, query" in failure(*words, status=2)


def test_the_settings_of_older_releases_count(tmp_path):
    save_embedder(tmp_path, "distilbert")
    (tmp_path / "1_Pooling/config.json").write_text('{"word_embedding_dimension": 32, "pooling_mode_cls_token": true}')
    (tmp_path / "sentence_bert_config.json").write_text('{"max_seq_length": 12, "do_lower_case": true}')
    wanted = SentenceTransformer(str(tmp_path)).encode(HARD_TEXTS)
    assert worst_db(wanted, in_floats(tmp_path, "--text", *HARD_TEXTS)[0]) > 80


def test_a_file_gives_a_row_for_each_line_however_it_was_saved(tmp_path):
    save_transformer(tmp_path, "bert")
    lines = ["the café", "", "runs\tfast"]
    wanted = SentenceTransformer(str(tmp_path)).encode(lines)
    file = tmp_path / "texts.txt"
    for start, separator, end in (("", "\n", "\n"), ("\ufeff", "\r\n", ""), ("", "\r", "\r")):
        file.write_bytes((start + separator.join(lines) + end).encode())
        assert worst_db(wanted, in_floats(tmp_path, "-i", file)[0]) > 80
    for content, cause in (
        (b"", "has no text"),
        (b"a\ncaf\xe9", "line 2: is not UTF-8"),
        ("a".encode("utf-16"), "UTF-16"),
    ):
        file.write_bytes(content)
        assert cause in failure("embed", "run", "-a", tmp_path, "--on", "float", "-i", file, "-o", tmp_path / "out")


def test_what_hexcast_lacks_is_refused(tmp_path):
    save_embedder(tmp_path)
    changes = [
        ("config.json", {"model_type": "llama"}, "has the model_type llama"),
        ("config.json", {"position_embedding_type": "relative_key"}, "lacks position_embedding_type"),
        ("config.json", {"hidden_size": 48}, "but config.json implies"),
        ("config.json", {"num_hidden_layers": 3}, "lacks the tensor encoder.layer.2"),
        ("1_Pooling/config.json", {"pooling_mode": "lasttoken"}, "lacks the pooling mode lasttoken"),
        ("1_Pooling/config.json", {"include_prompt": False}, "lacks include_prompt"),
        ("tokenizer_config.json", {"truncation_side": "left"}, "lacks truncation_side"),
        ("sentence_bert_config.json", {"query_length": 8}, "lacks query_length"),
    ]
    words = ["embed", "run", "-a", tmp_path, "--on", "float", "--text", "a", "-o", tmp_path / "out"]
    for name, change, cause in changes:
        before = (tmp_path / name).read_text()
        edit_json(tmp_path / name, **change)
        assert cause in failure(*words)
        (tmp_path / name).write_text(before)
    listed = json.loads((tmp_path / "modules.json").read_text())
    (tmp_path / "modules.json").write_text(
        json.dumps([*listed, {"type": "sentence_transformers.models.CNN", "path": "2"}])
    )
    assert "lacks the module sentence_transformers.models.CNN" in failure(*words)
    assert "is not a bundle" in failure("embed", "run", "-a", tmp_path, "--text", "a")
