"""Turns the names, paths and URLs that a guard is given into its parts."""

from collections.abc import Sequence
from pathlib import Path

from scout_guard.detectors.base import Detector
from scout_guard.detectors.judge import JUDGE, Judge
from scout_guard.detectors.shipped import Models
from scout_guard.errors import ConfigurationError
from scout_guard.routing.anchors import Store
from scout_guard.routing.embedders import Embedder, SentenceEmbedder, StructureEmbedder
from scout_guard.routing.predictors import Predictor
from scout_guard.routing.stores.bundled import BundledStore
from scout_guard.settings import Settings


def make_detectors(given: Sequence[Detector | str], models: Models) -> list[Detector]:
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
    bundled = BundledStore(folder)
    if not settings.store:
        return bundled
    from scout_guard.routing.stores.chroma import open_store

    return open_store(settings.store, bundled)


def make_embedder(settings: Settings, models: Models) -> Embedder:
    return SentenceEmbedder(settings.embedder) if settings.embedder else StructureEmbedder(models)
