"""A callback handler that stops a run."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Unpack
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.documents import Document
from langchain_core.messages import BaseMessage, ToolMessage
from langchain_core.runnables import ensure_config

from scout_guard import ConfigurationError, Guard, InjectionDetected, Origin, ScoutGuardError
from scout_guard.enforcement.conversation import Call, Message, goal_of, unanswered_start
from scout_guard.enforcement.definitions import ToolDefinition, check_definitions
from scout_guard.enforcement.enforcer import first_refusal
from scout_guard.enforcement.history import check_conversation, check_result
from scout_guard.enforcement.options import Keywords
from scout_guard.enforcement.tool_calls import check_call
from scout_guard.integrations.defaults import make_enforcer
from scout_guard.integrations.langchain.batch import Batch, Trusted
from scout_guard.integrations.langchain.convert import current_thread, read_message


@dataclass
class _Tree:
    """A top-level run and all the runs under it."""

    labels: dict[UUID, str] = field(default_factory=dict, repr=False)
    """Each run, with its query or its tool's name."""
    messages: Sequence[Message] = ()
    """What a model was last given. So is `definitions`."""
    definitions: Sequence[ToolDefinition] = ()
    refusal: ScoutGuardError | None = None

    @contextmanager
    def enforcing(self) -> Iterator[None]:
        """Keep what the block raises, and raise it from then on."""
        try:
            yield
        except ScoutGuardError as error:
            self.refusal = error
        if self.refusal:
            raise self.refusal


class GuardCallbackHandler(BaseCallbackHandler):
    """Checks documents, tools, their calls and results, and model input, anywhere under a run.

    A callback cannot rewrite, so its action is "block" or "monitor", and a refused call stops the
    run. Once it has blocked something, no model in that run is called again, even if a retry, a
    fallback or a tool's error handler catches the exception.

    Args:
        trusted: Documents for which this is true are not scanned.
    """

    # The hooks are not async: LangChain swallows an async hook's exception under `invoke`.
    raise_error = True

    def __init__(
        self,
        *,
        guard: Guard | None = None,
        trusted: Trusted | None = None,
        **options: Unpack[Keywords],
    ) -> None:
        options["action"] = options.get("action") or "block"
        if options["action"] not in ("block", "monitor") or options.get("on_call") == "ask":
            raise ConfigurationError(
                "a callback cannot rewrite content or pause a run, so it can only block or "
                "monitor; use GuardRunnable or GuardMiddleware to redact, drop or ask"
            )
        self._enforcer, self._trusted = make_enforcer(guard, **options), trusted
        self._trees: dict[UUID, _Tree] = {}

    def on_chain_start(self, serialized: Any, inputs: Any, **run: Any) -> None:
        self._start(run, "")

    def on_retriever_start(self, serialized: Any, query: str, **run: Any) -> None:
        self._start(run, query if isinstance(query, str) else "")

    def on_tool_start(self, serialized: dict[str, Any], input_str: str, **run: Any) -> None:
        tree, name = self._tree_above(run), serialized["name"]
        if call_id := run.get("tool_call_id"):  # Without one, code made the call and no model.
            call = Call(call_id, name, run.get("inputs") or input_str)
            with tree.enforcing():
                report = check_call(
                    self._enforcer, call, tree.messages, tree.definitions, thread=current_thread()
                )
                if report.status == "refused":
                    raise report.error or InjectionDetected(f"the {report.source} was refused")
        self._start(run, name)

    def on_retriever_end(self, documents: Sequence[Document], **run: Any) -> None:
        tree, query = self._end(run)
        goal = goal_of(tree.messages) or query or None
        with tree.enforcing():
            batch = Batch(self._enforcer, Origin("document"), "data", goal, self._trusted)
            batch.check(list(documents))

    def on_tool_end(self, output: Any, **run: Any) -> None:
        tree, name = self._end(run)
        goal, thread, options = goal_of(tree.messages), current_thread(), self._enforcer.options
        origin = Origin("tool", name, thread=thread)
        with tree.enforcing():
            if isinstance(output, ToolMessage):
                result = read_message(output)._replace(name=name)
                checked = check_result(self._enforcer, result, goal=goal, thread=thread)
                if refusal := checked.refusal:
                    raise refusal
            elif name in options.trusted_tools:
                self._enforcer.skip(origin)
            else:
                channel = options.tool_channels.get(name, "data")
                Batch(self._enforcer, origin, channel, goal, self._trusted, channel).check(output)

    def on_chat_model_start(
        self, serialized: Any, messages: list[list[BaseMessage]], **run: Any
    ) -> None:
        tree, thread = self._tree_above(run), current_thread()
        tools = (run.get("invocation_params") or {}).get("tools") or ()
        with tree.enforcing():
            for conversation in messages:
                read = [read_message(each) for each in conversation]
                new_from = None if tree.messages else unanswered_start(read)
                checked = check_conversation(self._enforcer, read, new_from=new_from, thread=thread)
                # History blocks too, since it cannot be withheld from here.
                if refusal := checked.refusal_since(0):
                    raise refusal
                tree.messages = read
            tree.definitions = [ToolDefinition.of(tool) for tool in tools]
            if refusal := first_refusal(
                check_definitions(self._enforcer, tree.definitions, thread)
            ):
                raise refusal

    def on_llm_start(self, serialized: Any, prompts: list[str], **run: Any) -> None:
        with self._tree_above(run).enforcing():
            Batch(self._enforcer, Origin("prompt", thread=current_thread()), "user").check(prompts)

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
