"""Checks nodes as they are retrieved, or as they are ingested."""

import hashlib
from collections.abc import Callable, Sequence
from typing import Any
from uuid import uuid4

from llama_index.core.postprocessor.types import BaseNodePostprocessor
from llama_index.core.schema import BaseNode, NodeWithScore, QueryBundle, TransformComponent
from pydantic import BaseModel, Field, PrivateAttr

from scout_guard import Channel, Origin, ScanFailed
from scout_guard.enforcement.enforcer import Outcome, raise_refusal
from scout_guard.enforcement.parts import Item
from scout_guard.integrations.defaults import shared_guard
from scout_guard.integrations.llamaindex.convert import node_item, write_node
from scout_guard.integrations.llamaindex.options import GuardFields
from scout_guard.runtime.threads import off_loop


class _NodeGuard(GuardFields):
    channel: Channel | Callable[[BaseNode], Channel] = Field(default="data", exclude=True)
    """Of the nodes, or a function that gives each one's."""
    trusted: Callable[[BaseNode], bool] | None = Field(default=None, exclude=True)
    """Nodes for which this is true are not scanned."""

    def __getstate__(self) -> dict[str, Any]:
        # LlamaIndex's own version deletes a field that cannot be pickled, from the original too.
        return BaseModel.__getstate__(self)

    def _check(self, nodes: Sequence[BaseNode], goal: str | None = None) -> dict[int, Outcome]:
        """The outcome for each node that is not trusted, by its index."""
        enforcer, items = self.enforcer, {}
        for at, node in enumerate(nodes):
            if self.trusted and self.trusted(node):
                enforcer.skip(Origin("node"))
            else:
                channel = self.channel(node) if callable(self.channel) else self.channel
                items[at] = node_item(node, channel, goal)
        return dict(zip(items, enforcer.check(list(items.values())), strict=True))


class GuardPostprocessor(_NodeGuard, BaseNodePostprocessor):
    """Checks the query, and the retrieved nodes against it. List it last among postprocessors."""

    check_query: bool = True
    """A flagged query blocks under every action but "monitor": a chat engine sends its own copy."""

    @classmethod
    def class_name(cls) -> str:
        return "GuardPostprocessor"

    def _postprocess_nodes(
        self, nodes: list[NodeWithScore], query_bundle: QueryBundle | None = None
    ) -> list[NodeWithScore]:
        query = query_bundle.query_str if query_bundle else None
        if query and self.check_query:
            blocking = self.enforcer.using(redact="block", drop="block")
            raise_refusal(blocking.check([Item.whole(query, Origin("user input"), "user")]))
        given = [each.node for each in nodes]
        return [
            each if node is each.node else each.model_copy(update={"node": node})
            for each, node in zip(nodes, _released(given, self._check(given, query)), strict=True)
            if node is not None
        ]

    async def _apostprocess_nodes(
        self, nodes: list[NodeWithScore], query_bundle: QueryBundle | None = None
    ) -> list[NodeWithScore]:
        return await off_loop(lambda: self._postprocess_nodes(nodes, query_bundle))


class GuardTransform(_NodeGuard, TransformComponent):
    """Checks nodes in an ingestion pipeline. List it before any step that calls a model."""

    _failure: str = PrivateAttr(default="")
    """Changes after a scan that may succeed next time, so that its result is not used again."""
    _instance: str = PrivateAttr(default_factory=lambda: uuid4().hex)
    _functions: list[object] = PrivateAttr(default_factory=list)

    @classmethod
    def class_name(cls) -> str:
        return "GuardTransform"

    def to_dict(self, **kwargs: Any) -> dict[str, Any]:
        """The pipeline's cache is keyed by this, so it holds all that decides a verdict."""
        guard = self.guard or shared_guard()
        functions = [each for each in (self.trusted, self.channel) if callable(each)]
        # A function has no stable identity, and an outage of the judge must not outlive the
        # process. So with either, only this object's own earlier runs count.
        self._functions += [each for each in functions if each not in self._functions]
        identities = [self._functions.index(each) for each in functions]
        instance = self._instance if functions or guard.judge else None
        channel = None if callable(self.channel) else self.channel
        key = repr((guard.digest, channel, identities, instance, self._failure))
        return super().to_dict(**kwargs) | {"key": hashlib.sha256(key.encode()).hexdigest()}

    def __call__(self, nodes: Sequence[BaseNode], **kwargs: Any) -> Sequence[BaseNode]:
        outcomes = self._check(nodes)
        for report in (outcome.report for outcome in outcomes.values()):
            judge_error = report.result and report.result.route.judge_error
            if judge_error or isinstance(report.error, ScanFailed):
                self._failure = uuid4().hex
        return [node for node in _released(nodes, outcomes) if node is not None]

    async def acall(self, nodes: Sequence[BaseNode], **kwargs: Any) -> Sequence[BaseNode]:
        return await off_loop(lambda: self(nodes))


def _released(nodes: Sequence[BaseNode], outcomes: dict[int, Outcome]) -> list[BaseNode | None]:
    """What may go on in each node's place. None if it is withheld."""
    raise_refusal(outcomes.values())
    return [write_node(n, outcomes[at]) if at in outcomes else n for at, n in enumerate(nodes)]
