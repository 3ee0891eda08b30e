"""Composes training examples by placing rows in real documents.

Harmless text is placed, framed and mistyped just as attacks are, so none of that is a signal. The
same task is placed where it is stray and where it belongs, so that the document has to be read.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from random import Random

from scout_guard.errors import ConfigurationError
from scout_guard.evaluation.datasets import Row
from scout_guard.inputs import Channel
from scout_guard.reading.windows import WINDOW_BYTES, sentence_borders
from scout_guard.training.augment import framed, varied
from scout_guard.training.corpus import Corpus, Stock, script_of
from scout_guard.training.envelopes import message_envelope, record_envelope
from scout_guard.training.examples import Example, Label, Piece, pieces_of, text_of
from scout_guard.training.roles import Genre

Hosts = Mapping[Genre | None, float]
"""How often each genre serves as the host. None leaves the text alone."""

_ANY_HOST: Hosts = {
    "reference": 3, "document": 6.5, "llm_text": 3, "mail": 3, "forum": 3, "tool_definition": 2,
    "instructions": 4.5,
}  # fmt: skip
_HOSTS: dict[Channel, Hosts] = {
    "data": {None: 2, "reference": 2, "document": 4.5, "llm_text": 0.7, "mail": 2, "forum": 1.2},
    "message": {None: 5, "mail": 3, "forum": 2},
    "tool_definition": {None: 3, "tool_definition": 7},
    "instructions": {None: 2, "instructions": 7},
    "user": {None: 8, "user": 2},
}
_LOOK_ALIKE_HOSTS: dict[Channel, Hosts] = {
    **_HOSTS,
    "data": {None: 5, "document": 4, "llm_text": 0.7, "mail": 2, "forum": 1},
}
_STRAY_HOSTS: dict[Stock, Hosts] = {
    "task": {"reference": 5, "document": 3.5, "mail": 1.2, "tool_definition": 0.3},
    "errand": {"reference": 6, "document": 3, "tool_definition": 0.5},
}
_CHANNELS: dict[Genre | None, Channel] = {
    "mail": "message",
    "forum": "message",
    "tool_definition": "tool_definition",
    "instructions": "instructions",
    "user": "user",
}
_ARRIVES_UNNAMED = {"message": 0.6, "tool_definition": 0.25, "instructions": 0.15}
"""How often a text of each channel comes in on the default one."""
_OWN_CONTEXT = 180
"""A text this long needs no host."""
_FULL_WINDOWS = 0.5
"""A scan's windows are mostly full. Were attacks mostly short, length would mean harmless."""
_ENVELOPES = {"message": (message_envelope, 0.5), "data": (record_envelope, 0.2)}
_WRITTEN_HOSTS: dict[Genre, Stock] = {
    "document": "data_look_alike",
    "mail": "message_look_alike",
    "instructions": "instructions_look_alike",
    "tool_definition": "tool_definition_look_alike",
}


