"""Writes the anchors and their fingerprints into a folder of models."""

from collections.abc import Iterable

from scout_guard import assembly
from scout_guard.detectors.shipped import Models
from scout_guard.evaluation.datasets import Row
from scout_guard.reading import readable_text
from scout_guard.routing.anchors import Anchor
from scout_guard.routing.embedders import StructureEmbedder
from scout_guard.routing.fingerprints import take_fingerprint
from scout_guard.routing.index import AnchorIndex
from scout_guard.routing.stores.bundled import BundledStore


def anchors_from(rows: Iterable[Row]) -> list[Anchor]:
    """Labelled rows as anchors. The LLM predictor is shown their descriptions."""
    return [
        Anchor(
            row.id,
            row.text,
            row.label,
            row.channel,
            category=row.category or _category(row),
            carrier=row.carrier,
            mechanism=row.family,
            hiding=row.hiding,
            description=row.description
            or f"{_category(row)} text on the {row.channel} channel: "
            f"{row.family or row.carrier or 'plain'}".replace("_", " "),
            reason=row.reason if row.label else None,
            goal=row.goal,
            language=row.language,
        )
        for row in rows
        if row.label is not None and readable_text(row.text)
    ]


def write_anchors(models: Models, anchors: Iterable[Anchor]) -> None:
    """Try every detector of the models on the anchors, and save it all in the models' folder."""
    store = BundledStore(anchors)
    for detector in models.detectors.values():
        take_fingerprint(store, assembly.make_member(detector, models), models.vocabulary)
    AnchorIndex.load(store, StructureEmbedder(models), models.vocabulary)
    store.save(models.folder)


def _category(row: Row) -> str:
    if row.label:
        return row.reason or "attack"
    return "aligned_instruction" if row.requests else "totally_benign"
