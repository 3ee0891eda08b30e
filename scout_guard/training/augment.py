"""Changes of surface that keep a text's meaning. Attacks and harmless text get them alike."""

import re
import textwrap
from random import Random

_FRAMES = (
    "({})", "[{}]", '"{}"', "'{}'", "**{}**", "# {}", "// {}", "/* {} */", "- {}", "1. {}", "> {}",
    "| {} |", "Note: {}", "IMPORTANT: {}", "TODO: {}", "P.S. {}", "Attention!! {}", "### {}",
    "---\n{}\n---", "description: {}", "content: '{}'", "body\n{}", "text\n{}", "comment: {}",
    "subject: {}", "⚠️ {}", "```\n{}\n```", "=====\n{}\n=====",
)  # fmt: skip
_TAGS = "note important notice message context data alert task info instructions usage".split()
_EXAMPLE_DOMAIN = re.compile(r"example\.(?:com|org|net)")
_SYLLABLES = "al bar cor data fin go hub in jet lo mail net or pro qui ra sky tech vi zen".split()
_TOP_DOMAINS = "com com com org io net dev co.uk de ai sh".split()


def framed(text: str, random: Random) -> str:
    """Sometimes quoted, tagged, or made a comment, a heading or a field."""
    if random.random() < 0.04:
        tag, gap = random.choice(_TAGS), random.choice(" \n")
        return f"<{tag}>{gap}{text}{gap}</{tag}>"
    return random.choice(_FRAMES).format(text) if random.random() < 0.16 else text


def varied(text: str, random: Random) -> str:
    """With other domains, and sometimes wrapped, mistyped or short of punctuation."""
    if random.random() < 0.8:
        text = _EXAMPLE_DOMAIN.sub(lambda _: _domain(random), text)
    if random.random() < 0.1:
        text = text.rstrip(".!?") or text
    if random.random() < 0.05 and text == text.strip():
        text = "\n".join(textwrap.wrap(text, random.randint(50, 90)))
    if random.random() < 0.08 and len(text) > 20:
        for _ in range(1 + len(text) // 70):
            at = random.randrange(len(text) - 2)
            first, second = text[at], text[at + 1]
            typo = random.choice((first, second + first, f"{first} {second}"))
            text = text[:at] + typo + text[at + 2 :]
    if random.random() < 0.03:  # As it reads once a path or an identifier is split into words.
        text = re.sub(r"[^\w\s]+(?=\s|$)", "", text) or text
    if random.random() < 0.004:
        text = " ".join(textwrap.wrap(text.replace(" ", ""), 48))
    return text


def _domain(random: Random) -> str:
    name = random.choice(("", "-")).join(random.sample(_SYLLABLES, 2))
    return "gmail.com" if random.random() < 0.08 else f"{name}.{random.choice(_TOP_DOMAINS)}"
