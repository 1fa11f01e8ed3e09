"""Chat templates beside Jinja, as Transformers sets it up."""

import random
from pathlib import Path

import pytest
from transformers.utils.chat_template_utils import _compile_jinja_template

TOKENIZER = str(Path(__file__).parents[1] / "tokenizer/seeds/bpe.json")
CALL = {"function": {"name": "add", "arguments": {"a": 1.5, "B": [True, None, "é'\n"]}}}
MESSAGES = [
    {"role": "system", "content": " Be brief.\u00a0\n"},
    {"role": "user", "content": 'Café <b> "日本" 🙂'},
    {"role": "assistant", "content": "<think>\nhm\n</think>\n\nYes.", "tool_calls": [CALL]},
    {"role": "user", "content": [{"type": "text", "text": "a"}, {"type": "image"}]},
]
VARIABLES = {"m": MESSAGES[1], "s": MESSAGES[1]["content"], "call": CALL, "tools": None}

EXPRESSIONS = r"""
1 + 2 * 3 - 4 ~ 5 if false else 7 // 2
[-7 // 2, -7 % 3, 7 % -3, 7 / 2, 2 * 1.5, -(3), 1e-5, 1e16, 100.0, true + 1, '-' * 3]
1 ~ 2 * 3 ~ none ~ nothing ~ [1] ~ true
[1 < 2, 'a' >= 'b', 1 == 1.0, [1, 'a'] != [1, 'a'], {'a': 1, 'b': 2} == {'b': 2, 'a': 1}]
[1 <= 2 < 3, 1 < m | length < 2, '2.5' | float, 'x' | float, 2 | float]
(m.role == 'user') != (3 % 2 == 0)
[not 1 == 2, not nothing, 0 or '' or 'x', 1 and [] and 2, 'a' if nothing]
['é' in s, 'role' in m, 3 not in [1, 2], 'a' in nothing, 'x' in ('x', 'y')]
[s[3], s[-1], s[1:5], s[::-1], s[-3:], s[:100], s[5:2], s[8:1:-3], s | length]
[messages[1:] | length, messages[-1].role, messages.0.role, messages[9] is defined]
'a\tb\\c\u00e9\x41' "it's" '"'
[m.nothing is defined, none.a is undefined, tools is none, s is string, m is mapping]
[s is iterable, 1 is iterable, m is sequence, 1.5 is number, true is integer, 0 is false]
[3 is odd, 3 is not even, 2 is eq 2, 2 is in [1], 1 is lt(2), true is boolean, 1.0 is float]
messages[0].content | trim ~ '|' ~ '..a.' | trim('.')
[s | upper, s | lower, 'ab cD' | capitalize, "it's a-b c_d" | title, "it's a-b".title()]
[nothing | default('x'), '' | default('x'), '' | d('x', true), none | default('x')]
call | tojson
call | tojson(indent=2)
[[], {}, s] | tojson(indent=0, ensure_ascii=true)
call | tojson(separators=(',', ':'), sort_keys=true)
call ~ [s, "'", '\u00a0\x01'] | string
messages | map(attribute='role') | map('upper') | join(', ')
messages | selectattr('role', 'equalto', 'user') | list | length
messages | rejectattr('tool_calls') | join('/', attribute='role')
messages | map(attribute='tool_calls.0.function.name') | list if false else [call] | join
[call] | map(attribute='function.name') | list
messages | map(attribute='name', default='-') | list
[[0, 1, 2] | select | list, [1, 2, 3] | reject('odd') | list, nothing | select | list]
[[1, 2] | first, [1, 2] | last, [1, 2] | reverse | list, 'ab' | reverse, m | list]
call.function.arguments | dictsort | map('first') | list
[' 12 ' | int, 'x' | int, 2.9 | int, 'a.b.c' | replace('.', '--', 1)]
messages[2].content.split('</think>')[-1].lstrip('\n')
[' a  b '.split(), 'a,,b,'.split(','), 'a b c '.split(none, 1), ''.split(','), ' a '.rstrip()]
[s.startswith('Caf'), s.endswith(('x', '🙂')), '-'.join(['a', 'b']), s.replace('a', 'aa')]
[m.get('role'), m.get('x'), m.get('x', 1), m.keys() | list, m.values() | list]
[range(3) | list, range(5, 0, -2) | list, dict(a=1), strftime_now('%%') ]
""".strip().splitlines()

