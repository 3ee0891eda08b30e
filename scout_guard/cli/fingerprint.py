"""`scout-guard fingerprint`."""

from functools import partial
from typing import Annotated

import numpy as np
import typer

from scout_guard import assembly
from scout_guard.cli import common
from scout_guard.detectors.shipped import DATA, load_models
from scout_guard.errors import ConfigurationError
from scout_guard.routing.fingerprints import SAMPLE_SIZE, Fingerprint, take_fingerprint
from scout_guard.routing.pool import Member
from scout_guard.routing.stores.base import Store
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
    anchors: Annotated[
        int, typer.Option(min=1, help="About how many anchors to try each on, over all channels.")
    ] = SAMPLE_SIZE,
    store: common.StoreOption = None,
    config: common.ConfigOption = None,
) -> None:
    """Try detectors on a sample of the anchors, and keep the outcomes. Run it again to resume."""
    from scout_guard.routing.stores.chroma import require_persistent

    # Not through a Guard, which would take its pool's fingerprints without showing progress.
    settings = Settings.load(config, store=store)
    models = load_models((settings.models or DATA).resolve())
    names = detectors or settings.detectors
    chosen = [] if judge and not detectors else assembly.make_detectors(names, models)
    if judge:
        if not (configured := assembly.make_judge(settings)):
            raise ConfigurationError("no judge is set: name one with SCOUT_GUARD_JUDGE_MODEL")
        chosen.append(configured)
    target = require_persistent(assembly.make_store(settings, models.folder))
    for detector in chosen:
        member = assembly.make_member(detector, models)
        progress = partial(common.with_progress, description=detector.name)
        try:
            count = take_fingerprint(
                target, member, models.vocabulary, progress, settings.detector_timeout, anchors
            )
        finally:
            target.save()
        print(common.printable(f"{detector.name}: {count} new; {_summary(target, member)}"))


def _summary(store: Store, member: Member) -> str:
    anchors = store.anchors()
    own = Fingerprint.of(member, store, anchors)
    if not own.is_scored.any():
        return "no anchor is on its channels"
    voted = own.is_scored & ~np.isnan(own.probabilities)
    right = voted & ((own.probabilities > 0.5) == [anchor.label for anchor in anchors])
    return (
        f"voted on {voted.sum()} of {own.is_scored.sum()} anchors, right on {right.sum()}, "
        f"median {np.nanmedian(own.latency_ms):.2f} ms"
    )
