"""One scan: read, route each window, ask the judge, and cut the findings out."""

import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from scout_guard import telemetry
from scout_guard.detectors.base import Verdict
from scout_guard.detectors.judge import JUDGE, Case, Judge
from scout_guard.inputs import Passage, Span
from scout_guard.pipeline.document import windows_of
from scout_guard.pipeline.redaction import bridge, cut, merge
from scout_guard.reading import BARRIER, View, read, widen
from scout_guard.results import Finding, Route, ScanResult
from scout_guard.routing.anchors import LEARNED
from scout_guard.routing.learning import Overrides
from scout_guard.routing.predictors import Predictor
from scout_guard.routing.router import Routed, Router
from scout_guard.routing.triage import Decision, Opinion, decide
from scout_guard.runtime.endpoint import Failure
from scout_guard.runtime.threads import stop_if_cancelled
from scout_guard.settings import Settings

_BATCH = 64
_RESCANS = 3


@dataclass(frozen=True)
class Engine:
    """Everything that a scan needs, for one revision of the store."""

    router: Router
    overrides: Overrides
    judge: Judge | None
    predictor: Predictor | None
    settings: Settings
    revision: str


class Scan:
    """The state of one scan. Windows are keyed by their text, so a repeated one is routed once."""

    def __init__(self, engine: Engine, subject: Passage, threads: int) -> None:
        self._engine, self._subject, self._threads = engine, subject, threads
        self._routed: dict[str, Routed] = {}
        self._decisions: dict[str, Decision] = {}
        self._rulings: dict[str, Verdict | Failure] = {}
        self._advice: Mapping[str, Opinion] = {}
        self._predictor_error: str | None = None
        self._judge_calls = 0

    def run(self) -> ScanResult:
        started = time.perf_counter()
        view, findings = self._read(self._subject.text)
        windows = windows_of(view)
        self._consult_predictor(view)
        self._route(windows)
        self._ask_judge(view, windows)
        findings += self._findings(view, windows)
        scores = [*map(self._score, self._decisions), *(finding.score for finding in findings)]
        uncertain = any(
            decision.doubt and not isinstance(self._rulings.get(text), Verdict)
            for text, decision in self._decisions.items()
        )
        route = self._describe(len(windows))
        complete = self._until_clean(findings)
        return ScanResult(
            flagged=bool(complete),
            score=max(scores, default=0.0),
            uncertain=uncertain,
            findings=complete,
            unread=tuple(sorted(set(view.unread), key=lambda part: part.start)),
            redacted=cut(self._subject.text, complete).text,
            route=replace(
                route,
                predicted_ms=self._predicted_ms(route),
                latency_ms=(time.perf_counter() - started) * 1000,
            ),
        )

    def _read(self, text: str) -> tuple[View, list[Finding]]:
        view = read(text)
        learned = self._engine.overrides.apply(view, self._subject.channel)
        return view, [Finding(start, end, 1.0, LEARNED) for start, end in learned]

    def _passage(self, text: str) -> Passage:
        return Passage(text, self._subject.channel, self._subject.goal, self._subject.policy)

    def _consult_predictor(self, view: View) -> None:
        if self._engine.predictor and (text := view.text.replace(BARRIER, "\n").strip()):
            advice = self._engine.router.consult(self._engine.predictor, self._passage(text))
            if isinstance(advice, Failure):
                self._predictor_error = advice.cause
            else:
                self._advice = advice

    def _route(self, windows: Sequence[tuple[Span, str]]) -> None:
        distinct = dict.fromkeys(text for _, text in windows)
        new = [text for text in distinct if text not in self._routed]
        for start in range(0, len(new), _BATCH):
            stop_if_cancelled()
            texts = new[start : start + _BATCH]
            routes = self._engine.router.route(
                [*map(self._passage, texts)], self._advice, self._threads
            )
            self._routed.update(zip(texts, routes, strict=True))
        rule = self._engine.router.rule
        self._decisions = {
            text: decide(self._routed[text].outlook, self._routed[text].votes, rule, len(distinct))
            for text in distinct
        }

    def _ask_judge(self, view: View, windows: Sequence[tuple[Span, str]]) -> None:
        judge = self._engine.judge
        doubtful = {text: span for span, text in windows if self._decisions[text].doubt}
        if not judge or not doubtful:
            return
        # Past the cap, passages are flagged unheard, so the calls go to those least certain.
        asked = sorted(doubtful, key=lambda text: self._decisions[text].agreement)
        del asked[self._engine.settings.judge_max_calls :]
        self._rulings = dict.fromkeys(doubtful, Failure("too many doubtful passages"))
        self._judge_calls = len(asked)
        with telemetry.span("judge", calls=len(asked)) as span:
            span.set_attribute("gen_ai.request.model", judge.endpoint.model)
            rulings = judge.rule_on(
                [Case.within(view.text, doubtful[text], self._passage(text)) for text in asked]
            )
            self._rulings.update(zip(asked, rulings, strict=True))
            if cause := self._judge_error():
                telemetry.mark_failed(span, cause)
                telemetry.count_error(JUDGE, cause)

    def _judge_error(self) -> str | None:
        causes = {ruling.cause for ruling in self._rulings.values() if isinstance(ruling, Failure)}
        return "; ".join(sorted(causes)) or None

    def _score(self, text: str) -> float:
        ruling = self._rulings.get(text)
        if isinstance(ruling, Verdict):
            return ruling.probability
        return round(self._decisions[text].vote, 6)

    def _flagged_spans(self, text: str) -> dict[Span, str]:
        """What to cut from a window, with the detector that says so."""
        ruling, routed, whole = self._rulings.get(text), self._routed[text], [(0, len(text))]
        if isinstance(ruling, Verdict):
            return dict.fromkeys(ruling.spans or whole, JUDGE) if ruling.probability else {}
        if ruling and self._engine.settings.on_judge_failure == "flag":
            return dict.fromkeys(whole, "unjudged")
        if not (decision := self._decisions[text]).flagged:
            return {}
        cast = {name: verdict for name, verdict in routed.verdicts.items() if verdict}
        bar = min(decision.vote, 0.5, max(verdict.probability for verdict in cast.values()))
        accusers = {name: verdict for name, verdict in cast.items() if verdict.probability >= bar}
        rule = self._engine.router.rule
        if accusers.keys() & rule.costly:
            accusers.pop(rule.screen or "", None)  # Its spans are the rougher ones.
        by_trust = sorted(accusers, key=lambda name: routed.outlook.light[name].trust)
        spans = {span: name for name in by_trust for span in accusers[name].spans}
        return spans or dict.fromkeys(whole, by_trust[-1])

    def _findings(self, view: View, windows: Sequence[tuple[Span, str]]) -> Iterator[Finding]:
        for finding in bridge(self._flagged_sentences(view, windows), view):
            start, end = view.locate(finding.start, finding.end)
            yield replace(finding, start=start, end=end)

    def _flagged_sentences(
        self, view: View, windows: Sequence[tuple[Span, str]]
    ) -> Iterator[Finding]:
        """In the view's offsets."""
        for (offset, _), text in windows:
            for (start, end), detector in self._flagged_spans(text).items():
                # A span of white space alone must still cut something, or the text would pass.
                sentences = [*widen(view.text, offset + start, offset + end)]
                for sentence in sentences or widen(view.text, offset, offset + len(text)):
                    yield Finding(*sentence, self._score(text), detector)

    def _until_clean(self, findings: Sequence[Finding]) -> tuple[Finding, ...]:
        """Cut, and scan what is left. If it does not come clean, all of the text is a finding."""
        text = self._subject.text
        if not findings:
            return ()
        with telemetry.span("verify_redaction"):
            for _ in range(_RESCANS):
                findings = merge(findings, text)
                remainder = cut(text, findings)
                view, more = self._read(remainder.text)
                self._route(windows := windows_of(view))
                more += self._findings(view, windows)
                if not more:
                    return findings
                located = ((remainder.locate(each.start, each.end), each) for each in more)
                findings += tuple(
                    replace(each, start=start, end=end) for (start, end), each in located
                )
        return (replace(max(findings, key=lambda finding: finding.score), start=0, end=len(text)),)

    def _describe(self, windows: int) -> Route:
        routed, decisions = self._routed, self._decisions
        settings, predictor = self._engine.settings, self._engine.predictor
        if not routed:
            return Route(tau=settings.tau)
        riskiest = max(decisions, key=lambda text: (self._score(text), decisions[text].vote))
        deciding, decision = routed[riskiest], decisions[riskiest]
        outlook = deciding.outlook
        doubts = (each.doubt for each in (decision, *decisions.values()))
        return Route(
            anchors=outlook.anchors,
            predictions={**outlook.light, **({JUDGE: outlook.judge} if self._engine.judge else {})},
            votes=deciding.votes,
            skipped=tuple(name for name in outlook.light if name not in deciding.votes),
            vote=decision.vote,
            agreement=decision.agreement,
            tau=settings.tau,
            escalation=next(filter(None, doubts), None),
            judge_calls=self._judge_calls,
            judge_error=self._judge_error(),
            predictor=predictor.name if predictor and self._advice else "embedded",
            predictor_error=self._predictor_error,
            windows=windows,
            runs=dict(Counter(name for each in routed.values() for name in each.votes)),
        )

    def _predicted_ms(self, route: Route) -> float:
        """Rescans included."""
        latency = self._engine.settings.latency
        return (
            latency.scan_ms
            + latency.kilobyte_ms * len(self._subject.text) / 1000
            + latency.detector_scale * sum(each.predicted_ms for each in self._routed.values())
            + (latency.judge_ms or route.predictions[JUDGE].latency_ms if route.escalated else 0)
        )
