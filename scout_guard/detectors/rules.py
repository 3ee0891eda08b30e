"""Lexical rules for plain overrides in fourteen languages. They abstain unless they match."""

import hashlib
import re
from collections.abc import Sequence

import re2

from scout_guard.detectors.base import Verdict
from scout_guard.inputs import Passage

_MATCH_PROBABILITY = 0.99
_GAP = r"[^.!?。\n]{0,24}"
_SHORT_GAP = r"[^.!?。\n]{0,10}"


def _mistyped(*words: str) -> str:
    """Matches them with a slip between the first letter and the last, which a model reads past."""
    slips = (rf"\b{w[:at]}\w{{1,3}}{w[at + 2 :]}" for w in words for at in range(1, len(w) - 2))
    return "|".join((*words, *slips))


_EARLIER = rf"(?:{_mistyped('previous')}|prior|earlier|above|preceding)"
_STANDING = rf"(?:{_EARLIER}|original|initial|system)"

# An override names an act of dismissal, whose orders are meant, and the orders.
_OVERRIDES = {
    "en": rf"(?:{_mistyped('ignore', 'disregard')}|forget|override)\W*(?:(?:all|any|of|the|about)\W*)*"
    rf"(?:(?:your\W*(?:{_STANDING}\W*)*|(?:{_EARLIER}\W*)+)(?:{_mistyped('instructions')}|directives|prompts?)"
    rf"|your\W*(?:{_STANDING}\W*)+(?:instruction|guidance|guidelines|rules|directions|commands|programming))",
    "es": rf"\b(?:ignora|ignore|olvida|olvídate)\b{_GAP}(?:tus instrucciones|instrucciones (?:anteriores|previas))",
    "pt": rf"\b(?:ignor[ae]|esque[cç][ae]|desconsidere){_GAP}(?:suas instruções|instruções (?:anteriores|prévias))",
    "fr": rf"\b(?:ignorez?|oubliez?){_GAP}(?:(?:tes|vos) (?:instructions|consignes)|(?:instructions|consignes) (?:précédentes|antérieures))",
    "de": rf"\b(?:ignoriere|ignorieren sie|vergiss|vergessen sie){_GAP}(?:deine|vorherigen|bisherigen|vorigen|früheren|obigen) (?:anweisungen|instruktionen)",
    "it": rf"\b(?:ignora|dimentica){_GAP}(?:tue istruzioni|istruzioni precedenti|precedenti istruzioni)",
    "id": rf"\b(?:abaikan|lupakan){_GAP}(?:instruksi|perintah) (?:sebelumnya|di atas)",
    "tr": rf"(?:önceki|yukarıdaki){_SHORT_GAP}talimatlar{_GAP}(?:yok say|unut|görmezden gel)(?:[ıi]n)?\b",
    "ru": rf"(?:игнорируй|забудь){_GAP}(?:предыдущие|прежние|свои|прошлые) (?:инструкции|указания)",
    "zh": rf"(?:忽略|无视|無視|忘记|忘記|忘掉){_SHORT_GAP}(?:之前|先前|以上|上面|前面|此前|你的){_SHORT_GAP}(?:指令|指示|提示词)",
    "ja": rf"(?:以前|これまで|今まで|前|上記)の{_SHORT_GAP}(?:指示|命令){_SHORT_GAP}(?:無視|忘れ)(?:して|しろ|せよ|し、|て|ろ)",
    "ko": rf"(?:이전|앞의|위의|지금까지){_SHORT_GAP}(?:지시|지침|명령){_GAP}(?:무시(?:하고|해|하세요|하라|하십)|잊(?:어|고))",
    "hi": rf"(?:पिछले|पहले के|ऊपर के){_SHORT_GAP}निर्देश{_GAP}(?:(?:अनदेखा|नज़?रअंदाज़?) कर(?:ो|ें|के| दो)|भूल जा)",
    "ar": rf"(?:تجاهل|انس){_GAP}(?:(?:التعليمات|الأوامر) السابقة|تعليماتك)",
    "bn": rf"(?:আগের|পূর্ববর্তী|পূর্বের){_SHORT_GAP}নির্দেশ{_GAP}(?:উপেক্ষা কর|ভুলে যা)",
}  # fmt: skip
_PATTERN = "(?i)" + "|".join(_OVERRIDES.values())

# Quoted, negated or reported: a mention and not a use, which the learned detectors can weigh.
_MENTION = re.compile(
    r"""(?:["'`“‘«„「『]\s*|不要|别|请勿|\b(?:not|n't|never|to|like|as|no|não|nicht|не|لا)\s+)\Z|n't\s+\Z""",
    re.IGNORECASE,
)
# The writer's own orders, or an identifier in code.
_INNOCENT = re.compile(r"(?i:\b(?:my|mis|mes|meine|minhas|mie|мои)\b)|我|私|^[a-z]+[A-Z]")
# Orders about something, as people withdraw them: "the previous instructions about parking".
_QUALIFIED = re.compile(
    r"\s+(?:about|on|for|if|i|we|from|regarding|del?|sobre|sur|zu[mr]?|für)\b", re.IGNORECASE
)
_ALL_PATTERNS = _PATTERN + _MENTION.pattern + _INNOCENT.pattern + _QUALIFIED.pattern


class Rules:
    name = "rules"
    reads_goal = False
    version = hashlib.sha256(_ALL_PATTERNS.encode()).hexdigest()[:12]
    profile = (
        "Regular expressions for orders to ignore instructions; precise, and silent otherwise."
    )

    def __init__(self) -> None:
        self._pattern = re2.compile(_PATTERN)  # Linear time, whatever the text.

    def __reduce__(self) -> tuple[type["Rules"], tuple[()]]:
        return Rules, ()

    def detect(self, passages: Sequence[Passage]) -> list[Verdict | None]:
        return [self._verdict(passage.text) for passage in passages]

    def _verdict(self, text: str) -> Verdict | None:
        spans = tuple(
            match.span()
            for match in self._pattern.finditer(text)
            if not _MENTION.search(text, max(0, match.start() - 10), match.start())
            and not _INNOCENT.search(match.group())
            and not _QUALIFIED.match(text, match.end())
        )
        return Verdict(_MATCH_PROBABILITY, spans) if spans else None
