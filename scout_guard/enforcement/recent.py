"""A bounded memory for results that an agent's every turn would otherwise work out again."""

from collections.abc import Hashable
from typing import Any, Generic, TypeVar

T = TypeVar("T")

_ENTRY_BYTES = 300


class Recent(Generic[T]):
    """Keeps what was used lately, in two generations: when the newer is full, the older goes.

    It needs no lock. A race between threads can only lose an entry, which is then made again.
    """

    def __init__(self, capacity_bytes: int = 16_000_000) -> None:
        self._capacity, self._used = capacity_bytes, 0
        self._newer: dict[Hashable, tuple[T, int]] = {}
        self._older: dict[Hashable, tuple[T, int]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Recent, (self._capacity,)  # A copy starts empty.

    def get(self, key: Hashable) -> T | None:
        entry = self._newer.get(key)
        if entry is None and (entry := self._older.get(key)):
            self.put(key, *entry)
        return entry[0] if entry else None

    def put(self, key: Hashable, value: T, size: int = 0) -> None:
        if self._used > self._capacity:
            self._older, self._newer, self._used = self._newer, {}, 0
        self._newer[key] = value, size
        self._used += size + _ENTRY_BYTES

    def drop(self, key: Hashable) -> None:
        self._newer.pop(key, None)
        self._older.pop(key, None)
