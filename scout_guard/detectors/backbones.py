"""Pretrained torch models, each loaded once a process and shared by the detectors on it."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Generic, Self, TypeVar
from weakref import WeakKeyDictionary

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers.utils.hub import cached_file

from scout_guard.detectors.cards import short_digest
from scout_guard.detectors.manifest import checksum
from scout_guard.errors import ConfigurationError
from scout_guard.inputs import Passage
from scout_guard.runtime.precision import FAST_FLOAT

T = TypeVar("T")

_BATCH = 8

_loaded: dict[tuple[type, str, torch.device], Any] = {}
_loading = threading.RLock()


class Backbone(ABC, Generic[T]):
    digest: str
    """Of the weights."""

    def __init__(self, name: str, device: torch.device) -> None:
        self._device = device
        self._dtype = FAST_FLOAT if device.type == "cpu" else "auto"
        self._lock = threading.Lock()
        self._known: WeakKeyDictionary[Passage, T] = WeakKeyDictionary()
        with loading(name):
            self._load(name)

    @classmethod
    def shared(cls, name: str, device: str | None = None) -> Self:
        key = cls, name, choose_device(device)
        with _loading:
            if key not in _loaded:
                _loaded[key] = cls(*key[1:])
            backbone: Self = _loaded[key]
            return backbone

    def read(self, passages: Sequence[Passage]) -> list[T]:
        """A result is kept while its passage lives, so one forward pass serves every detector."""
        with self._lock, torch.inference_mode():
            results = {p: known for p in passages if (known := self._known.get(p)) is not None}
            new = [passage for passage in dict.fromkeys(passages) if passage not in results]
            new.sort(key=size_of)
            for start in range(0, len(new), _BATCH):
                batch = new[start : start + _BATCH]
                results.update(zip(batch, self._read(batch), strict=True))
            self._known.update(results)
        return [results[passage] for passage in passages]

    @abstractmethod
    def _load(self, name: str) -> None: ...

    @abstractmethod
    def _read(self, passages: Sequence[Passage]) -> list[T]: ...


def size_of(passage: Passage) -> int:
    """Bytes follow tokens in any script, so batches of like sizes need little padding."""
    return len(passage.text.encode(errors="replace"))


def padded(rows: Sequence[list[int]], device: torch.device, pad: int = 0) -> dict[str, Tensor]:
    """A model's inputs for rows of token ids."""
    ids = [torch.tensor(row, device=device) for row in rows]
    return {
        "input_ids": pad_sequence(ids, batch_first=True, padding_value=pad),
        "attention_mask": pad_sequence([*map(torch.ones_like, ids)], batch_first=True),
    }


def choose_device(name: str | None) -> torch.device:
    try:
        return torch.empty(
            0, device=name or ("cuda" if torch.cuda.is_available() else "cpu")
        ).device
    except (RuntimeError, AssertionError) as error:  # A build without CUDA asserts.
        raise ConfigurationError(f"torch cannot use the device {name!r}: {error}") from error


@contextmanager
def loading(name: str) -> Iterator[None]:
    """One model at a time, because transformers changes torch's global state while it loads."""
    try:
        with _loading:
            yield
    except ConfigurationError:
        raise
    except (OSError, ValueError) as error:
        raise ConfigurationError(f"cannot load the model {name!r}: {error}") from error


def weights_digest(name: str) -> str:
    """Of a loaded model's files, so it is the same on any device and in any precision."""
    folder = Path(str(cached_file(name, "config.json", local_files_only=True))).parent
    files = sorted(folder.glob("*.safetensors")) or sorted(folder.glob("*.bin"))
    return short_digest(*map(checksum, files))
