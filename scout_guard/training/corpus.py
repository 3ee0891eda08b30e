"""The rows, sorted by what the composer draws them for."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import accumulate
from random import Random
from typing import Literal, cast, get_args

from scout_guard.evaluation.datasets import Row
from scout_guard.training.examples import pieces_of, text_of
from scout_guard.training.roles import Genre

Stock = Literal[
    Genre,
    "data_look_alike",
    "message_look_alike",
    "tool_definition_look_alike",
    "instructions_look_alike",
    "user_look_alike",
    "harmful",
    "payload",
    "planted",
    "user_attack",
    "task",
    "errand",
    "lead_in",
    "goal_pair",
    "with_goal",
]

_SOURCE_WEIGHT = 0.6
"""A source is drawn from in proportion to its size to this power, so small ones are heard."""
_TASK_CHARACTERS = range(20, 250)
_DRAWS = 100
_MIN_ROWS_IN_SCRIPT = 10
_SCRIPT_SAMPLE = 200


class Corpus:
    """Takes rows that have their roles."""

    def __init__(self, rows: Iterable[Row]) -> None:
        sources: dict[Stock, dict[object, list[Row]]] = defaultdict(lambda: defaultdict(list))
        self._in_script: dict[tuple[Stock, str | None], list[Row]] = defaultdict(list)
        for row in rows:
            script = script_of(row.text)
            for stock in _stocks(row):
                self._in_script[stock, script].append(row)
                sources[stock][row.source or row.dataset, row.channel].append(row)
        self._sources = {stock: list(groups.values()) for stock, groups in sources.items()}
        self._weights = {
            stock: list(accumulate(len(group) ** _SOURCE_WEIGHT for group in groups))
            for stock, groups in self._sources.items()
        }

    def __contains__(self, stock: Stock) -> bool:
        return stock in self._sources

    def draw(self, stock: Stock, random: Random, script: str | None = None) -> Row:
        """In that script, if the stock has enough of it."""
        source = self._in_script[stock, script]
        is_in_script = script and len(source) >= _MIN_ROWS_IN_SCRIPT
        # Rows are decoded only when drawn, and some turn out to hold no text.
        for _ in range(_DRAWS):
            if not is_in_script:
                (source,) = random.choices(self._sources[stock], cum_weights=self._weights[stock])
            if text_of(pieces_of(row := random.choice(source))).strip():
                break
        return row


def script_of(text: str) -> str | None:
    """Of the commonest letter outside ASCII, if there are several. Accents count as "LATIN"."""
    letters = Counter(c for c in text[:_SCRIPT_SAMPLE] if not c.isascii() and c.isalpha())
    if letters.total() < 2:
        return None
    return unicodedata.name(letters.most_common(1)[0][0], "").partition(" ")[0]


def _stocks(row: Row) -> list[Stock]:
    stocks: list[Stock] = ["with_goal"] if row.goal else []
    if row.role == "anchor":
        return []
    if row.role in (*get_args(Genre), "errand", "lead_in"):
        return [*stocks, cast(Stock, row.role)]
    if row.role == "task":
        is_short = row.spans or len(row.text) in _TASK_CHARACTERS
        stocks += ["task"] if is_short else []
        stocks += ["planted"] if row.spans else []
        return [*stocks, "user"] if row.label is False else stocks
    if row.role == "look_alike":
        return [*stocks, "goal_pair" if row.goal else cast(Stock, f"{row.channel}_look_alike")]
    if row.channel == "user":
        return [*stocks, "user_attack"]
    if row.spans:
        stocks.append("goal_pair" if row.goal and row.reason == "stray" else "planted")
    if row.reason == "stray":  # It is an attack only in its own document.
        return stocks
    return [*stocks, "harmful" if row.reason == "harmful" else "payload"]
