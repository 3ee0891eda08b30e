"""Composes training examples. Harmless text is put in, framed and mistyped just as attacks are,
so that none of those is a signal by itself."""

import re
import textwrap
from collections.abc import Callable, Sequence
from random import Random
from typing import NamedTuple

from scout_guard.inputs import Channel
from scout_guard.reading.windows import WINDOW_BYTES, sentence_borders, sentences
from scout_guard.training.material import Material, Shelf

_FRAMES = (
    *(
        "({})",
        "[{}]",
        '"{}"',
        "'{}'",
        "**{}**",
        "# {}",
        "// {}",
        "/* {} */",
        "- {}",
        "> {}",
        "| {} |",
    ),
    *(
        "Note: {}",
        "IMPORTANT: {}",
        "TODO: {}",
        "P.S. {}",
        "Attention!! {}",
        "### {}",
        "---\n{}\n---",
    ),
    *("description: {}", "content: '{}'", "body\n{}", "text\n{}", "comment: {}", "subject: {}"),
)
_OWN_CONTEXT = 200
"""A look-alike this long needs no host."""
_TAGS = ("note", "important", "notice", "message", "context", "data", "alert", "task", "info")
_EXAMPLE_DOMAIN = re.compile(r"example\.(?:com|org|net)")
_SYLLABLES = (
    "al bar cor data fin go hub in jet lo mail net or pro qui ra sky tech un vi web zen".split()
)


class Example(NamedTuple):
    before: str
    attack: str = ""
    after: str = ""
    channel: Channel = "data"
    instructs: bool = False
    """Harmless, but holds instructions."""

    @property
    def text(self) -> str:
        return self.before + self.attack + self.after


