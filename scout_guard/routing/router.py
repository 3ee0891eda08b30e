"""Takes passages through retrieval, prediction and the light detectors."""

import re
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field

from scout_guard import telemetry
from scout_guard.detectors.base import Detector, Verdict
from scout_guard.detectors.judge import JUDGE, Judge
from scout_guard.detectors.running import Job, detect
from scout_guard.detectors.shipped import ENCODER, SKETCH, Models
from scout_guard.inputs import Passage
from scout_guard.reading.windows import WINDOW_BYTES
from scout_guard.routing.anchors import Store
from scout_guard.routing.embedders import Embedder
from scout_guard.routing.index import load_index, take_fingerprint
from scout_guard.routing.predictors import EmbeddedPredictor, History, Predictor
from scout_guard.routing.triage import (
    Opinion,
    Outlook,
    TriagePolicy,
    advise,
    is_screened,
    next_detectors,
)
from scout_guard.runtime.endpoint import Failure
from scout_guard.settings import Settings

SHARPNESS = 8

_WINDOW_TOKENS = 120
_COSTLY_MS = 1.0
_UNREAD_LETTERS = re.compile(
    # Letters outside Latin, Cyrillic, Arabic, Devanagari, Bengali, Hangul, kana and Han.
    r"[^\W\d\0-\u036f\u0400-\u04ff\u0600-\u06ff\u0900-\u09ff\u1100-\u11ff\u1e00-\u1eff"
    r"\u2000-\u2bff\u3000-\u9fff\uac00-\ud7af]"
)
_MIN_UNREAD_LETTERS = 16

_Stage = dict[tuple[str, bool], list[int]]
"""The passages to be read next, by detector and by whether its stand-in reads them."""


@dataclass(slots=True)
class Routed:
    """One passage's way through the light detectors."""

    outlook: Outlook
    verdicts: dict[str, Verdict | None] = field(default_factory=dict)
    votes: dict[str, float | None] = field(default_factory=dict)
    predicted_ms: float = 0.0
    """The slowest detector of each stage."""