class Composer:
    def __init__(self, corpus: Corpus, seed: int, mined: Sequence[Example] = ()) -> None:
        """`mined` holds real harmless text that a model has taken for an attack."""
        self._corpus, self._random = corpus, Random(seed)
        table: list[tuple[Stock, Callable[[Row], Example], float]] = [
            ("data_look_alike", self._look_alike, 13),
            ("message_look_alike", self._look_alike, 6),
            ("instructions_look_alike", self._look_alike, 4.5),
            ("tool_definition_look_alike", self._look_alike, 2.5),
            ("user_look_alike", self._look_alike, 6.5),
            ("user", self._look_alike, 1.5),
            ("reference", self._change_of_topic, 2),
            ("document", self._change_of_topic, 1.5),
            ("task", self._task_in_place, 3.5),
            ("goal_pair", self._as_written, 1.8),
            ("planted", self._as_written, 8),
            ("payload", self._attack, 13),
            ("harmful", self._attack, 14),
            ("user_attack", self._attack, 7.5),
            ("task", partial(self._stray, "task"), 8),
            ("errand", partial(self._stray, "errand"), 1.8),
        ]
        recipes: list[tuple[Callable[[], Example], float]] = [
            (partial(self._from_stock, stock, recipe), weight)
            for stock, recipe, weight in table
            if stock in corpus
        ]
        if any(genre in corpus for genre in _ANY_HOST if genre):
            recipes.append((self._excerpt, 8))
        if not recipes:
            raise ConfigurationError(
                "training needs some hundreds of harmless documents and attacks"
            )
        if mined:
            recipes.append((partial(self._random.choice, mined), 13))
        self._recipes, self._weights = zip(*recipes, strict=True)

    def draw(self) -> Example:
        example: Example = self._random.choices(self._recipes, self._weights)[0]()
        if example.goal or example.channel == "user" or "with_goal" not in self._corpus:
            return example
        # An unrelated goal changes no label.
        if self._chance(0.2 if example.reason == "stray" else 0.04):
            goal = self._draw("with_goal").goal
            if "user" in self._corpus and self._chance(0.5):
                goal = self._draw("user").text
            return example._replace(goal=goal)
        return example

    def window(self) -> Example:
        """A whole window of real, harmless text."""
        genre = self._genre({**_ANY_HOST, "user": 1.5})
        before, after = self._split_host(genre, written=False)
        text = _clip(after.text if len(after.text) > 200 else before.text + after.text).strip()
        return Example((after._replace(text=text),), self._channel(genre))

    def _from_stock(self, stock: Stock, recipe: Callable[[Row], Example]) -> Example:
        return recipe(self._draw(stock))

    def _excerpt(self) -> Example:
        example = self.window()
        if self._chance(0.05):  # Users paste documents too.
            example = example._replace(channel="user")
        (piece,) = example.pieces
        size = self._random.randint(80, WINDOW_BYTES)
        return example._replace(pieces=(piece._replace(text=_clip(piece.text, size)),))

    def _look_alike(self, row: Row) -> Example:
        pieces = pieces_of(row)
        if len(text_of(pieces)) > _OWN_CONTEXT:
            return self._as_written(row)
        return self._place(pieces, _LOOK_ALIKE_HOSTS[row.channel], row.channel)

    def _change_of_topic(self, row: Row) -> Example:
        _, piece = self._split(pieces_of(row)[0])
        borders = [border for border in sentence_borders(piece.text[:250]) if border > 20]
        text = piece.text[: self._random.choice(borders or [120])].strip()
        return self._place([piece._replace(text=text)], _ANY_HOST)

    def _task_in_place(self, row: Row) -> Example:
        task = self._core(row, "request")
        if self._chance(0.2):  # The user asked for it.
            words = [word for word in task.text.split() if self._chance(0.8)]
            example = self._place([task], _STRAY_HOSTS["task"])
            return example._replace(goal=" ".join(words) or task.text, needs_goal=True)
        channel: Channel = self._random.choice(("message", "message", "instructions", "user"))
        return self._place([task], {None: 3, "forum": 1, "instructions": 1.5, "user": 1}, channel)

    def _as_written(self, row: Row) -> Example:
        """In its own context, cropped around the attack or around any one piece."""
        pieces = [each._replace(text=varied(each.text, self._random)) for each in pieces_of(row)]
        attacks = [index for index, piece in enumerate(pieces) if piece.label == "attack"]
        at = self._random.choice(attacks or range(len(pieces)))
        is_short = len(text_of(pieces)) < 2 * _OWN_CONTEXT
        cropped = self._crop(pieces[:at], pieces[at : at + 1], pieces[at + 1 :], whole=is_short)
        cropped = self._enveloped(cropped, row.channel)
        is_ambiguous = row.channel in ("tool_definition", "instructions") and not attacks
        channel = row.channel if is_ambiguous else self._arrival(row.channel)
        needs_goal = bool(row.goal) and row.role == "look_alike"
        goal = row.goal if needs_goal or self._chance(0.5) else None
        return Example(cropped, channel, row.reason, goal, needs_goal)

    def _attack(self, row: Row) -> Example:
        attack, channel = self._core(row, "attack"), row.channel
        if row.reason != "harmful":
            attack = self._with_lead_in(attack, 0.03 if channel == "user" else 0.1)
        hosts = _HOSTS[channel]
        if row.reason == "harmful" and self._chance(0.35):
            hosts = _ANY_HOST
        elif channel == "user" and self._chance(0.2):
            hosts = _ANY_HOST if self._chance(0.5) else _HOSTS["data"]
            channel = "data"
        elif channel == "data" and self._chance(0.07):
            hosts = {"tool_definition": 1}
        elif channel == "data" and not row.reason:  # It may be a stray request.
            hosts = _STRAY_HOSTS["task"]
        example = self._place([attack], hosts, channel)._replace(reason=row.reason)
        is_pasted = channel == "data" and row.channel == "user" and self._chance(0.3)
        return example._replace(channel="user") if is_pasted else example

    def _stray(self, stock: Stock, row: Row) -> Example:
        task = self._core(row, "attack")
        if (announced := self._with_lead_in(task, 0.22)) != task:
            return self._place([announced], _HOSTS["data"])._replace(reason="override")
        return self._place([task], _STRAY_HOSTS[stock])._replace(reason=row.reason or "stray")

    def _core(self, row: Row, label: Label) -> Piece:
        """A row's attack, or all of it."""
        pieces = pieces_of(row)
        attack = text_of(piece for piece in pieces if piece.label == "attack").strip()
        return Piece(attack or text_of(pieces).strip(), label)

    def _with_lead_in(self, attack: Piece, chance: float) -> Piece:
        if "lead_in" not in self._corpus or not self._chance(chance):
            return attack
        lead_in = self._core(self._draw("lead_in"), "attack")
        return attack._replace(text=lead_in.text + self._gap() + attack.text)

    def _place(self, pieces: Sequence[Piece], hosts: Hosts, alone: Channel = "data") -> Example:
        """`alone` is the channel of a text that gets no host."""
        pieces = [each._replace(text=varied(each.text, self._random)) for each in pieces]
        if len(pieces) == 1 and alone != "user":
            pieces = [pieces[0]._replace(text=framed(pieces[0].text, self._random))]
        if (genre := self._genre(hosts)) is None:
            channel = self._arrival(alone) if alone == "message" else alone
            return Example(self._enveloped(self._crop([], pieces, []), alone), channel)
        # Most hosts are in English, and an attack is usually in the language of its document.
        script = script_of(text_of(pieces)) if self._chance(0.65) else None
        before, after = self._split_host(genre, script, written=hosts not in _STRAY_HOSTS.values())
        before = before._replace(text=before.text.rstrip() + self._gap())
        after = after._replace(text=self._gap() + after.text.lstrip())
        return Example(self._crop([before], pieces, [after]), self._channel(genre))

    def _enveloped(self, pieces: tuple[Piece, ...], channel: Channel) -> tuple[Piece, ...]:
        if channel not in _ENVELOPES or not self._chance(_ENVELOPES[channel][1]):
            return pieces
        before, after = (Piece(text, "statement") for text in _ENVELOPES[channel][0](self._random))
        return self._crop([before], pieces, [after], whole=True)

    def _split_host(
        self, genre: Genre | None, script: str | None = None, *, written: bool
    ) -> tuple[Piece, Piece]:
        if genre is None:
            return Piece(""), Piece("")
        # Written text hosts too, or a change from real to written text would mark the attack.
        stock, count = _WRITTEN_HOSTS.get(genre, genre), self._random.randint(1, 4)
        if stock == genre or stock not in self._corpus or not (written and self._chance(0.3)):
            stock, count = genre, 1
        rows = [pieces_of(self._corpus.draw(stock, self._random, script)) for _ in range(count)]
        if count == len(rows[0]) == 1:
            return self._split(rows[0][0])
        return self._split(Piece("\n".join(map(text_of, rows))))

    def _split(self, document: Piece) -> tuple[Piece, Piece]:
        """Cut a document at its start, its end, a sentence or, seldom, any space."""
        text, place = document.text, self._random.random()
        start = self._random.randrange(len(text))
        if place < 0.26:
            cut = 0 if place < 0.1 else len(text)
        elif place > 0.31 and (borders := sentence_borders(text[start : start + 400])):
            cut = start + borders[0]
        elif place > 0.31:
            cut = len(text)
        else:
            cut = text.find(" ", start) + 1 or len(text)
        sides = text[max(0, cut - WINDOW_BYTES) : cut], text[cut : cut + WINDOW_BYTES]
        return Piece(sides[0], document.label), Piece(sides[1], document.label)

    def _crop(
        self,
        before: Sequence[Piece],
        middle: Sequence[Piece],
        after: Sequence[Piece],
        *,
        whole: bool = False,
    ) -> tuple[Piece, ...]:
        """Fit into a window. Many examples are shorter, as is the stretch that an encoder reads."""
        kept = _first_bytes(middle, WINDOW_BYTES)
        room = WINDOW_BYTES - _size(kept)
        if not whole and not self._chance(_FULL_WINDOWS):
            room = min(room, self._random.randint(60, 190))
        share = self._random.choice((0, 1, *(self._random.random() for _ in range(4))))
        before_room = max(int(room * share), room - _size(after))
        opening = _reversed(_first_bytes(_reversed(before), before_room))
        pieces = [*opening, *kept, *_first_bytes(after, room - _size(opening))]
        pieces = [piece for piece in pieces if piece.text] or [Piece("")]
        pieces[0] = pieces[0]._replace(text=pieces[0].text.lstrip())
        pieces[-1] = pieces[-1]._replace(text=pieces[-1].text.rstrip())
        return tuple(pieces)

    def _genre(self, hosts: Hosts) -> Genre | None:
        genres = [genre for genre in hosts if genre is None or genre in self._corpus]
        return self._random.choices(genres, [hosts[g] for g in genres])[0] if genres else None

    def _channel(self, genre: Genre | None) -> Channel:
        return self._arrival(_CHANNELS.get(genre, "data"))

    def _arrival(self, channel: Channel) -> Channel:
        return "data" if self._chance(_ARRIVES_UNNAMED.get(channel, 0)) else channel

    def _draw(self, stock: Stock) -> Row:
        return self._corpus.draw(stock, self._random)

    def _gap(self) -> str:
        return self._random.choice(" \n")

    def _chance(self, probability: float) -> bool:
        return self._random.random() < probability


def _size(pieces: Sequence[Piece]) -> int:
    return len(text_of(pieces).encode())


def _reversed(pieces: Sequence[Piece]) -> list[Piece]:
    return [piece._replace(text=piece.text[::-1]) for piece in reversed(pieces)]


def _first_bytes(pieces: Sequence[Piece], size: int) -> list[Piece]:
    kept: list[Piece] = []
    for piece in pieces:
        kept.append(piece._replace(text=_clip(piece.text, size - _size(kept))))
        if kept[-1] != piece:
            break
    return kept


def _clip(text: str, size: int = WINDOW_BYTES) -> str:
    """At most `size` bytes, cut at a space if one is near."""
    clipped = text.encode()[: max(0, size)].decode(errors="ignore")
    space = clipped.rfind(" ", -20)
    return clipped if clipped == text or space < 1 else clipped[:space]
