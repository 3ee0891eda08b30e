"""Retrieval and prediction, fixed to one revision of the store."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from scout_guard import telemetry
from scout_guard.inputs import Passage
from scout_guard.reading.windows import WINDOW_BYTES
from scout_guard.routing.fingerprints import Fingerprint
from scout_guard.routing.index import NEIGHBOURS, AnchorIndex, Neighbours
from scout_guard.routing.predictors import History, Opinion, Predictions, Predictor
from scout_guard.runtime.endpoint import Failure

_OPENING_CHARACTERS = 6 * WINDOW_BYTES
_SEARCHED = 20 * NEIGHBOURS
"""A specialist, or a detector that was tried on a sample, has records on only some anchors."""


@dataclass(frozen=True)
class Router:
    index: AnchorIndex
    fingerprints: Mapping[str, Fingerprint]
    """By detector, with the judge's last, even if there is none."""
    profiles: Mapping[str, str]
    retrieve: Callable[[Sequence[Passage]], Neighbours]
    predict: Callable[[Neighbours], Predictions]
    llm: Predictor | None

    def histories(self, sample: Passage) -> list[History]:
        """For each detector that reads the input's channel, its records nearest to the start."""
        opening = sample.with_text(sample.text[:_OPENING_CHARACTERS])
        (nearest,), _ = self.index.nearest(self.index.retrieve([opening]).queries, _SEARCHED)
        histories = []
        for name, profile in self.profiles.items():
            own = self.fingerprints[name]
            if sample.channel not in own.channels:
                continue
            scored = nearest[own.is_scored[nearest]][:NEIGHBOURS].tolist()
            records = [(self.index.anchors[i], own.record(i)) for i in scored]
            histories.append(History(name, profile, records))
        return histories

    def consult(self, sample: Passage) -> Mapping[str, Opinion] | Failure:
        """The LLM predictor's opinions on a whole input; none if there is no such predictor."""
        if self.llm is None or not sample.text:
            return {}
        with telemetry.span("predict", predictor=self.llm.name) as span:
            try:
                opinions = self.llm.predict(sample, self.histories(sample))
            except Exception as error:
                opinions = Failure(f"raised {type(error).__name__}")
            if isinstance(opinions, Failure):
                telemetry.mark_failed(span, opinions.cause)
                telemetry.count_error("predictor", opinions.cause)
            return opinions