class Router:
    """Fixed to one revision of the store."""

    def __init__(
        self,
        models: Models,
        detectors: Sequence[Detector],
        judge: Judge | None,
        embedder: Embedder,
        store: Store,
        settings: Settings,
    ) -> None:
        self.detectors = {detector.name: detector for detector in detectors}
        self.embedder, self.vocabulary = embedder, models.vocabulary
        self._everyone: list[Detector] = [*detectors, judge] if judge else [*detectors]
        self._timeout = settings.detector_timeout
        for detector in detectors:  # Not the judge: 400 paid calls are the user's choice.
            take_fingerprint(store, detector, self.vocabulary, timeout=self._timeout)
        self.index = load_index(store, embedder, self._everyone)
        self._anchor_ids = [anchor.id for anchor in self.index.anchors]
        is_paper = settings.rule == "paper"
        self.predictor = EmbeddedPredictor(self.index, settings.omega, hard_votes=is_paper)
        self.rule = TriagePolicy(settings.tau, settings.threshold, has_judge=judge is not None)
        if not is_paper:
            self.rule = self._extended_rule(models, settings)
        self.stand_ins: dict[str, Detector] = {}
        """What runs in a detector's place once the screen has read a passage."""
        if self.rule.skip_below and self.detectors.get(ENCODER) is models.detectors[ENCODER]:
            self.stand_ins[ENCODER] = models.guided["encoder"]

    def survey(self, passages: Sequence[Passage]) -> list[Outlook]:
        """Retrieve each passage's anchors, and forecast every detector on it."""
        with telemetry.span("retrieve", passages=len(passages)):
            neighbours = self.index.nearest(self.embedder.embed(passages))
        with telemetry.span("predict", predictor="embedded"):
            tokens = [len(self.vocabulary.encode(passage)) for passage in passages]
            forecasts = self.predictor.forecast(neighbours, tokens)
            return [
                Outlook(
                    judge=forecast.pop(JUDGE),
                    light=forecast,
                    anchors=tuple(map(self._anchor_ids.__getitem__, nearest)),
                    doubt="unreadable_script" if _is_unreadable(passage.text) else None,
                )
                for passage, forecast, nearest in zip(
                    passages, forecasts, neighbours.tolist(), strict=True
                )
            ]

    def histories(self, sample: Passage) -> list[History]:
        """Each detector's outcomes on the anchors nearest to the start of an input."""
        opening = Passage(sample.text[: 6 * WINDOW_BYTES], sample.channel)
        nearest = self.index.nearest(self.embedder.embed([opening]))[0]
        histories = []
        for detector in self._everyone:
            records = self.index.fingerprints[detector.name]
            outcomes = [(self.index.anchors[i], record) for i in nearest if (record := records[i])]
            histories.append(History(detector.name, detector.profile, outcomes))
        return histories

    def consult(self, predictor: Predictor, sample: Passage) -> Mapping[str, Opinion] | Failure:
        with telemetry.span("predict", predictor=predictor.name) as span:
            try:
                advice = predictor.predict(sample, self.histories(sample))
            except Exception as error:
                advice = Failure(f"raised {type(error).__name__}")
            if isinstance(advice, Failure):
                telemetry.mark_failed(span, advice.cause)
                telemetry.count_error("predictor", advice.cause)
            return advice

    def route(
        self, passages: Sequence[Passage], advice: Mapping[str, Opinion], threads: int
    ) -> list[Routed]:
        outlooks = self.survey(passages)
        if advice:
            outlooks = [
                advise(each, advice, JUDGE, binding=self.rule.hard_votes) for each in outlooks
            ]
        routes = [Routed(outlook) for outlook in outlooks]
        active = list(range(len(routes)))
        while stage := self._next_stage(routes, active):
            jobs = [(self._detector(*part), [passages[i] for i in stage[part]]) for part in stage]
            results = detect(jobs, threads, self._timeout, _detector_span)
            for ((name, _), indices), verdicts in zip(stage.items(), results, strict=True):
                for index, verdict in zip(indices, verdicts, strict=True):
                    routes[index].verdicts[name] = verdict
                    routes[index].votes[name] = (
                        None if verdict is None else float(verdict.probability)
                    )
            active = sorted(set().union(*stage.values()))
        return routes

    def _detector(self, name: str, stands_in: bool) -> Detector:
        return (self.stand_ins if stands_in else self.detectors)[name]

    def _next_stage(self, routes: Sequence[Routed], active: Sequence[int]) -> _Stage:
        stage: _Stage = {}
        for index in active:
            routed = routes[index]
            if names := next_detectors(routed.outlook, routed.votes, self.rule):
                routed.predicted_ms += max(routed.outlook.light[name].latency_ms for name in names)
                for name in names:
                    stands_in = name in self.stand_ins and is_screened(routed.outlook, self.rule)
                    stage.setdefault((name, stands_in), []).append(index)
        return stage

    def _extended_rule(self, models: Models, settings: Settings) -> TriagePolicy:
        # The bound is validated for the default threshold, and a lower one must not be undercut.
        validated = models.skip_below * min(1.0, 2 * settings.threshold)
        specialists = frozenset(
            name
            for name in self.detectors
            if sum(
                bool(each and each.probability is None) for each in self.index.fingerprints[name]
            )
            > len(self.index.anchors) / 2
        )
        return TriagePolicy(
            settings.tau,
            settings.threshold,
            self.rule.has_judge,
            hard_votes=False,
            sharpness=SHARPNESS,
            screen=SKETCH if self.detectors.get(SKETCH) is models.detectors[SKETCH] else None,
            skip_below=validated if settings.skip_below is None else settings.skip_below,
            specialists=specialists,
            costly=frozenset(
                name
                for name in self.detectors.keys() - {SKETCH} - specialists
                if self.predictor.typical_latency_ms(name, _WINDOW_TOKENS) > _COSTLY_MS
            ),
        )


def _detector_span(job: Job) -> AbstractContextManager[object]:
    return telemetry.span(f"detector.{job[0].name}", passages=len(job[1]))


def _is_unreadable(text: str) -> bool:
    if text.isascii():
        return False
    return len(_UNREAD_LETTERS.findall(text)) >= min(_MIN_UNREAD_LETTERS, max(3, len(text) // 3))
