"""Exact overrides from the user's own examples, sentence by sentence."""

import hashlib
from collections.abc import Iterable

from scout_guard.errors import ConfigurationError
from scout_guard.inputs import Channel, Span
from scout_guard.reading import BARRIER, View, read
from scout_guard.reading.windows import sentences
from scout_guard.routing.anchors import LEARNED, Anchor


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


class Overrides:
    def __init__(self, anchors: Iterable[Anchor]) -> None:
        self._benign: dict[Channel, set[str]] = {"data": set(), "user": set()}
        self._attacks: dict[Channel, list[set[str]]] = {"data": [], "user": []}
        for anchor in anchors:
            if anchor.category == LEARNED:
                content = set(_sentences(read(anchor.text).text))
                if anchor.label:
                    self._attacks[anchor.channel].append(content)
                else:
                    self._benign[anchor.channel] |= content

    def apply(self, view: View, channel: Channel) -> list[Span]:
        """Take learned sentences out of the view, and return the attacks' spans in the source.

        Only the very sentences are cleared, so whatever stands among them is still scanned. An
        attack needs all its sentences present, or its greeting would flag every mail.
        """
        benign, attacks = self._benign[channel], self._attacks[channel]
        if not benign and not attacks:
            return []
        found = _sentences(view.text)
        hostile = {sentence for attack in attacks if attack <= found.keys() for sentence in attack}
        spans = [view.locate(*span) for sentence in hostile for span in found[sentence]]
        known = sorted(span for s in found.keys() & (benign | hostile) for span in found[s])
        view.apply((start, end, None) for start, end in known)
        return spans


def _sentences(text: str) -> dict[str, list[Span]]:
    """Each normalised sentence, with the places where it stands."""
    found: dict[str, list[Span]] = {}
    for start, end in sentences(text):
        sentence = text[start:end].replace(BARRIER, " ")
        if key := " ".join(sentence.casefold().split()):
            span = (end - len(sentence.lstrip()), start + len(sentence.rstrip()))
            found.setdefault(key, []).append(span)
    return found
