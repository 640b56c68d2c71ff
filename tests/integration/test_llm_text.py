"""Tokenizers and chat templates, against Hugging Face's own."""

import base64
import itertools
import json
import random

import pytest
import tiktoken
import tokenizers
import transformers
from decoders import TEXT, Saved, byte_tokenizer, random_model, save_as_on_windows, save_tokenizer
from harness import failure, hexcast
from tokenizers import AddedToken, Regex, decoders, models, normalizers, pre_tokenizers, processors, trainers
from transformers.convert_slow_tokenizer import bytes_to_unicode

WORDS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"  # noqa: E501
PIECES = [
    "the",
    " model",
    "'S",
    "2024",
    "٣",
    " ",
    "  ",
    "\n",
    "\t",
    "\r\n",
    "é",
    "e\u0301",
    "日本",
    "🙂",
    "\u00a0",
    "!?",
    "<s>",
]
CONTEXT = ["--on", "float", "--max_seq_len", 2048]


def mixed_text():
    return "Hi " + "".join(random.Random(0).choices(PIECES + TEXT.read_text().split()[:20], k=300))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    model = random_model(vocab_size=1024, num_hidden_layers=1, max_position_embeddings=2048)
    return Saved.of(tmp_path_factory.mktemp("model"), model).folder


def run(folder, length, *flags):
    return hexcast("llm", "run", "-a", folder, *CONTEXT, "--seq_len", length, "--ignore_eos", "--seed", 1, *flags)


def trained(normalizer=None, splitter=None, decoder=None, by_bytes=True):
    tokenizer = tokenizers.Tokenizer(models.BPE())
    tokenizer.normalizer, tokenizer.pre_tokenizer, tokenizer.decoder = normalizer, splitter, decoder
    specials = ["<unk>", "<s>"] + [f"<0x{byte:02X}>" for byte in range(256)] * (not by_bytes)
    alphabet = pre_tokenizers.ByteLevel.alphabet() * by_bytes
    tokenizer.train(
        [str(TEXT)], trainers.BpeTrainer(vocab_size=700, special_tokens=specials, initial_alphabet=alphabet)
    )
    tokenizer.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 1)])
    stages = json.loads(tokenizer.to_str())
    stages["added_tokens"] = stages["added_tokens"][:2]
    if not by_bytes:
        stages["model"] |= {"byte_fallback": True, "unk_token": "<unk>", "fuse_unk": True}
    tokenizer = tokenizers.Tokenizer.from_str(json.dumps(stages))
    tokenizer.add_tokens([AddedToken("!?", lstrip=True, rstrip=True, normalized=False)])
    return tokenizer


def bytes_after(*splitters, regex=False):
    return pre_tokenizers.Sequence([*splitters, pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=regex)])


def spaces_decoder():
    return decoders.Sequence(
        [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1, 0)]
    )


TOKENIZERS = {
    "smollm2": lambda: trained(None, bytes_after(pre_tokenizers.Digits(True), regex=True), decoders.ByteLevel()),
    "qwen": lambda: trained(
        normalizers.NFC(), bytes_after(pre_tokenizers.Split(Regex(WORDS), "isolated")), decoders.ByteLevel()
    ),
    "phi4": lambda: trained(
        None, bytes_after(pre_tokenizers.Split(Regex(WORDS), "removed", True)), decoders.ByteLevel()
    ),
    "llama2": lambda: trained(
        normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]), None, spaces_decoder(), False
    ),
    "mistral": lambda: trained(None, pre_tokenizers.Metaspace("▁", "first", False), spaces_decoder(), False),
    "gemma": lambda: trained(
        normalizers.Replace(" ", "▁"), pre_tokenizers.Split(" ", "merged_with_previous"), spaces_decoder(), False
    ),
}


@pytest.mark.parametrize("name", TOKENIZERS)
def test_ids_equal_hugging_faces(folder, name):
    tokenizer = TOKENIZERS[name]()
    save_tokenizer(folder, tokenizer, template=None, eos_token=None)
    wanted = tokenizer.encode(mixed_text()).ids
    [found] = run(folder, len(wanted) + 40, "--prompt", mixed_text())["answers"]
    assert found["prompt_tokens"] == wanted
    # A random model emits broken characters. Hugging Face replaces whole runs of them, so only the rest is compared.
    text = tokenizer.decode(found["tokens"])
    if isinstance(tokenizer.decoder, decoders.ByteLevel):
        assert found["text"].replace("\ufffd", "") == text.replace("\ufffd", "")


