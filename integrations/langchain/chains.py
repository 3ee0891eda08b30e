"""A step for LCEL chains, and a compressor for retrievers."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, get_args

from langchain_core.callbacks import Callbacks
from langchain_core.documents import BaseDocumentCompressor, Document
from langchain_core.runnables import Runnable, RunnableConfig

from scout_guard import Action, Channel, ConfigurationError, Guard, Report
from scout_guard.integrations.langchain.batch import Batch, Rules, Slot
from scout_guard.integrations.legacy import OnUncertain


class GuardRunnable(Runnable[Any, Any]):
    """Checks strings, documents, messages, and lists and dicts of them, and keeps their shape.

    A stream is joined first, so an attack cannot hide between two chunks.

    Args:
        action: For all content. Default: "block" for the user's input, "redact" for the rest.
        channel: Where plain strings come from. Documents and messages tell by their type.
        query_keys: In a dict, the first of these that holds a string is the user's query.
        trusted: Documents for which this is true are not scanned.
        trusted_tools: Messages from the tools with these names are not scanned.
    """

    def __init__(
        self,
        *,
        guard: Guard | None = None,
        action: Action | None = None,
        on_flagged: Callable[[Report], object] | None = None,
        on_uncertain: OnUncertain = "vote",
        channel: Channel = "data",
        query_keys: Sequence[str] = ("question", "query", "input"),
        trusted: Callable[[Document], bool] | None = None,
        trusted_tools: Collection[str] = (),
    ) -> None:
        if channel not in get_args(Channel):
            raise ConfigurationError("channel is 'data' or 'user'")
        self._rules = Rules.of(guard, action, on_flagged, on_uncertain, trusted, trusted_tools)
        self._channel, self._query_keys = channel, query_keys

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return self._call_with_config(self._check, input, config)

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return await self._acall_with_config(self._acheck, input, config)

    def _check(self, value: Any) -> Any:
        batch, slot = self._gather(value)
        batch.run()
        return batch.enforced(slot)

    async def _acheck(self, value: Any) -> Any:
        batch, slot = self._gather(value)
        await batch.arun()
        return batch.enforced(slot)

    def _gather(self, value: Any) -> tuple[Batch, Slot]:
        source = "user input" if self._channel == "user" else "chain input"
        for key in self._query_keys if isinstance(value, Mapping) else ():
            if isinstance(query := value.get(key), str):
                batch = Batch(self._rules, query)
                return batch, batch.add_mapping(value, self._channel, source, key)
        batch = Batch(self._rules)
        return batch, batch.add(value, self._channel, source)


class GuardCompressor(BaseDocumentCompressor):
    """Checks retrieved documents, with the query as the goal. List it last in a pipeline.

    Args:
        trusted: Documents for which this is true are not scanned.
    """

    _rules: Rules

    def __init__(
        self,
        *,
        guard: Guard | None = None,
        action: Action = "redact",
        on_flagged: Callable[[Report], object] | None = None,
        on_uncertain: OnUncertain = "vote",
        trusted: Callable[[Document], bool] | None = None,
    ) -> None:
        super().__init__()
        self._rules = Rules.of(guard, action, on_flagged, on_uncertain, trusted)

    def compress_documents(
        self, documents: Sequence[Document], query: str, callbacks: Callbacks | None = None
    ) -> Sequence[Document]:
        batch = Batch(self._rules, query)
        slot = batch.add(list(documents), "data", "document")
        batch.run()
        return list(batch.enforced(slot))

    async def acompress_documents(
        self, documents: Sequence[Document], query: str, callbacks: Callbacks | None = None
    ) -> Sequence[Document]:
        batch = Batch(self._rules, query)
        slot = batch.add(list(documents), "data", "document")
        await batch.arun()
        return list(batch.enforced(slot))
