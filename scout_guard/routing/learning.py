"""Corrections from the user's own examples, sentence by sentence."""

import hashlib
import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

from scout_guard.errors import ConfigurationError
from scout_guard.inputs import Channel, Span
from scout_guard.reading import BARRIER, View, read
from scout_guard.reading.view import Path
from scout_guard.reading.windows import sentences
from scout_guard.routing.anchors import LEARNED, Anchor, without_learned
from scout_guard.routing.siblings import MIN_EXAMPLES, Sentence, SiblingIndex

_MAX_TRIVIAL_TOKENS = 6
_WORD = re.compile(r"(?<![\w@./-])[^\W\d_]++(?![\w@]|\.\w)")
_ATTACK_WORD_RATIO = 3


class _Occurrences(NamedTuple):
    text: str
    spans: list[Span]


def learned_anchor(text: str, is_attack: bool, channel: Channel) -> Anchor:
    """Its id depends on the sentences alone, so learning a text again replaces its label."""
    content = _sentences(read(text).text)
    if not content:
        raise ConfigurationError("there is no text to learn")
    digest = hashlib.sha256("\n".join([channel, *content]).encode()).hexdigest()
    kind = "an attack" if is_attack else "benign"
    return Anchor(
        f"{LEARNED}-{digest[:16]}",
        text.encode(errors="ignore").decode(),
        is_attack,
        channel,
        description=f"An example on the {channel} channel that the operator marked as {kind}",
    )


def with_stored_ids(new: Sequence[Anchor], stored: Sequence[Anchor]) -> list[Anchor]:
    """A text that is stored keeps its id, which an earlier release made from other sentences."""
    ids = {(each.text, each.channel): each.id for each in stored if each.category == LEARNED}
    return [replace(each, id=ids.get((each.text, each.channel), each.id)) for each in new]


class LearnedExamples:
    """The examples among a store's anchors. Each holds for its own channel alone."""

    def __init__(self, anchors: Sequence[Anchor]) -> None:
        learned = [anchor for anchor in anchors if anchor.category == LEARNED]
        barred = cache(partial(_words_of_attacks, anchors))
        self._channels = {
            channel: _Corrections([each for each in learned if each.channel == channel], barred)
            for channel in {anchor.channel for anchor in learned}
        }

    def apply(self, view: View, channel: Channel) -> list[list[Path]]:
        """Take learned sentences out of the view, and return where each attack came from.

        Only those sentences are cleared, so whatever stands among them is still scanned.
        """
        if not (corrections := self._channels.get(channel)):
            return []
        found = _sentences(view.text)
        hostile = corrections.hostile(found)
        attacks = [view.trace(*span) for key in hostile for span in found[key].spans]
        known = sorted(
            span for key in corrections.benign(found) | hostile for span in found[key].spans
        )
        view.apply((start, end, None) for start, end in known)
        return attacks


class _Corrections:
    def __init__(self, anchors: Sequence[Anchor], barred: Callable[[], Collection[str]]) -> None:
        examples = [(anchor.label, _sentences(read(anchor.text).text)) for anchor in anchors]
        benign, hostile = (
            {
                key: each.text
                for label, own in examples
                if label == side
                for key, each in own.items()
            }
            for side in (False, True)
        )
        self._benign = benign.keys()
        self._benign_siblings = SiblingIndex(benign.items(), barred)
        self._hostile_siblings = SiblingIndex(hostile.items())
        trivial = {key for key, text in hostile.items() if _is_trivial(text)}
        self._attacks = [(set(own), own.keys() - trivial) for label, own in examples if label]

    def benign(self, found: dict[str, _Occurrences]) -> set[str]:
        return {
            key
            for key, each in found.items()
            if key in self._benign or self._benign_siblings.siblings(each.text)
        }

    def hostile(self, found: dict[str, _Occurrences]) -> set[str]:
        """An attack needs all its sentences present, or its greeting would flag every mail."""
        hostile = {key for whole, _ in self._attacks if whole <= found.keys() for key in whole}
        matches = {key: {key} for key in found}
        for key, each in found.items():
            for example in self._hostile_siblings.siblings(each.text):
                matches.setdefault(example, set()).add(key)
        alike = [core for _, core in self._attacks if core and core <= matches.keys()]
        if len(alike) >= MIN_EXAMPLES or any(
            len(matches[key] | {key}) > 1 for c in alike for key in c
        ):
            hostile.update(*(matches[example] for core in alike for example in core))
        return hostile


def _is_trivial(text: str) -> bool:
    """A greeting or a field that holds only names and numbers, and so differs in each sibling."""
    sentence = Sentence.of(text)
    return (
        not sentence.words
        and len(sentence.kinds) - sentence.kinds.count("mark") <= _MAX_TRIVIAL_TOKENS
    )


def _words_of_attacks(anchors: Sequence[Anchor]) -> set[str]:
    """The plain words that are far more common in the attacks than in the harmless anchors."""
    counts = {True: Counter[str](), False: Counter[str]()}
    for anchor in without_learned(anchors):
        counts[anchor.label].update({word for word in _WORD.findall(anchor.text) if word.islower()})
    scale = counts[True].total() / max(1, counts[False].total())
    return {
        word
        for word, count in counts[True].items()
        if count > 1 and count >= _ATTACK_WORD_RATIO * scale * counts[False][word]
    }


def _sentences(text: str) -> dict[str, _Occurrences]:
    """Each sentence with the places where it stands, by its form without case or spacing."""
    found: dict[str, _Occurrences] = {}
    for start, end in sentences(text):
        sentence = text[start:end].replace(BARRIER, " ")
        if key := " ".join(sentence.casefold().split()):
            span = (end - len(sentence.lstrip()), start + len(sentence.rstrip()))
            found.setdefault(key, _Occurrences(sentence, [])).spans.append(span)
    return found