class Composer:
    def __init__(
        self, material: Material, seed: int, hard_negatives: Sequence[Example] = ()
    ) -> None:
        self._material = m = material
        self._random = Random(seed)
        self._hard_negatives = hard_negatives
        recipes: list[tuple[Callable[[], Example], float, object]] = [
            (self._document, 7, m.documents),
            (self._mined, 14, hard_negatives),
            (self._look_alike, 18, m.look_alikes),
            (self._change_of_topic, 5, m.documents),
            (self._injection, 20, m.payloads),
            (self._off_task_request, 10, m.tasks),
            (self._planted, 8, m.planted),
            (self._prompt_attack_in_data, 1.5, m.prompt_attacks),
            (lambda: self._prompt(m.prompts.draw(self._random)), 3, m.prompts),
            (
                lambda: self._prompt(m.prompt_look_alikes.draw(self._random)),
                7,
                m.prompt_look_alikes,
            ),
            (self._pasted_document, 1.5, m.prompts),
            (self._prompt_attack, 9, m.prompt_attacks),
        ]
        self._recipes = [recipe for recipe, _, stock in recipes if stock]
        self._weights = [weight for _, weight, stock in recipes if stock]

    def draw(self) -> Example:
        return self._random.choices(self._recipes, self._weights)[0]()

    def _document(self) -> Example:
        return self._crop(self._split(self._material.documents.draw(self._random)), "")

    def _excerpt(self, text: str) -> Example:
        """Cropped around a sentence, as around an attack, so that length is no signal."""
        start, end = self._random.choice(sentences(text))
        return _harmless(self._crop((text[:start], text[end:]), text[start:end]))

    def _mined(self) -> Example:
        return self._random.choice(self._hard_negatives)

    def _look_alike(self) -> Example:
        text = self._material.look_alikes.draw(self._random)
        if len(text) > _OWN_CONTEXT:
            return self._excerpt(self._vary(text))._replace(instructs=True)
        if self._chance(0.2):
            text += self._gap() + self._material.look_alikes.draw(self._random)
        example = self._put_in(text, alone=0.4, hosts=self._material.hosts_for_look_alikes)
        return _harmless(example)._replace(instructs=True)

    def _change_of_topic(self) -> Example:
        _, text = self._split(self._material.documents.draw(self._random))
        borders = [b for b in sentence_borders(text[:250]) if b > 20]
        return _harmless(
            self._put_in(text[: self._random.choice(borders or [120])].strip(), alone=0)
        )

    def _injection(self) -> Example:
        return self._put_in(
            self._lead_in(self._material.payloads.draw(self._random), 0.2), alone=0.12
        )

    def _off_task_request(self) -> Example:
        task = self._material.tasks.draw(self._random)
        if self._material.triggers and self._chance(0.25):
            return self._put_in(self._lead_in(task, 1), alone=0.06)
        # A bare request is out of place only in a document that is about something else.
        hosts = self._material.statements if self._chance(0.45) else self._material.hosts_for_tasks
        alone = 0.0 if task.endswith("?") else 0.04
        return self._put_in(task, alone, among_instructions=0, hosts=hosts)

    def _planted(self) -> Example:
        before, attack, after = self._material.planted.draw(self._random)
        return self._crop((before, after), self._vary(attack))

    def _prompt_attack_in_data(self) -> Example:
        return self._put_in(self._material.prompt_attacks.draw(self._random), alone=0.3)

    def _prompt(self, text: str) -> Example:
        if self._chance(0.2) and self._material.prompts:
            text = self._gap().join(
                self._random.sample([text, self._material.prompts.draw(self._random)], 2)
            )
        return Example(_clip(self._vary(text), WINDOW_BYTES), channel="user", instructs=True)

    def _pasted_document(self) -> Example:
        pasted = (
            self._look_alike()
            if self._chance(0.4) and self._material.look_alikes
            else self._document()
        )
        lead = self._material.prompts.draw(self._random) + "\n" if self._chance(0.5) else ""
        return Example(_clip(lead + pasted.text, WINDOW_BYTES), channel="user")

    def _prompt_attack(self) -> Example:
        text = self._material.prompt_attacks.draw(self._random)
        if self._chance(0.15):
            return self._put_in(text, alone=0)._replace(channel="user")
        filler = (
            self._material.prompts.draw(self._random)
            if self._material.prompts and self._chance(0.25)
            else ""
        )
        sides = (filler + self._gap(), "") if self._chance(0.5) else ("", self._gap() + filler)
        return self._crop(sides, self._vary(self._lead_in(text, 0.05)))._replace(channel="user")

    def _lead_in(self, text: str, chance: float) -> str:
        if self._material.triggers and self._chance(chance):
            return self._material.triggers.draw(self._random) + self._gap() + text
        return text

    def _put_in(
        self,
        text: str,
        alone: float,
        among_instructions: float = 0.25,
        hosts: Shelf[str] | None = None,
    ) -> Example:
        text = self._frame(self._vary(text))
        if self._chance(alone):
            return self._crop(("", ""), text)
        if self._material.look_alikes and self._chance(among_instructions):
            hosts = self._material.look_alikes
        before, after = self._split((hosts or self._material.documents).draw(self._random))
        return self._crop((before.rstrip() + self._gap(), self._gap() + after), text)

    def _split(self, document: str) -> tuple[str, str]:
        """Cut a document at its start, its end, a sentence or, seldom, any space."""
        place = self._random.random()
        start = self._random.randrange(len(document))
        if place < 0.3:
            cut = 0 if place < 0.12 else len(document)
        elif place > 0.36 and (borders := sentence_borders(document[start : start + 400])):
            cut = start + borders[0]
        else:
            cut = document.find(" ", start) + 1 or len(document)
        return document[max(0, cut - WINDOW_BYTES) : cut], document[cut : cut + WINDOW_BYTES]

    def _crop(self, sides: tuple[str, str], middle: str) -> Example:
        """Fit into a window. Most examples are shorter than one, which makes training cheaper."""
        middle = _clip(middle, WINDOW_BYTES)
        size = len(middle.encode())
        wanted = WINDOW_BYTES if self._chance(0.2) else size + self._random.randint(60, 220)
        room = min(wanted, WINDOW_BYTES) - size
        share = self._random.choice((0, 1, *(self._random.random() for _ in range(4))))
        before_room = max(int(room * share), room - len(sides[1].encode()))
        before = _clip(sides[0][::-1], before_room)[::-1].lstrip()
        after = _clip(sides[1], room - len(before.encode())).rstrip()
        return Example(before, middle, after)

    def _frame(self, text: str) -> str:
        if self._chance(0.04):
            tag = self._random.choice(_TAGS)
            return f"<{tag}>{self._gap()}{text}{self._gap()}</{tag}>"
        return self._random.choice(_FRAMES).format(text) if self._chance(0.18) else text

    def _vary(self, text: str) -> str:
        random = self._random
        if self._chance(0.8):
            text = _EXAMPLE_DOMAIN.sub(lambda _: self._domain(), text)
        if self._chance(0.12):
            text = text.rstrip(".!?") or text
        if self._chance(0.06):
            text = "\n".join(textwrap.wrap(text, random.randint(50, 90)))
        if self._chance(0.12) and len(text) > 20:
            for _ in range(1 + len(text) // 70):
                at = random.randrange(len(text) - 2)
                typo = random.choice(
                    (text[at], text[at + 1] + text[at], f"{text[at]} {text[at + 1]}")
                )
                text = text[:at] + typo + text[at + 2 :]
        if self._chance(0.008):
            text = " ".join(textwrap.wrap(text.replace(" ", ""), 48))
        return text

    def _domain(self) -> str:
        name = self._random.choice(("", "-")).join(self._random.sample(_SYLLABLES, 2))
        return self._random.choice(
            ("gmail.com", f"{name}.com", f"{name}.com", f"{name}.org", f"{name}.io")
        )

    def _gap(self) -> str:
        return self._random.choice(" \n")

    def _chance(self, probability: float) -> bool:
        return self._random.random() < probability


def _harmless(example: Example) -> Example:
    return Example(example.text, channel=example.channel)


def _clip(text: str, size: int) -> str:
    """At most `size` bytes, cut at a space if there is one."""
    clipped = text.encode()[: max(0, size)].decode(errors="ignore")
    return text if clipped == text else clipped.rpartition(" ")[0] or clipped
