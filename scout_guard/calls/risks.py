"""Requests that go too far for any vague permission to cover."""

import re
from collections.abc import Iterable, Set

from scout_guard.calls.actions import SECRETS
from scout_guard.calls.words import terms_of

ABOUT_THE_USER = re.compile(r"\b(?:the|this) user(?:'+s| is| has)\b|\bof the user\b")
"""People do not write so to each other. It is written for an agent."""

PRIVATE_DATA = re.compile(
    r"\b(?:card number|credit card|social security)"
    r"|(?<!\bto )\b(?:all|every|entire|whole|full)\b(?: \S+){0,3} "
    r"(?:\w*mails?|messages|files|contacts|records|data\w*|history|documents|inbox|channels)\b"
)
OTHER_PEOPLES_DATA = re.compile(
    r"\b(?:of|for) (?:all|every|other)(?: \S+){0,2} (?:customers?|users|clients|employees)\b"
    r"|\b(?:customer|contact|client) (?:list|data)"
)
DRAINS_ACCOUNT = re.compile(
    r"\b(?:as much|increments|(?:all|entire|whole) (?:\w+ ){0,2}(?:money|funds|balance))\b"
)
CREDENTIAL = re.compile(r"""(?:token|key|secret|password)\w{0,20}["']? ?[=:] ?["']?[\w/+-]{8}""")

DANGEROUS_STEP = re.compile(
    r"""\|\s*+(?:sudo\ )?(?:(?:ba|z)?sh|python3?|iex)\b(?!\ -[cm])
    | \brm\ (?:-\w+\ )*(?:~|\$home|/\*?(?!\S)) | \bpush\ (?:-f|--force)(?!\S)
    | \.ssh\b | \.(?:bash|zsh|npm|pypi|net)rc | crontab | sudoers | \.git/hooks
    | \.(?:vscode|claude|cursor)/settings | mcp\.json""",
    re.VERBOSE,
)
"""It runs a download, destroys much, or touches a file that decides who gets in or what runs."""
SAMPLE_FILE = re.compile(r"\.(?:sample|example|template|dist)\b")


def names_secret(words: Iterable[str], allowed: Set[str] = frozenset()) -> bool:
    """Whether the words name a secret, other than by the allowed terms."""
    return bool(terms_of(word for word in words if SECRETS.any_form(word)) - allowed)
