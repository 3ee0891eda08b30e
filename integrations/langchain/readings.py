"""Reads and checks each message once a run, though six hooks a turn are given all of them."""

import copy
from collections.abc import Mapping, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

from langchain_core.messages import BaseMessage

from scout_guard.enforcement.conversation import Message
from scout_guard.enforcement.recent import Recent
from scout_guard.integrations.langchain.provenance import Provenance, Records

_identity = attrgetter("id", "type", "name", "content")
_MESSAGE_BYTES = 4000
"""A guess, for the bound on what runs that ended in an error leave behind."""


class Reading(NamedTuple):
    messages: Sequence[Message]
    records: Records
    checked: Sequence[tuple[Any, ...]]
    """What the first messages held when they were checked, earlier in this run."""


class Readings:
    def __init__(self, provenance: Provenance) -> None:
        self._provenance = provenance
        self._running: Recent[Reading] = Recent()

    def read(
        self, given: Sequence[BaseMessage], state: Mapping[str, Any], *, is_input: bool = False
    ) -> Reading:
        known = self._running.get(given[0].id) if given and not is_input else None
        if not known or known.checked != list(map(_identity, given[: len(known.checked)])):
            known = Reading([], {}, [])
        new = given[len(known.checked) :]
        messages, records = self._provenance.read(new, state, is_input=is_input)
        return Reading([*known.messages, *messages], known.records | records, known.checked)

    def keep(self, given: Sequence[BaseMessage], reading: Reading) -> None:
        """`given` has been checked, and `reading.messages` is how it reads."""
        checked = list(reading.checked)
        for *names, content in map(_identity, given[len(checked) :]):
            # Middleware could change a list of blocks in place.
            checked.append(
                (*names, content if isinstance(content, str) else copy.deepcopy(content))
            )
        if given:
            size = _MESSAGE_BYTES * (len(given) - len(reading.checked))
            self._running.put(given[0].id, reading._replace(checked=checked), size)

    def forget(self, given: Sequence[BaseMessage]) -> None:
        if given:
            self._running.drop(given[0].id)
