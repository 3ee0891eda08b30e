"""Before 3.11.5, as on Debian 12, Python keeps what a possessive group's failed last try consumed.

Matches then end in the wrong place, and a search can loop for ever. An atomic group gives it back.
"""

import re
from importlib import import_module
from pathlib import Path
from re._constants import ATOMIC_GROUP, POSSESSIVE_REPEAT
from re._parser import SubPattern, parse

import pytest

ROOT = Path(__file__).parent.parent


def is_unsafe(node):
    if isinstance(node, tuple) and node[0] is POSSESSIVE_REPEAT:
        body = node[1][2]
        is_character = body.getwidth() == (1, 1) and len(body) == 1
        if not is_character and [kind for kind, _ in body] != [ATOMIC_GROUP]:
            return True
    return isinstance(node, SubPattern | tuple | list) and any(map(is_unsafe, node))


def unsafe_patterns():
    for file in (ROOT / "scout_guard").rglob("*.py"):
        if re.search(r"[*+?}]\+.*[\"']", file.read_text()) and "re.compile" in file.read_text():
            module = import_module(".".join(file.relative_to(ROOT).with_suffix("").parts))
            for name, value in vars(module).items():
                if isinstance(value, re.Pattern) and is_unsafe(parse(value.pattern, value.flags)):
                    yield f"{file.name}: {name}"


@pytest.mark.parametrize(("pattern", "unsafe"), [("a|((?:b?c)*+)", True), ("(?>b?c)*+d++", False)])
def test_the_check_tells_them_apart(pattern, unsafe):
    assert is_unsafe(parse(pattern)) == unsafe


def test_every_possessive_group_is_atomic():
    assert list(unsafe_patterns()) == [], "write (?>...)*+ in place of (?:...)*+"
