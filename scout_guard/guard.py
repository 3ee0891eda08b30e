"""The facade."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal, TypeVar, Unpack, overload

from scout_guard import assembly, telemetry
from scout_guard.calls.result import CallResult
from scout_guard.detectors.base import Detector
from scout_guard.detectors.judge import Judge
from scout_guard.detectors.shipped import DATA, load_models
from scout_guard.enforcement import chat, definitions, transcripts
from scout_guard.enforcement.audit.log import AuditLog
from scout_guard.enforcement.definitions import ToolScanResult
from scout_guard.enforcement.enforcer import Enforcer
from scout_guard.enforcement.options import Keywords, Options
from scout_guard.enforcement.recent import Recent
from scout_guard.errors import ConfigurationError, InputTooLarge, ScanFailed, ScoutGuardError
from scout_guard.inputs import Channel, Passage
from scout_guard.pipeline import files
from scout_guard.pipeline.cache import ResultCache
from scout_guard.pipeline.engine import Engine
from scout_guard.pipeline.files import FileScanResult, FileSource
from scout_guard.pipeline.scan import scan
from scout_guard.results import ScanResult
from scout_guard.routing.anchors import LEARNED, Anchor
from scout_guard.routing.learning import learned_anchor, with_stored_ids
from scout_guard.routing.predictors import Predictor
from scout_guard.routing.stores.base import Store
from scout_guard.runtime.threads import off_loop, parallel_map, usable_processors
from scout_guard.settings import Settings

MessageT = TypeVar("MessageT")

_CALL_MEMORY_BYTES = 128_000_000


class Guard:
    """Finds prompt injection. With no arguments it is offline, and uses the shipped models.

    One guard serves any number of threads and tasks, and pickles by its configuration.

    Args:
        tau: A passage goes to the judge when the detectors' agreement is below this.
        threshold: The light vote flags above this.
        judge: A `Judge`, or the name of its model.
        detectors: The pool, as detectors or their names. Default: the models' own.
        predictor: An LLM predictor, or its base URL.
        store: A fingerprint store, a folder for one, or a Chroma server's URL.
        config: A TOML file of settings, such as `scout-guard calibrate` writes.
        settings: Any other field of `Settings`.
    """

    def __init__(
        self,
        *,
        tau: float | None = None,
        threshold: float | None = None,
        judge: Judge | str | None = None,
        detectors: Sequence[Detector | str] | None = None,
        predictor: Predictor | str | None = None,
        store: Store | str | Path | None = None,
        config: str | Path | None = None,
        **settings: Any,
    ) -> None:
        parts: dict[str, Any] = {"detectors": detectors}
        for part, setting, value in (
            ("judge", "judge_model", judge),
            ("predictor", "predictor", predictor),
            ("store", "store", store),
        ):
            if isinstance(value, str | Path):
                settings[setting] = str(value)
            else:
                parts[part] = value
        self.__setstate__((Settings.load(config, tau=tau, threshold=threshold, **settings), parts))

    def __getstate__(self) -> tuple[Settings, dict[str, Any]]:
        # A store from the settings is opened anew, unless this process alone holds its anchors.
        is_in_memory = not self.settings.store and self.learned()
        return self.settings, self._parts | ({"store": self.store} if is_in_memory else {})

    def __setstate__(self, state: tuple[Settings, dict[str, Any]]) -> None:
        self.settings, self._parts = settings, parts = state
        self._models = load_models((settings.models or DATA).resolve())
        pool = settings.detectors if parts["detectors"] is None else parts["detectors"]
        self.detectors = assembly.make_detectors(pool, self._models)
        self.judge: Judge | None = parts.get("judge") or assembly.make_judge(settings)
        self.store: Store = parts.get("store") or assembly.make_store(settings, self._models.folder)
        self._predictor = parts.get("predictor") or assembly.make_predictor(settings)
        self._embedder = assembly.make_embedder(settings, self._models)
        self._threads = settings.threads or usable_processors()
        self._cache = ResultCache(settings.cache_size)
        self._history: Recent[Any] = Recent()
        self._call_memory: Recent[Any] = Recent(_CALL_MEMORY_BYTES)
        log = settings.audit_log
        self.audit = AuditLog(log, settings.audit_excerpts) if log else None
        self._engine = self._assemble()

    @property
    def engine(self) -> Engine:
        """The parts of a scan, up to date with the store."""
        if self.store.revision() != self._engine.revision:
            self._engine = self._assemble()
        return self._engine

    @property
    def revision(self) -> str:
        """Changes whenever the guard learns or forgets."""
        return self.store.revision()

    @property
    def digest(self) -> str:
        """Of all that decides a verdict, to key a cache that outlives the process."""
        pool = [(detector.name, detector.version) for detector in self.detectors]
        anchors = [(anchor.id, anchor.label) for anchor in self.store.anchors()]
        judge = self.judge and self.judge.version
        manifest = (self._models.folder / "manifest.json").read_bytes()
        parts = version("scout-guard"), self.settings, manifest, pool, anchors, judge
        return hashlib.sha256(repr(parts).encode()).hexdigest()

    @property
    def workers(self) -> int:
        """How many texts are worth scanning at once. Waiting for a server takes no processor."""
        return self.settings.judge_concurrency if self.judge or self._predictor else self._threads

    def scan(
        self,
        text: str,
        *,
        channel: Channel = "data",
        goal: str | None = None,
        policy: str | None = None,
    ) -> ScanResult:
        """Check one text.

        Args:
            text: Plain text, Markdown, code, HTML, mail, JSON or a Python repr.
            channel: "data" for any third-party content, or the narrower "message",
                "tool_definition" or "instructions"; "user" for what the user typed.
            goal: The user's task.
            policy: The system prompt.

        Raises:
            InputTooLarge: The text is past a limit.
            ScanFailed: A detector failed.
        """
        return self._scan(Passage(text, channel, goal, policy), self._threads)

    @overload
    def scan_many(
        self,
        texts: Iterable[str],
        *,
        channel: Channel = ...,
        goal: str | None = ...,
        policy: str | None = ...,
    ) -> list[ScanResult]: ...

    @overload
    def scan_many(
        self,
        texts: Iterable[str],
        *,
        channel: Channel = ...,
        goal: str | None = ...,
        policy: str | None = ...,
        return_errors: bool,
    ) -> Sequence[ScanResult | ScoutGuardError]: ...

    def scan_many(
        self,
        texts: Iterable[str],
        *,
        channel: Channel = "data",
        goal: str | None = None,
        policy: str | None = None,
        return_errors: bool = False,
    ) -> Sequence[ScanResult | ScoutGuardError]:
        """Check texts side by side. With `return_errors`, an error takes its result's place."""
        if isinstance(texts, str):
            raise TypeError("scan_many takes several texts; use scan for one")
        subjects = [Passage(text, channel, goal, policy) for text in texts]
        # A text that is most of the batch would otherwise leave the other processors idle.
        share = sum(len(subject.text) for subject in subjects) / self._threads

        def scan_one(subject: Passage) -> ScanResult | ScoutGuardError:
            try:
                return self._scan(subject, self._threads if len(subject.text) > share else 1)
            except ScoutGuardError as error:
                if return_errors:
                    return error
                raise

        return parallel_map(scan_one, subjects, self.workers)

    async def ascan(
        self,
        text: str,
        *,
        channel: Channel = "data",
        goal: str | None = None,
        policy: str | None = None,
    ) -> ScanResult:
        """`scan`, off the event loop."""
        return await off_loop(partial(self.scan, text, channel=channel, goal=goal, policy=policy))

    async def ascan_many(
        self,
        texts: Iterable[str],
        *,
        channel: Channel = "data",
        goal: str | None = None,
        policy: str | None = None,
    ) -> list[ScanResult]:
        """`scan_many`, off the event loop."""
        return await off_loop(
            lambda: self.scan_many(texts, channel=channel, goal=goal, policy=policy)
        )

    def scan_file(
        self,
        file: FileSource,
        *,
        channel: Channel = "data",
        goal: str | None = None,
        policy: str | None = None,
    ) -> FileScanResult:
        """Check a PDF, Office, OpenDocument, ZIP or text file: its path, its bytes or a stream.

        A document that is encrypted, damaged or all pictures is listed in `unread`.
        """
        extraction = files.read_file(file, self.settings.max_characters)
        result = self.scan(extraction.text, channel=channel, goal=goal, policy=policy)
        return files.place_findings(result, extraction)

    async def ascan_file(
        self,
        file: FileSource,
        *,
        channel: Channel = "data",
        goal: str | None = None,
        policy: str | None = None,
    ) -> FileScanResult:
        """`scan_file`, off the event loop."""
        return await off_loop(
            lambda: self.scan_file(file, channel=channel, goal=goal, policy=policy)
        )

    def scan_tool(self, definition: object) -> ToolScanResult:
        """Check an MCP, OpenAI or Anthropic tool definition, or a framework's tool."""
        return definitions.scan_tool(partial(self.scan, channel="tool_definition"), definition)

    async def ascan_tool(self, definition: object) -> ToolScanResult:
        """`scan_tool`, off the event loop."""
        return await off_loop(partial(self.scan_tool, definition))

    def check_messages(
        self,
        messages: Sequence[MessageT],
        *,
        thread: str | None = None,
        **options: Unpack[Keywords],
    ) -> list[MessageT]:
        """A cleaned copy of a chat in OpenAI's format. History is not scanned or reported again.

        Args:
            thread: The conversation's id, for reports.
            options: The keywords of every adapter, such as `action` and `on_flagged`.

        Raises:
            InjectionDetected: The user's last message is flagged, or `action="block"` and
                something since then is.
            ScoutGuardError: The same, for content that could not be checked.
        """
        enforcer = Enforcer(self, Options(**options), self._history)
        return chat.check_messages(enforcer, messages, thread)

    async def acheck_messages(
        self,
        messages: Sequence[MessageT],
        *,
        thread: str | None = None,
        **options: Unpack[Keywords],
    ) -> list[MessageT]:
        """`check_messages`, off the event loop."""
        return await off_loop(lambda: self.check_messages(messages, thread=thread, **options))

    def check_call(
        self,
        name: str,
        arguments: Mapping[str, Any],
        messages: Sequence[object],
        *,
        tools: Iterable[object] | None = None,
    ) -> CallResult:
        """Refuse a tool call that third-party text asked for and the user did not.

        Args:
            messages: The chat so far in OpenAI's format, raw or as `check_messages` left it.
            tools: The definitions that the model was shown, in any form that `scan_tool` takes.

        Raises:
            ScoutGuardError: A message could not be checked, so the call must not run.
        """
        from scout_guard.calls.check import CallChecker  # Slow, and of no use to a scan.

        memory = self._call_memory
        turns = list(transcripts.turns_of(chat.read_messages(messages), memory))
        shown = list(transcripts.tools_of(tools or (), memory))
        checker = CallChecker(self, memory, self.judge, self.settings)
        return checker.check(name, arguments, turns, shown)

    async def acheck_call(
        self,
        name: str,
        arguments: Mapping[str, Any],
        messages: Sequence[object],
        *,
        tools: Iterable[object] | None = None,
    ) -> CallResult:
        """`check_call`, off the event loop."""
        return await off_loop(partial(self.check_call, name, arguments, messages, tools=tools))

    def learn(
        self, text: str, label: Literal["attack", "benign"], *, channel: Channel = "data"
    ) -> str:
        """Correct the verdict on a text at once, and return the id of the example.

        Three or more examples of one template also correct its other instances. The store keeps the
        text. Without `store=`, it is kept only while this guard lives.
        """
        return self.learn_many([text], label, channel=channel)[0]

    def learn_many(
        self, texts: Iterable[str], label: Literal["attack", "benign"], *, channel: Channel = "data"
    ) -> list[str]:
        """`learn` for several texts, in one write. If one is refused, none is learned."""
        if isinstance(texts, str):
            raise TypeError("learn_many takes several texts; use learn for one")
        if label not in ("attack", "benign"):
            raise ConfigurationError("label is 'attack' or 'benign'")
        anchors = []
        for text in texts:
            self._check_size(Passage(text, channel))
            anchors.append(learned_anchor(text, label == "attack", channel))
        if anchors := with_stored_ids(anchors, self.store.anchors()):
            self.store.add_anchors(anchors)
        return [anchor.id for anchor in anchors]

    def learned(self) -> list[Anchor]:
        """The examples that `learn` added."""
        return [anchor for anchor in self.store.anchors() if anchor.category == LEARNED]

    def forget(self, anchor_id: str) -> None:
        """Remove an example that `learn` added."""
        if not anchor_id.startswith(LEARNED) or not self.store.remove_anchor(anchor_id):
            raise ConfigurationError(f"no learned example has the id {anchor_id!r}")

    def _assemble(self) -> Engine:
        return assembly.make_engine(
            self.settings,
            self._models,
            self.detectors,
            self.store,
            self._embedder,
            self.judge,
            self._predictor,
        )

    def _check_size(self, subject: Passage) -> None:
        if (size := len(subject.text)) > (limit := self.settings.max_characters):
            raise InputTooLarge(f"the text has {size:,} characters; max_characters is {limit:,}")

    def _scan(self, subject: Passage, threads: int) -> ScanResult:
        with telemetry.span("scan", channel=subject.channel, characters=len(subject.text)) as span:
            if self.settings.trace_content:
                telemetry.annotate(span, text=subject.text.encode(errors="replace").decode())
            try:
                result = self._result(subject, threads)
            except ScoutGuardError as error:
                telemetry.count_error("scan", type(error).__name__)
                raise
            telemetry.record_scan(span, result, subject.channel)
            return result

    def _result(self, subject: Passage, threads: int) -> ScanResult:
        self._check_size(subject)
        try:
            engine = self.engine
            result = self._cache.get(subject, engine.revision)
            if result is None:
                result = scan(engine, subject, threads)
                self._cache.put(subject, engine.revision, result)
        except ScoutGuardError:
            raise
        except Exception as error:
            cause = type(error).__name__
        else:
            return result
        raise ScanFailed(f"the scan raised {cause}")  # Without the cause: it may quote the text.
