"""`scout-guard fingerprint`."""

from functools import partial
from statistics import median
from typing import Annotated

import typer

from scout_guard import assembly
from scout_guard.cli import common
from scout_guard.detectors.base import Detector
from scout_guard.detectors.shipped import DATA, load_models
from scout_guard.errors import ConfigurationError
from scout_guard.routing.anchors import Store
from scout_guard.routing.index import take_fingerprint
from scout_guard.settings import Settings


def fingerprint(
    detectors: Annotated[
        list[str] | None,
        typer.Option(
            "--detector", help="A name, or package.module:name; repeat it. Default: the pool."
        ),
    ] = None,
    judge: Annotated[
        bool, typer.Option("--judge", help="The configured judge: a call for each anchor window.")
    ] = False,
    store: common.StoreOption = None,
    config: common.ConfigOption = None,
) -> None:
    """Try detectors on every anchor, and keep the outcomes. Run it again to resume."""
    from scout_guard.routing.stores.chroma import lasting

    # Not through a Guard, which would take its pool's fingerprints without showing progress.
    settings = Settings.load(config, store=store)
    models = load_models((settings.models or DATA).resolve())
    names = detectors or (() if judge else settings.detectors)
    chosen = assembly.make_detectors(names, models) if names else []
    if judge:
        if not (configured := assembly.make_judge(settings)):
            raise ConfigurationError("no judge is set: name one with SCOUT_GUARD_JUDGE_MODEL")
        chosen.append(configured)
    target = lasting(assembly.make_store(settings, models.folder))
    for detector in chosen:
        progress = partial(common.with_progress, description=detector.name)
        try:
            count = take_fingerprint(
                target, detector, models.vocabulary, progress, settings.detector_timeout
            )
        finally:
            target.save()
        print(common.printable(f"{detector.name}: {count} new; {_summary(target, detector)}"))


def _summary(store: Store, detector: Detector) -> str:
    records = store.records(detector.name, detector.version)
    votes = [
        (record.probability > 0.5) == anchor.label
        for anchor in store.anchors()
        if (record := records.get(anchor.id)) and record.probability is not None
    ]
    return (
        f"voted on {len(votes)} of {len(records)} anchors, right on {sum(votes)}, "
        f"median {median(record.latency_ms for record in records.values()):.2f} ms"
    )