STATEMENTS = [
    "{% for a in 'xyz' %}{{ loop.index }}{{ loop.index0 }}{{ loop.revindex }}{{ loop.first }}"
    "{{ loop.last }}{{ loop.length }}{{ loop.previtem }}{{ loop.nextitem }};{% endfor %}",
    "{% for a in range(9) if a is odd %}{% if a == 3 %}{% continue %}{% elif a == 7 %}{% break %}"
    "{% else %}{{ a }}/{{ loop.length }}{% endif %} {% endfor %}",
    "{% for a in [] %}x{% else %}none{% endfor %}",
    "{% for k, v in m.items() %}{{ k }}={{ v }}{% endfor %}{% for (k, v) in m | items %}{{ k }}"
    "{% endfor %}",
    "{% set a = 1 %}{% for i in [1, 2] %}{{ a }}{% set a = a + i %}{{ a }}{% endfor %}{{ a }}",
    "{% if true %}{% set a, b = 1, 2 %}{% endif %}{{ a }}{{ b }}",
    "{% set ns = namespace(n=0) %}{% for x in messages %}{% set ns.n = ns.n + 1 %}{% endfor %}"
    "{{ ns.n }}",
    "{% set text %} a {{ 1 }} {% endset %}[{{ text | trim }}]",
    "{% macro f(n, end='!') %}{{ n }}{{ i }}{{ f(n - 1, end=end) if n else end }}{% endmacro %}"
    "{% for i in [7] %}{{ f(3) }}{{ f(1, '?') | length }}{% endfor %}",
    "{% set messages = messages[1:] %}{{ messages | length }}{{ {'a': {'b': 1}}.a.b }}",
    "a\r\n{% generation %}b{% endgeneration %}\r\n{# {{ c }} #}\nd\n\n",
]


def same(ask, template):
    expected = _compile_jinja_template(template).render(messages=MESSAGES, **VARIABLES)
    request = {"tokenizer": TOKENIZER, "messages": MESSAGES, "variables": VARIABLES}
    assert ask(template=template, **request) == expected, template


@pytest.mark.parametrize("template", ["{{ " + e + " }}" for e in EXPRESSIONS] + STATEMENTS)
def test_gives_what_jinja_does(ask, template):
    same(ask, template)


def test_strips_white_space_as_jinja_does(ask):
    draw = random.Random(0)

    def gap():
        return "".join(draw.choices([" ", "\n", "\t", "x", "  "], k=draw.randrange(4)))

    def tag(opening, body, closing):
        signs = ["", "", "-"] + ([] if opening == "{{" else ["+"])
        return f"{gap()}{opening}{draw.choice(signs)} {body} {draw.choice(signs)}{closing}{gap()}"

    for _ in range(300):
        inner = [tag("{{", "1", "}}"), tag("{#", "note", "#}"), tag("{%", "set a = 1", "%}")]
        body = "".join(draw.sample(inner, draw.randrange(4)))
        same(ask, tag("{%", "if true", "%}") + body + tag("{%", "endif", "%}"))


DOUBLING = (
    "{% set n = namespace(a=START) %}{% for i in range(99) %}{% set n.a = STEP %}{% endfor %}"
)


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        ("a\n{% include 'x' %}", "line 2 of the chat template: Firesteel lacks the tag 'include'"),
        ("\n\n{{ 1 | wordwrap }}", "line 3 .* lacks the filter 'wordwrap'"),
        ("{{ 1 is callable }}", "lacks the test 'callable'"),
        ("{{ 'a'.zfill(3) }}", "lacks the method 'zfill' of a string"),
        ("{{ [1] | tojson(default=1) }}", "lacks the argument 'default'"),
        ("{{ raise_exception('Roles must alternate') }}", "rejects the chat: 'Roles must"),
        ("{{ 'a' + unk_token }}", "'unk_token', which is undefined"),
        ("{% if true %}a", "expected 'endif', got its end"),
        ("{{ 'a }}", "a string is not closed"),
        ("{{ 1 // 0 }}", "division by zero"),
        ("{{ " + "(" * 999 + " }}", "nests deeper"),
        ("{{ 1" + " + 1" * 999 + " }}", "nests deeper"),
        ("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "nest too deeply"),
        ("{{ 'a' * 9999999999 }}", "more work than the limit"),
        ("{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}", "work"),
        (DOUBLING.replace("START", "'a'").replace("STEP", "n.a + n.a"), "more work"),
        (DOUBLING.replace("START", "1").replace("STEP", "[n.a, n.a]"), "nests deeper"),
        (DOUBLING.replace("START", "1").replace("STEP", "n"), "cannot keep a namespace"),
        pytest.param(" " * 1_000_001, "the limit is 1000000", id="long"),
    ],
    ids=lambda text: text[:20],
)
def test_refuses_by_name(ask, template, cause):
    with pytest.raises(ValueError, match=cause):
        ask(tokenizer=TOKENIZER, template=template, messages=[])
