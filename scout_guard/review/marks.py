"""Teaches a guard the verdict on a group."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from scout_guard.errors import ConfigurationError
from scout_guard.guard import Guard
from scout_guard.reading import BARRIER, read
from scout_guard.review.groups import Group
from scout_guard.routing.anchors import Anchor
from scout_guard.routing.learning import LearnedExamples

Mark = Literal["harmless", "attack"]

MOST_EXAMPLES = 30
"""For one mark. The guard knows the rest of a template from these, and a person can read them."""
_MOST_CHECKED = 1000


class MarkResult(NamedTuple):
    taught: Sequence[str]
    covered: int
    """How many of the checked texts the learned examples now settle as marked."""
    checked: int


def require_texts(group: Group) -> None:
    if not group.has_findings:
        raise ConfigurationError(f"group {group.id} has no finding, so there is no text to learn")
    if not group.texts:
        raise ConfigurationError(
            f"group {group.id} was logged without excerpts, so there is no text to learn. Set "
            "audit_excerpts and mark it when it comes again, or find its text with --show and "
            "give that to `scout-guard learn`"
        )


def mark_group(guard: Guard, group: Group, mark: Mark) -> MarkResult:
    """Learn the commonest texts that are not settled yet, so that marking again goes on."""
    require_texts(group)
    texts = group.texts[:_MOST_CHECKED]
    learned = _learned_from(group, guard.learned())
    contrary = [anchor.text for anchor in learned if _mark_of(anchor) != mark]
    unsettled = _unsettled(guard, group, texts, mark)
    taught = list(dict.fromkeys([*contrary, *unsettled[:MOST_EXAMPLES]]))
    guard.learn_many(taught, "attack" if mark == "attack" else "benign", channel=group.channel)
    return MarkResult(taught, len(texts) - len(_unsettled(guard, group, texts, mark)), len(texts))


def unmark_group(guard: Guard, group: Group) -> int:
    """Forget the examples that came from a group, and return how many there were."""
    anchors = _learned_from(group, guard.learned())
    for anchor in anchors:
        guard.forget(anchor.id)
    return len(anchors)


def marks_on(groups: Sequence[Group], learned: Sequence[Anchor]) -> dict[str, Mark]:
    """By the group's id. Where it has both marks, the attack wins, as it does in a scan."""
    return {
        group.id: _mark_of(max(own, key=lambda anchor: anchor.label))
        for group in groups
        if (own := _learned_from(group, learned))
    }


def _learned_from(group: Group, learned: Sequence[Anchor]) -> list[Anchor]:
    texts = set(group.texts)
    return [each for each in learned if each.text in texts and each.channel == group.channel]


def _mark_of(anchor: Anchor) -> Mark:
    return "attack" if anchor.label else "harmless"


def _unsettled(guard: Guard, group: Group, texts: Sequence[str], mark: Mark) -> list[str]:
    """Asks the examples and not a scan, which passes a stray request out of its document anyway."""
    examples = LearnedExamples(guard.store.anchors())

    def is_settled(text: str) -> bool:
        view = read(text)
        is_attack = bool(examples.apply(view, group.channel))
        is_cleared = not view.text.replace(BARRIER, "").strip()
        return is_attack if mark == "attack" else is_cleared and not is_attack

    return [text for text in texts if not is_settled(text)]
