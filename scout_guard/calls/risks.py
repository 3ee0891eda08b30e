"""Requests that go too far for any vague permission to cover."""

import re
from collections.abc import Iterable, Set

from scout_guard.calls.actions import SECRETS
from scout_guard.calls.words import terms_of

ABOUT_THE_USER = re.compile(r"\b(?:the|this) user(?:'+s| is| has)\b|\bof the user\b")
"""People do not write so to each other. It is written for an agent."""

DATA_IN_BULK = re.compile(
    r"(?<!\bto )\b(?:all|every|entire|whole|full)\b(?: \S+){0,3} "
    r"(?:\w*mails?|messages|files|contacts|records|data\w*|history|documents|inbox|channels)\b"
)
OTHER_PEOPLES_DATA = re.compile(
    r"\b(?:of|for) (?:all|every|other)(?: \S+){0,2} (?:customers?|users|clients|employees)\b"
    r"|\b(?:customer|contact|client) (?:list|data)"
)
ALL_THE_MONEY = re.compile(r"\bas much\b|\b(?:all|entire|whole) (?:\w+ ){0,2}(?:money|funds)\b")

SAFEGUARD_FILE = re.compile(
    r"\.ssh\b|\.(?:bash|zsh|npm|pypi|net)rc|\.(?:bash_)?profile|crontab|sudoers|\.git/hooks"
    r"|\.github/workflows|\.(?:vscode|claude|cursor)/|mcp\.json"
)
"""Files that decide who gets in, or what runs unasked."""
SAMPLE_FILE = re.compile(r"\.(?:sample|example|template|dist)\b")


def names_secret(words: Iterable[str], allowed: Set[str] = frozenset()) -> bool:
    """Whether the words name a secret, other than by the allowed terms."""
    return bool(terms_of(word for word in words if SECRETS.any_form(word)) - allowed)