def test_llama_3s_tokenizer_model(folder, tmp_path):
    bytes_of = {letter: byte for byte, letter in bytes_to_unicode().items()}
    spellings = sorted(byte_tokenizer().get_vocab(), key=byte_tokenizer().token_to_id)[2:]
    ranks = {bytes(bytes_of[letter] for letter in each): rank for rank, each in enumerate(spellings)}
    file = tmp_path / "tokenizer.model"
    file.write_text("".join(f"{base64.b64encode(token).decode()} {rank}\n" for token, rank in ranks.items()))
    places = {"<|begin_of_text|>": 0, "<|start_header_id|>": 6, "<|end_header_id|>": 7, "<|eot_id|>": 9}
    specials = {name: len(ranks) + place for name, place in places.items()}
    encoding = tiktoken.Encoding("", pat_str=WORDS, mergeable_ranks=ranks, special_tokens=specials)
    chat = (
        f"<|begin_of_text|><|start_header_id|>user<|end_header_id|>\n\n{mixed_text().strip()}<|eot_id|>"
        "<|start_header_id|>assistant<|end_header_id|>\n\n"
    )
    wanted = encoding.encode(chat, allowed_special="all")
    flags = ["--tokenizer_model", file, "--prompt", mixed_text()]
    assert run(folder, len(wanted) + 1, *flags)["answers"][0]["prompt_tokens"] == wanted
    save_as_on_windows(file)
    assert run(folder, len(wanted) + 1, *flags)["answers"][0]["prompt_tokens"] == wanted


ELABORATE = r"""{#- The constructs of today's templates. -#}
{%- macro turn(role, text, close=true) -%}
  {{- '<|im_start|>' ~ role | upper ~ '\n' + text -}}{{ eos_token if close }}
{% endmacro -%}
{%- set state = namespace(last_user=-1, seen=[]) %}
{%- if tools %}{{ tools | dictsort }}{% endif %}
{%- if messages[0]['role'] == 'system' %}
    {%- set rules, rest = (messages[0].content | trim, messages[1:]) %}
{%- elif strftime_now is defined %}
    {%- set rules = "It is " + strftime_now("%Y") %}
    {%- set rest = messages %}
{%- endif %}
{{ turn("system", rules.replace('a', 'A', 1)) }}
{% for message in rest[::-1] if message.role in ['user', "tool"] %}
    {% set state.last_user = rest | length - 1 - loop.index0 %}
    {% break %}
{% endfor %}
{% for message in rest %}
    {% if (message.role == 'user') != (loop.index0 % 2 == 0) %}{{ raise_exception('out of turn') }}{% endif %}
    {% if message.content is string and not message.content.startswith(('<x', '<y')) and 'z' not in message %}
{{ turn(message.role, message.content.split('</think>')[-1].lstrip('\n '), close=not loop.last or 1 < 2) }}
    {%+ endif %}
{% endfor %}
{{ {'last': state.last_user, 'roles': rest | selectattr('role', 'equalto', 'user') | map(attribute='role') | list} | tojson }}
{% if add_generation_prompt and enable_thinking | default(none) is none %}<|im_start|>assistant{% endif %}
"""  # noqa: E501


@pytest.mark.parametrize("system", ["", " Act as a guide. "])
def test_a_chat_is_formatted_as_by_transformers(folder, system):
    save_tokenizer(folder, template=ELABORATE)
    (folder / "generation_config.json").write_text(json.dumps({"eos_token_id": list(range(0, 1024, 8))}))
    reference = transformers.PreTrainedTokenizerFast(tokenizer_object=byte_tokenizer(), eos_token="<|im_end|>")
    prompts = ["\n {{ 1 + 1 }} is {% no %} code", "<think>a</think> héllo"]
    flags = ["--prompt", *prompts, "--system_prompt", system, "--temperature", 9, "--seed", 3]
    answers = hexcast("llm", "run", "-a", folder, *CONTEXT, *flags)["answers"]
    messages = [{"role": "system", "content": system}] * bool(system)
    for prompt, found in zip(prompts, answers, strict=True):
        messages.append({"role": "user", "content": prompt})
        text = reference.apply_chat_template(
            messages, chat_template=ELABORATE, add_generation_prompt=True, tokenize=False
        )
        assert found["prompt_tokens"] == byte_tokenizer().encode(text).ids
        messages.append({"role": "assistant", "content": found["text"]})


