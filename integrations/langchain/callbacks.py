"""A callback handler that stops a run."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.documents import Document
from langchain_core.messages import BaseMessage
from langchain_core.runnables import ensure_config

from scout_guard import ConfigurationError, Guard, Report, ScoutGuardError
from scout_guard.integrations.langchain import content
from scout_guard.integrations.langchain.batch import Batch, Rules
from scout_guard.integrations.legacy import OnUncertain


@dataclass
class _Tree:
    """A top-level run and all the runs under it."""

    labels: dict[UUID, str] = field(default_factory=dict, repr=False)
    """Each run, with its query or its tool's name."""
    goal: str | None = field(default=None, repr=False)
    checked: set[bytes] = field(default_factory=set)
    refusal: ScoutGuardError | None = None


class GuardCallbackHandler(BaseCallbackHandler):
    """Checks retrieved documents, tool results and model input, anywhere under a run.

    Once it has blocked something, no model in that run is called again, even if a retry, a
    fallback or a tool's error handler catches the exception.

    Args:
        action: A callback cannot rewrite, so it is "block" or "monitor".
        trusted: Documents for which this is true are not scanned.
        trusted_tools: Results of the tools with these names are not scanned.
    """

    # The hooks are not async: LangChain swallows an async hook's exception under `invoke`.
    raise_error = True

    def __init__(
        self,
        *,
        guard: Guard | None = None,
        action: Literal["block", "monitor"] = "block",
        on_flagged: Callable[[Report], object] | None = None,
        on_uncertain: OnUncertain = "vote",
        trusted: Callable[[Document], bool] | None = None,
        trusted_tools: Collection[str] = (),
    ) -> None:
        if action not in ("block", "monitor"):
            raise ConfigurationError(
                "a callback cannot rewrite content, so its action is block or monitor; "
                "use GuardRunnable or GuardMiddleware to redact or drop"
            )
        self._rules = Rules.of(guard, action, on_flagged, on_uncertain, trusted, trusted_tools)
        self._trees: dict[UUID, _Tree] = {}

    def on_chain_start(self, serialized: Any, inputs: Any, **run: Any) -> None:
        self._start(run, "")

    def on_retriever_start(self, serialized: Any, query: str, **run: Any) -> None:
        self._start(run, query if isinstance(query, str) else "")

    def on_tool_start(self, serialized: dict[str, Any], input_str: str, **run: Any) -> None:
        self._start(run, serialized["name"])

    def on_retriever_end(self, documents: Sequence[Document], **run: Any) -> None:
        tree, query = self._end(run)
        batch = Batch(self._rules, tree.goal or query or None)
        batch.add(list(documents), "data", "document")
        self._enforce(tree, batch)

    def on_tool_end(self, output: Any, **run: Any) -> None:
        tree, name = self._end(run)
        batch = Batch(self._rules, tree.goal)
        if name in self._rules.trusted_tools:
            batch.skip(output, f"tool {name}")
        else:
            batch.add(output, "data", f"tool {name}")
        self._enforce(tree, batch)
        if isinstance(output, BaseMessage):
            tree.checked.add(content.digest(output))

    def on_chat_model_start(
        self, serialized: Any, messages: list[list[BaseMessage]], **run: Any
    ) -> None:
        tree = self._tree_above(run)
        for conversation in messages:
            tree.goal = content.goal_of(conversation) or tree.goal
            batch = Batch(self._rules, tree.goal)
            batch.add_conversation(conversation, tree.checked)
            self._enforce(tree, batch)
            tree.checked.update(map(content.digest, conversation))

    def on_llm_start(self, serialized: Any, prompts: list[str], **run: Any) -> None:
        batch = Batch(self._rules)
        batch.add(prompts, "user", "prompt")
        self._enforce(self._tree_above(run), batch)

    def on_chain_end(self, outputs: Any, **run: Any) -> None:
        self._end(run)

    def on_chain_error(self, error: BaseException, **run: Any) -> None:
        self._end(run)

    on_retriever_error = on_tool_error = on_chain_error

    def _tree_above(self, run: dict[str, Any]) -> _Tree:
        # `with_fallbacks` starts its attempts with no parent, but names it in the ambient config.
        ambient = ensure_config().get("callbacks")
        parent = run.get("parent_run_id") or getattr(ambient, "parent_run_id", None)
        return (parent and self._trees.get(parent)) or _Tree()

    def _start(self, run: dict[str, Any], label: str) -> None:
        tree = self._trees[run["run_id"]] = self._tree_above(run)
        tree.labels[run["run_id"]] = label

    def _end(self, run: dict[str, Any]) -> tuple[_Tree, str]:
        run_id = run["run_id"]
        tree = self._trees.pop(run_id, _Tree())
        members = list(tree.labels)
        if members[:1] == [run_id]:  # A cancelled run under it reports no end of its own.
            for member in members:
                self._trees.pop(member, None)
        return tree, tree.labels.get(run_id, "")

    def _enforce(self, tree: _Tree, batch: Batch) -> None:
        batch.run()
        # History blocks too, since it cannot be withheld from here.
        if refusal := batch.refusal(with_history=True):
            tree.refusal = refusal
        if tree.refusal:
            raise tree.refusal
