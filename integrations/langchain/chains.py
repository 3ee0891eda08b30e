"""A step for LCEL chains, and a compressor for retrievers."""

from collections.abc import Mapping, Sequence
from typing import Any, Unpack

from langchain_core.callbacks import Callbacks
from langchain_core.documents import BaseDocumentCompressor, Document
from langchain_core.runnables import Runnable, RunnableConfig

from scout_guard import Channel, Guard, Origin
from scout_guard.enforcement.enforcer import Enforcer
from scout_guard.enforcement.options import Keywords, check_choice
from scout_guard.inputs import CHANNELS
from scout_guard.integrations.defaults import make_enforcer
from scout_guard.integrations.langchain.batch import Batch, DocumentChannel, Trusted
from scout_guard.integrations.langchain.convert import current_thread
from scout_guard.runtime.threads import off_loop


class GuardRunnable(Runnable[Any, Any]):
    """Checks strings, documents, messages, and lists and dicts of them, and keeps their shape.

    A stream is joined first, so an attack cannot hide between two chunks.

    Args:
        channel: Of strings and documents, or a function that gives a document's. Documents are
            never read as "user", and messages tell by their type.
        query_keys: In a dict, the first of these that holds a string is the user's query.
        trusted: Documents for which this is true are not scanned.
    """

    def __init__(
        self,
        *,
        guard: Guard | None = None,
        channel: DocumentChannel = "data",
        query_keys: Sequence[str] = ("question", "query", "input"),
        trusted: Trusted | None = None,
        **options: Unpack[Keywords],
    ) -> None:
        self._channel: Channel = "data" if callable(channel) else channel
        check_choice("channel", self._channel, CHANNELS)
        self._document_channel: DocumentChannel = "data" if channel == "user" else channel
        self._enforcer = make_enforcer(guard, **options)
        self._query_keys, self._trusted = query_keys, trusted

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return self._call_with_config(self._check, input, config)

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return await self._acall_with_config(self._acheck, input, config)

    def _check(self, value: Any) -> Any:
        keys = self._query_keys if isinstance(value, Mapping) else ()
        key = next((key for key in keys if isinstance(value.get(key), str)), None)
        goal = None if key is None else value[key]
        kind = "user input" if self._channel == "user" else "chain input"
        origin = Origin(kind, thread=current_thread())
        return Batch(
            self._enforcer, origin, self._channel, goal, self._trusted, self._document_channel
        ).check(value, key)

    async def _acheck(self, value: Any) -> Any:
        return await off_loop(lambda: self._check(value))


class GuardCompressor(BaseDocumentCompressor):
    """Checks retrieved documents, with the query as the goal. List it last in a pipeline.

    Args:
        channel: Of the documents, or a function that gives each one's.
        trusted: Documents for which this is true are not scanned.
    """

    _enforcer: Enforcer
    _channel: DocumentChannel
    _trusted: Trusted | None

    def __init__(
        self,
        *,
        guard: Guard | None = None,
        channel: DocumentChannel = "data",
        trusted: Trusted | None = None,
        **options: Unpack[Keywords],
    ) -> None:
        super().__init__()
        check_choice("channel", "data" if callable(channel) else channel, CHANNELS)
        self._enforcer = make_enforcer(guard, **options)
        self._channel, self._trusted = channel, trusted

    def compress_documents(
        self, documents: Sequence[Document], query: str, callbacks: Callbacks | None = None
    ) -> Sequence[Document]:
        origin = Origin("document")
        batch = Batch(self._enforcer, origin, "data", query, self._trusted, self._channel)
        return list(batch.check(list(documents)))

    async def acompress_documents(
        self, documents: Sequence[Document], query: str, callbacks: Callbacks | None = None
    ) -> Sequence[Document]:
        return await off_loop(lambda: self.compress_documents(documents, query))