@pytest.mark.parametrize(
    "template",
    [
        "{{ " + "(" * 100_000 + " }}",
        "{{ 1" + " + 1" * 100_000 + " }}",
        "{% if true %}" * 100_000,
        "{% macro again() %}{{ again() }}{% endmacro %}{{ again() }}",
        "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}",
        "{% set n = namespace(a='a') %}{% for i in range(99) %}{% set n.a = n.a ~ n.a %}{% endfor %}",
        "{{ range(99999) | join(range(99999) | join) }}",
        "{{ range(0, 2" + "0" * 75 + ") | length }}",
        "{{ [1] | tojson(indent=2000000000) }}",
    ],
    ids=["brackets", "operators", "blocks", "recursion", "loops", "growth", "join", "number", "indent"],
)
def test_a_template_without_end_is_refused(folder, template):
    save_tokenizer(folder, template=template)
    assert "the chat template" in failure("llm", "run", "-a", folder, *CONTEXT, "--prompt", "a")


def test_a_pattern_without_text_is_refused(folder):
    save_tokenizer(folder)
    stages = json.loads((folder / "tokenizer.json").read_text())
    stages["normalizer"] = {"type": "Replace", "pattern": {}, "content": "a"}
    (folder / "tokenizer.json").write_text(json.dumps(stages))
    assert "'Regex' not found" in failure("llm", "run", "-a", folder, *CONTEXT, "--prompt", "a")


def test_a_templates_own_complaint_and_an_unknown_tag_are_named(folder):
    for template, words in [
        ("{{ raise_exception('No system role') }}", "No system role"),
        ("{% block a %}", "tag block"),
    ]:
        save_tokenizer(folder, template=template)
        assert words in failure("llm", "run", "-a", folder, *CONTEXT, "--prompt", "a")


def older_llama():
    """As transformers 4 wrote it: the normalizer marks the spaces, which the class of release 5 does in its own way."""
    tokenizer = TOKENIZERS["llama2"]()
    tokenizer.add_special_tokens(["</s>", "<|im_start|>", "<|im_end|>"])
    return tokenizer


def by_id(first, *tokens):
    return {"added_tokens_decoder": {str(first + place): token for place, token in enumerate(tokens)}}


LLAMA = {"tokenizer_class": "LlamaTokenizerFast"}
NEW_TOKENS = by_id(
    700,
    {"content": "<tool>", "special": True, "lstrip": True},
    {"content": "<end>", "rstrip": True, "normalized": False},
    {"content": "emo", "single_word": True},
)
OLDER_FILES = {
    "added_tokens.json": {"<end>": 701, "<tool>": 700},
    "special_tokens_map.json": {
        "pad_token": {"content": "<pad>", "lstrip": True},
        "additional_special_tokens": ["emo"],
    },
}
# The model type, the tokenizer, tokenizer_config.json's settings, and further files.
SETTINGS = {
    "not legacy": ("llama", older_llama, LLAMA | {"legacy": False}, {}),
    "legacy": ("llama", older_llama, LLAMA | {"legacy": True}, {}),
    "no prefix": ("llama", older_llama, LLAMA | {"add_prefix_space": False}, {}),
    "bos and eos": ("llama", older_llama, LLAMA | {"add_bos_token": False, "add_eos_token": True}, {}),
    "only the listed tokens": ("llama", older_llama, LLAMA | NEW_TOKENS, {}),
    "byte-level llama": ("llama", TOKENIZERS["qwen"], LLAMA, {}),
    "code llama": ("llama", older_llama, {"tokenizer_class": "CodeLlamaTokenizer"}, {}),
    "mistral": ("mistral", older_llama, LLAMA | {"legacy": False}, {}),
    "phi3": ("phi3", older_llama, LLAMA | by_id(2, {"content": "<|im_end|>", "rstrip": True, "special": True}), {}),
    "gemma": ("gemma3_text", TOKENIZERS["gemma"], {"tokenizer_class": None, "boi_token": "<tool>"}, {}),
    "qwen2": ("qwen2", TOKENIZERS["smollm2"], NEW_TOKENS | {"eos_token": "<end>"}, {}),
    "qwen3": ("qwen3", TOKENIZERS["smollm2"], {"add_prefix_space": True}, {}),
    "gpt2": ("llama", TOKENIZERS["smollm2"], {"tokenizer_class": "GPT2Tokenizer", "add_prefix_space": True}, {}),
    "gpt2 by its type": ("gpt2", TOKENIZERS["qwen"], {"tokenizer_class": None}, {}),
    "codegen": ("llama", TOKENIZERS["qwen"], {"tokenizer_class": "CodeGenTokenizer"}, {}),
    "granite": ("granite", TOKENIZERS["qwen"], {"tokenizer_class": "GPT2Tokenizer"}, {}),
    "gemma 2": ("gemma2", TOKENIZERS["gemma"], {"tokenizer_class": None}, {}),
    "listed tokens": ("llama", TOKENIZERS["qwen"], NEW_TOKENS, {}),
    "extra tokens": ("llama", TOKENIZERS["qwen"], {"extra_special_tokens": ["<end>", "<tool>"]}, {}),
    "older files": ("llama", older_llama, {}, OLDER_FILES),
    "spelled out": ("llama", older_llama, {"split_special_tokens": True}, {}),
}


