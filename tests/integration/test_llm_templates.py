"""Jinja's filters, tests and tags and Python's methods in chat templates, against transformers' own renderer."""

import pytest
import transformers
from decoders import Saved, byte_tokenizer, random_model, save_tokenizer
from harness import failure, hexcast

PROMPT = ' l\'école  ÜBER-straße ǆ ﬁn\x1f(ΟΔΟΣ ΣΑΣ.) İı 12 3x\n\nb\r\n日本🙂 "q"\\\u00a0'
OPENING = """{% set s = messages[0].content %}
{% set n = [3, 1.5, -2, 3] %}
{% set d = {'b': 1, 'A': [none, true], 2: 'é'} %}
{% set people = [{'name': 'b', 'at': {'age': 7}}, {'name': 'C', 'at': {'age': 3}, 'x': 1},
                 {'name': 'a', 'at': {'age': 7}}] %}"""
EXPRESSIONS = r"""
s | upper, s | lower, s | title, s | capitalize, s.title(), s.strip().capitalize(), s.casefold()
s.split(), s.split(None, 2), s.rsplit(maxsplit=1), s.split(' '), s.rsplit(' ', 2), ''.split(), s.splitlines(), s.splitlines(true)
s.partition('-'), s.rpartition('?'), s.strip(), s.lstrip(" l"), s | trim, s.removeprefix(' l'), s.removesuffix('x')
s.find('Ü'), s.rfind('Σ'), s.find('e', 8), s.index('1'), s.count('Σ'), s.find('?'), s.startswith(('x', 'l'), 1), s.endswith('é', 0, 4)
s.replace('Σ', '', 1), 'ab'.replace('', '-'), s | replace(12, 3), '-'.join(['a', 'b']), s | length, s[3], s[-4:], s[::-3]
'é'.center(4, '*'), 'é'.ljust(3), 'é'.rjust(3), '-5'.zfill(4), 'ab' | center(5), s | wordcount, s | truncate(20), s | truncate(9, true, '…', 0)
'12'.isdigit(), '²'.isdigit(), 'é'.isalpha(), 'é1'.isalnum(), ' '.isspace(), ''.isspace(), 'É1'.isupper(), 'é' is lower, 'é'.isascii()
s | indent, s | indent(2, true, true), 'a\n' | indent('> '), '=' * 3, 2 * [1], '\101\x41\u00e9\U0001F642\q'
'%s: %d%% %5.2f %-3s| %03d %r' % ('é', 2.9, 1 / 3, 'é', 7, 'a'), '%(b)s' % d, '%s!' % n, '%s-%s' | format(1, 2)
'{} {!r} {x:>4} {{}} {:.1f} {:03d}'.format('a', 'b', 2.25, 5, x='日本'), '{1}{0}'.format(1, none)
n, d, (1,), (), [s], 1e-5, 1e16, 100.0, 1_000, 7 // -2, -7 % 3, 7.5 // 2, 2 ** 3 ** 2, -2 ** 2, 2 ** -1, +1, - - 1, true + 1
1 < 2 < 2, 1 == 1.0, 'a' not in s, [1, 2] < [1, 3], 2 in d, '2' in d, d[2], d.get('z'), d.get('z', 0), [[1, 2]].0.1
d | tojson, d | tojson(indent=2), [[], {}] | tojson(indent=0), s | tojson(ensure_ascii=true), people[1] | tojson(separators=(',', ':'), sort_keys=true)
n | sort, n | sort(reverse=true), n | unique | list, n | min, n | max, n | sum, n | reverse | list, n | batch(3, 0) | list, n.index(-2), n.count(3)
people | sort(attribute='name') | join(',', attribute='name'), people | max(attribute='at.age'), people | sum(attribute='at.age')
people | map(attribute='x', default=0) | list, ['a b'] | map('replace', ' ', '_') | first, people[0] | dictsort, d | items | list, d.keys() | list
people | selectattr('at.age', '>', 3) | list | length, people | rejectattr('x') | list | length, n | select('lt', 2) | list, none | select | list
'yes' if [] | select else 'no', [] | first is undefined, missing | length, missing | default(none), '' | default('x', true), missing ~ 1
'12' | int, ' 4.7 ' | int, 'x' | int(5), 'ff' | int(base=16), '1e2' | float, none | float, 2.5 | round, 2.675 | round(2), 2.1 | round(0, 'ceil'), -3 | abs
6 is divisibleby 3, 1 is sameas true, none is sameas none, 1.0 is float, true is integer, 3 is odd, 1 is in n, d is sequence, 1 is not iterable
range(5, 0, -2) | list, dict(people[0], name=1), dict([('a', 1)]), raise_exception is defined, eos_token, bos_token is defined
""".strip().splitlines()  # noqa: E501
STATEMENTS = [
    "{% macro add(into, step=2) %}{% set into.sum = into.sum + step %}{% endmacro %}"
    "{% set a = namespace(sum=1) %}{% set b = a %}{{ add(b) }}{{ add(a, step=5) }}{{ a.sum }} {{ add is defined }}",
    "{% macro each(items) %}{% for i in items %}{{ caller(i) }}{% endfor %}{% endmacro %}"
    "{% call(x) each(n) %}<{{ x }}>{% endcall %}",
    "{% for (k, v) in d.items() %}{{ loop.cycle('a', 'b') }}{{ k }}{{ v }}{% endfor %}"
    "{% for x in 1, 2 %}{{ x }}{% endfor %}",
    "{% filter upper | trim %} é {% endfilter %}"
    "{% set t | title %}{% set inner = 1 %}a b{% endset %}{{ t }}{{ inner }}",
    "{% with a = 1, b = 2 %}{{ a + b }}{% endwith %}{{ a is number }}{% set p, q = 'xy' %}{{ q }}",
    "a\n  {% raw %}\n{{ b }} {% if %}\n  {% endraw %}\nc {#+ d +#}\ne\u00a0 {{- 1 -}} \u2003f { g\rh",
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    model = random_model(num_hidden_layers=1, max_position_embeddings=8192)
    return Saved.of(tmp_path_factory.mktemp("model"), model).folder


def words_for(folder, template, length=64):
    save_tokenizer(folder, template=OPENING + template)
    return ["llm", "run", "-a", folder, "--on", "float", "--prompt", PROMPT, "--max_seq_len", length]


@pytest.mark.parametrize(
    "template", ["{{ " + line + " }}" for line in EXPRESSIONS] + STATEMENTS, ids=lambda each: each[:30]
)
def test_a_template_gives_the_text_of_transformers(folder, template):
    judge = transformers.PreTrainedTokenizerFast(tokenizer_object=byte_tokenizer(), eos_token="<|im_end|>")
    messages = [{"role": "user", "content": PROMPT}]
    wanted = judge.apply_chat_template(messages, chat_template=OPENING + template, tokenize=False)
    found = hexcast(*words_for(folder, template, len(judge(wanted).input_ids) + 4))["answers"][0]["prompt_tokens"]
    assert judge.decode(found) == wanted


@pytest.mark.parametrize(
    ("expression", "words"),
    [
        ("s + 1", "a string and an int"),
        ("s.split(1)", "split(): needs a string"),
        ("s | trim(side='left')", "the argument side"),
        ("n.append(1)", "change a list"),
        ("s | wordwrap", "the filter wordwrap"),
        ("s < 1", "cannot compare"),
        ("1 // 0", "has no value"),
        ("'{:,}'.format(1)", "the format ,"),
        ("s * 10 ** 12", "too much work"),
        ("[namespace()]", "holds a namespace"),
    ],
)
def test_a_fault_in_a_template_is_named(folder, expression, words):
    message = failure(*words_for(folder, "{{ " + expression + " }}"))
    assert "the chat template" in message and words in message
