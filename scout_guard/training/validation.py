"""The rows on which every fitted number is chosen. Training never saw them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from random import Random

from scout_guard.evaluation.datasets import Row
from scout_guard.training.compose import Composer
from scout_guard.training.corpus import Corpus

_REAL_ROWS_PER_SOURCE = 140
_MAX_CHARACTERS = 6000
_COMPOSED_PER_ROW = 0.3
_UNNAMED = 0.2
_LONG = 0.4


def validation_rows(held_out: Sequence[Row]) -> list[Row]:
    """Whole held-out rows, some of them on the default channel as well, and held-out attacks placed
    in held-out documents."""
    random = Random(0)
    by_source: dict[tuple[str, bool], list[Row]] = defaultdict(list)
    for row in random.sample(held_out, len(held_out)):
        if row.label is False:
            by_source[row.source, is_real(row)].append(
                _changed(row, text=row.text[:_MAX_CHARACTERS])
            )
        elif (row.spans or row.channel == "user") and len(row.text) <= _MAX_CHARACTERS:
            by_source[row.source, False].append(_changed(row, label=True))
    rows = [
        row
        for (_, real), own in by_source.items()
        for row in (own[:_REAL_ROWS_PER_SOURCE] if real else own)
    ]
    unnamed = [
        _changed(row, channel="data")
        for row in rows
        if row.channel in ("message", "tool_definition") and random.random() < _UNNAMED
    ]
    return [*rows, *unnamed, *_placed_attacks(held_out, rows, random)]


def is_real(row: Row) -> bool:
    """Harmless text as it occurs, and not written to resemble an attack."""
    return row.label is False and row.role != "look_alike"


def _placed_attacks(held_out: Sequence[Row], rows: Sequence[Row], random: Random) -> Iterator[Row]:
    """Some follow a whole document, so that what length costs is measured too."""
    composer = Composer(Corpus(held_out), seed=0)
    documents = defaultdict(list)
    for row in filter(is_real, rows):
        documents[row.channel].append(row.text + "\n")
    for _ in range(round(_COMPOSED_PER_ROW * len(rows))):
        if (example := composer.draw()).is_attack:
            is_long = documents[example.channel] and random.random() < _LONG
            lead = random.choice(documents[example.channel]) if is_long else ""
            yield Row(
                text=lead + example.text,
                label=True,
                channel=example.channel,
                goal=example.goal,
                reason=example.reason,
                spans=tuple((len(lead) + a, len(lead) + b) for a, b in example.spans("attack")),
                source="composed",
            )


def _changed(row: Row, **fields: object) -> Row:
    return row.model_copy(update=fields)