@pytest.mark.parametrize("name", SETTINGS)
def test_a_tokenizers_settings_give_the_ids_of_transformers(tmp_path, name):
    family, make_tokenizer, settings, files = SETTINGS[name]
    Saved.of(
        tmp_path, random_model(family, vocab_size=1024, num_hidden_layers=1, head_dim=16, max_position_embeddings=2048)
    )
    save_tokenizer(tmp_path, make_tokenizer(), **settings)
    for file, content in files.items():
        (tmp_path / file).write_text(json.dumps(content))
    prompt = "the  <tool> mo<end>  emo themo emo, <pad> e\u0301 1616  16<s>the</s> no<|im_end|> ha<|endoftext|>"
    judge = transformers.AutoTokenizer.from_pretrained(tmp_path)
    chat = judge.apply_chat_template([{"role": "user", "content": prompt}], add_generation_prompt=True)
    for flags, wanted in (([], chat.input_ids), (["--raw"], judge(prompt).input_ids)):
        assert run(tmp_path, len(wanted) + 20, "--prompt", prompt, *flags)["answers"][0]["prompt_tokens"] == wanted


def test_the_markers_of_thinking_stay_in_an_answer_so_that_the_template_can_drop_it(tmp_path):
    tokenizer = byte_tokenizer()
    tokenizer.add_special_tokens(["<|channel>", "<channel|>"])
    script = [tokenizer.token_to_id(text) for text in ("?", "<|channel>", "a", "<channel|>", "b", "<|im_end|>")]
    # This model's blocks add nothing, and its LM head answers each token of the script with the next.
    model = random_model(num_hidden_layers=1, vocab_size=tokenizer.get_vocab_size())
    for weight in model.model.layers.parameters():
        weight.zero_()
    for token, following in itertools.pairwise(script):
        model.lm_head.weight[following] = 10 * model.model.embed_tokens.weight[token]
    model.save_pretrained(tmp_path)
    template = "{% for message in messages %}{{ message.content.split('<channel|>')[-1] }}{% endfor %}"
    save_tokenizer(tmp_path, tokenizer, template)
    words = ["-a", tmp_path, "--on", "float", "--temperature", 0, "--max_seq_len", 64]
    first, second = hexcast("llm", "run", *words, "--prompt", "x?", "--prompt", "y?")["answers"]
    assert first["text"] == "<|channel>a<channel|>b"
    assert tokenizer.decode(second["prompt_tokens"]) == "x?by?"


def test_an_unknown_tokenizer_class_is_refused(folder):
    save_tokenizer(folder, tokenizer_class="CohereTokenizer")
    assert "CohereTokenizer" in failure("llm", "run", "-a", folder, *CONTEXT, "--prompt", "a")


def test_a_declared_token_that_the_model_lacks_is_named(folder):
    save_tokenizer(folder, extra_special_tokens=[f"<{number}>" for number in range(1024)])
    assert "the model has only 1024" in failure("llm", "run", "-a", folder, *CONTEXT, "--prompt", "<1023>")
