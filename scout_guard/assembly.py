"""Turns the names, paths and URLs that a guard is given into parts, and those into an engine."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from scout_guard.detectors.base import Detector
from scout_guard.detectors.judge import JUDGE, Judge
from scout_guard.detectors.shipped import Models
from scout_guard.errors import ConfigurationError
from scout_guard.pipeline.document import read_document
from scout_guard.pipeline.engine import Engine
from scout_guard.pipeline.escalate import ask
from scout_guard.routing.embedders import Embedder, SentenceEmbedder, StructureEmbedder
from scout_guard.routing.fingerprints import Fingerprint, take_fingerprint
from scout_guard.routing.index import AnchorIndex
from scout_guard.routing.learning import LearnedExamples
from scout_guard.routing.pool import Member, Pool
from scout_guard.routing.predictors import EmbeddedPredictor, Predictor
from scout_guard.routing.router import Router
from scout_guard.routing.stores.base import Store
from scout_guard.routing.stores.bundled import BundledStore
from scout_guard.routing.triage import TriagePolicy
from scout_guard.routing.weights import PredictorWeights
from scout_guard.settings import Settings

_SHARPNESS = 8
_WINDOW_TOKENS = 120
_COSTLY_MS = 1.0


def make_engine(
    settings: Settings,
    models: Models,
    detectors: Sequence[Detector],
    store: Store,
    embedder: Embedder,
    judge: Judge | None = None,
    llm: Predictor | None = None,
) -> Engine:
    """Takes any missing fingerprint but the judge's, whose paid calls are the user's choice."""
    revision = store.revision()
    members = [make_member(detector, models) for detector in detectors]
    for member in members:
        take_fingerprint(store, member, models.vocabulary, timeout=settings.detector_timeout)
    index = AnchorIndex.load(store, embedder, models.vocabulary)
    fingerprints = {m.detector.name: Fingerprint.of(m, store, index.anchors) for m in members}
    fingerprints[JUDGE] = Fingerprint.of(
        Member.declared_by(judge) if judge else None, store, index.anchors
    )
    pool = Pool([_as_observed(each, fingerprints[each.detector.name]) for each in members])

    is_paper = settings.rule == "paper"
    # The weights were fitted to the neighbours that the models' own embedder finds.
    weights = None if is_paper or settings.embedder else PredictorWeights.read(models.folder)
    predictor = EmbeddedPredictor(
        index.labels,
        [*fingerprints.values()],
        settings.omega,
        weights=weights.correctness if weights else None,
        hard_votes=is_paper,
    )
    profiles = {each.name: each.profile for each in (*detectors, judge) if each}
    return Engine(
        partial(read_document, LearnedExamples(store.anchors())),
        Router(index, fingerprints, profiles, index.retrieve, predictor, llm),
        pool,
        _make_policy(settings, models, pool, weights),
        partial(ask, judge) if judge else None,
        settings,
        revision,
    )


def make_member(detector: Detector, models: Models) -> Member:
    member, name = Member.declared_by(detector), detector.name
    if models.detectors.get(name) is not detector:
        return member
    is_screen = name == models.screen
    return replace(member, may_hang=False, is_screen=is_screen, guided=models.guided.get(name))


def _as_observed(member: Member, fingerprint: Fingerprint) -> Member:
    is_abstainer = fingerprint.mostly_abstains()
    call_ms, token_ms = fingerprint.latency_line() or (0, 0)
    # The screen's bound is validated for the shipped detectors, however fast this machine is.
    is_slow = not member.may_hang or call_ms + token_ms * _WINDOW_TOKENS > _COSTLY_MS
    is_costly = is_slow and not is_abstainer and not member.is_screen
    return replace(member, is_abstainer=is_abstainer, is_costly=is_costly)


def _make_policy(
    settings: Settings, models: Models, pool: Pool, weights: PredictorWeights | None
) -> TriagePolicy:
    policy = TriagePolicy(
        settings.tau,
        settings.threshold,
        settings.thresholds,
        doubts_other_scripts=not models.is_multilingual,
    )
    if settings.rule == "paper":
        return policy
    # The errors that were fitted are those of the default pool's vote.
    has_default_pool = set(models.default_pool) <= set(pool.names)
    return replace(
        policy,
        hard_votes=False,
        sharpness=_SHARPNESS,
        skip_below=models.skip_below if settings.skip_below is None else settings.skip_below,
        allowance_slope=models.allowance_slope,
        max_allowance=models.max_allowance,
        error_weights=np.array(weights.error)
        if weights and weights.error and has_default_pool
        else None,
    )


def make_detectors(given: Sequence[Detector | str] | None, models: Models) -> list[Detector]:
    given = models.default_pool if given is None else given
    detectors = [_named_detector(each, models) if isinstance(each, str) else each for each in given]
    names = [detector.name for detector in detectors]
    if not names or JUDGE in names or len(set(names)) < len(names):
        raise ConfigurationError(
            "detectors needs one or more, with distinct names other than 'judge'"
        )
    return detectors


def _named_detector(name: str, models: Models) -> Detector:
    if name in models.detectors:
        return models.detectors[name]
    from scout_guard.detectors.loading import load_detector

    return load_detector(name)


def make_judge(settings: Settings) -> Judge | None:
    if not settings.judge_model:
        if settings.judge_base_url:
            raise ConfigurationError("a judge's base URL is set, but not its model")
        return None
    return Judge(
        settings.judge_model,
        base_url=settings.judge_base_url,
        api_key=settings.judge_api_key.get_secret_value() if settings.judge_api_key else None,
        timeout=settings.judge_timeout,
        concurrency=settings.judge_concurrency,
        parameters=settings.judge_parameters,
    )


def make_predictor(settings: Settings) -> Predictor | None:
    if not settings.predictor:
        return None
    from scout_guard.routing.llm_predictor import SERVED_NAME, LLMPredictor, read_system_prompt

    key = settings.predictor_api_key
    return LLMPredictor(
        settings.predictor,
        model=settings.predictor_model or SERVED_NAME,
        api_key=key.get_secret_value() if key else None,
        timeout=settings.predictor_timeout,
        system_prompt=read_system_prompt(settings.predictor_prompt),
    )


def make_store(settings: Settings, folder: Path) -> Store:
    bundled = BundledStore.load(folder)
    if not settings.store:
        return bundled
    from scout_guard.routing.stores.chroma import open_store

    return open_store(settings.store, bundled)


def make_embedder(settings: Settings, models: Models) -> Embedder:
    return SentenceEmbedder(settings.embedder) if settings.embedder else StructureEmbedder(models)
