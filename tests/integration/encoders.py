"""Tiny random embedding models and rerankers, saved by sentence-transformers with real kinds of tokenizers."""

import json
import random

import sentencepiece
import transformers
from sentence_transformers import CrossEncoder, SentenceTransformer
from sentence_transformers.sentence_transformer import modules
from sentencepiece import sentencepiece_model_pb2
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, trainers
from torch import nn

MAX_LENGTH = 48
TEXT = (
    "the a chip phone runs model fast slowly which is why naïve café über straße search finds texts 12 2024 don't "
    "привет мир книга 你好 世界 東京 ひらがな مرحبا नमस्ते ὀδυσσεύς 안녕 (really) well-known e.g. ! ? ,"
)
WORDS = TEXT.split()
HARD_TEXTS = [
    "",
    "chip",
    "  The   CAFÉ\tis\u00a0naïve, isn't it?!  ",
    "ὈΔΥΣΣΕΎΣ İstanbul Straße ǅ ﬁne ＡＢＣ ① ½ e\u0301 ｶﾞ",
    "你好世界，東京とひらがな。안녕 مرحبا नमस्ते",
    "zero\u200bwidth\u00adsoft \x07bell \ufffd 🙂👩‍👩‍👧 $5+<3>",
    "[SEP] and <pad> and <mask> and </s>, [MASK] <unk><unk>",
    "x" * 120 + " model",
    "[a, b]",
    "the phone runs fast " * 30,
]


def sentences(count, seed, most_words=14):
    choose = random.Random(seed)
    return [" ".join(choose.choices(WORDS, k=choose.randint(1, most_words))) for _ in range(count)]


def trained(model, trainer, normalizer, pre_tokenizer):
    tokenizer = Tokenizer(model)
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizer, pre_tokenizer
    tokenizer.train_from_iterator(sentences(300, 0), trainer)
    return json.loads(tokenizer.to_str())["model"]


def wordpiece(special):
    """The pieces are listed, as training breaks its ties at random."""
    words = [normalizers.BertNormalizer().normalize_str(word).strip() for word in WORDS]
    letters = sorted(set("".join(words) + "abcdefghijklmnopqrstuvwxyzT") - {" "})
    pieces = [*special, *letters, *(f"##{each}" for each in letters), "##ly", "##ing", *words[::2]]
    return {piece: token for token, piece in enumerate(dict.fromkeys(pieces))}


def nfkc_charsmap():
    proto = sentencepiece_model_pb2.ModelProto()
    proto.ParseFromString(sentencepiece.SentencePieceNormalizer(rule_name="nmt_nfkc").serialized_model_proto())
    return proto.normalizer_spec.precompiled_charsmap


def tokenizer_for(family):
    special = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
    if family in ("bert", "distilbert"):
        vocabulary = wordpiece(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"])
        return transformers.BertTokenizer(vocab=vocabulary, do_lower_case=family == "bert")
    if family == "mpnet":
        return transformers.MPNetTokenizer(vocab=wordpiece([*special, "[UNK]"]))
    if family == "roberta":
        alphabet = pre_tokenizers.ByteLevel.alphabet()
        trainer = trainers.BpeTrainer(vocab_size=400, special_tokens=special, initial_alphabet=alphabet)
        model = trained(models.BPE(), trainer, None, pre_tokenizers.ByteLevel(add_prefix_space=False))
        return transformers.RobertaTokenizer(vocab=model["vocab"], merges=list(map(tuple, model["merges"])))
    trainer = trainers.UnigramTrainer(vocab_size=150, special_tokens=special, unk_token="<unk>")
    model = trained(models.Unigram(), trainer, normalizers.NFKC(), pre_tokenizers.Metaspace())
    vocabulary = list(map(tuple, model["vocab"]))
    return transformers.XLMRobertaTokenizer(vocab=vocabulary, _spm_precompiled_charsmap=nfkc_charsmap())


def save_transformer(folder, family, model_class=transformers.AutoModel, length=MAX_LENGTH, **settings):
    tokenizer = tokenizer_for(family)
    tokenizer.model_max_length = length
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 64}
    if family == "distilbert":
        sizes = {"dim": 32, "n_layers": 2, "n_heads": 2, "hidden_dim": 64}
    sizes |= {"vocab_size": len(tokenizer), "max_position_embeddings": length + 2}
    config = transformers.AutoConfig.for_model(family, pad_token_id=tokenizer.pad_token_id, **sizes, **settings)
    model = model_class.from_config(config)
    for name, parameter in model.named_parameters():
        nn.init.normal_(parameter, 1 if "norm.weight" in name.lower() else 0, 0.15)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


def save_embedder(folder, family="bert", pooling="mean", later=(), length=MAX_LENGTH, **settings):
    """Returns the model as sentence-transformers loads it from the folder."""
    first = modules.Transformer(save_transformer(folder / "plain", family, length=length))
    SentenceTransformer(modules=[first, modules.Pooling(32, pooling), *later], **settings).save(
        str(folder), create_model_card=False
    )
    return SentenceTransformer(str(folder))


def save_reranker(folder, family="bert", num_labels=1, **settings):
    classifier = transformers.AutoModelForSequenceClassification
    return CrossEncoder(save_transformer(folder, family, classifier, num_labels=num_labels, **settings))


def edit_json(file, **changes):
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))
