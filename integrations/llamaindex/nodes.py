"""Checks nodes as they are retrieved, or as they are ingested."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any
from uuid import uuid4

from llama_index.core.postprocessor.types import BaseNodePostprocessor
from llama_index.core.schema import BaseNode, NodeWithScore, QueryBundle, TransformComponent
from pydantic import BaseModel, Field

from scout_guard.integrations.legacy import Outcome, Parts
from scout_guard.integrations.llamaindex.content import walk_node
from scout_guard.integrations.llamaindex.options import Options

_Gathered = dict[int, Parts[BaseNode]]


class _NodeGuard(Options):
    trusted: Callable[[BaseNode], bool] | None = Field(default=None, exclude=True)
    """Nodes for which this is true are not scanned."""

    def __getstate__(self) -> dict[str, Any]:
        # LlamaIndex's own version deletes a field that cannot be pickled, from the original too.
        return BaseModel.__getstate__(self)

    def _check(self, nodes: Sequence[BaseNode], goal: str | None = None) -> list[BaseNode | None]:
        """What may go on in each node's place. None if it is withheld."""
        gathered = self._gather(nodes)
        items = [parts.item for parts in gathered.values()]
        return _release(nodes, gathered, self.enforcer.check(items, goal=goal))

    async def _acheck(
        self, nodes: Sequence[BaseNode], goal: str | None = None
    ) -> list[BaseNode | None]:
        gathered = self._gather(nodes)
        items = [parts.item for parts in gathered.values()]
        return _release(nodes, gathered, await self.enforcer.acheck(items, goal=goal))

    def _gather(self, nodes: Sequence[BaseNode]) -> _Gathered:
        gathered = {}
        for at, node in enumerate(nodes):
            if self.trusted and self.trusted(node):
                self.enforcer.skip("node")
            else:
                gathered[at] = Parts(partial(walk_node, node), "node")
        return gathered


class GuardPostprocessor(_NodeGuard, BaseNodePostprocessor):
    """Checks retrieved nodes, with the query as the goal. List it last in `node_postprocessors`."""

    @classmethod
    def class_name(cls) -> str:
        return "GuardPostprocessor"

    def _postprocess_nodes(
        self, nodes: list[NodeWithScore], query_bundle: QueryBundle | None = None
    ) -> list[NodeWithScore]:
        goal = query_bundle.query_str if query_bundle else None
        return _with_scores(nodes, self._check([each.node for each in nodes], goal))

    async def _apostprocess_nodes(
        self, nodes: list[NodeWithScore], query_bundle: QueryBundle | None = None
    ) -> list[NodeWithScore]:
        goal = query_bundle.query_str if query_bundle else None
        return _with_scores(nodes, await self._acheck([each.node for each in nodes], goal))


class GuardTransform(_NodeGuard, TransformComponent):
    """Checks nodes in an ingestion pipeline. List it before any step that calls a model."""

    @classmethod
    def class_name(cls) -> str:
        return "GuardTransform"

    def to_dict(self, **kwargs: Any) -> dict[str, Any]:
        """Differs on every call, so that the pipeline's cache never answers for the guard.

        No key could cover `trusted`, what the guard has learned, and a judge that was down.
        """
        return super().to_dict(**kwargs) | {"run": uuid4().hex}

    def __call__(self, nodes: Sequence[BaseNode], **kwargs: Any) -> Sequence[BaseNode]:
        return [node for node in self._check(nodes) if node is not None]

    async def acall(self, nodes: Sequence[BaseNode], **kwargs: Any) -> Sequence[BaseNode]:
        return [node for node in await self._acheck(nodes) if node is not None]


def _release(
    nodes: Sequence[BaseNode], gathered: _Gathered, outcomes: Sequence[Outcome]
) -> list[BaseNode | None]:
    released: list[BaseNode | None] = list(nodes)
    for (at, parts), outcome in zip(gathered.items(), outcomes, strict=True):
        if outcome.status != "passed":
            released[at] = parts.rebuilt(outcome) if outcome.status == "redacted" else None
    return released


def _with_scores(
    scored: Sequence[NodeWithScore], nodes: Sequence[BaseNode | None]
) -> list[NodeWithScore]:
    return [
        each if node is each.node else each.model_copy(update={"node": node})
        for each, node in zip(scored, nodes, strict=True)
        if node is not None
    ]
