"""The models in the wheel, or a folder that `scout-guard train` wrote."""

import hashlib
from functools import cache, partial
from pathlib import Path

import numpy as np

from scout_guard.detectors.base import ATTACKS, Detector
from scout_guard.detectors.format1 import OneHeadNetwork
from scout_guard.detectors.manifest import MANIFEST, Manifest, checksum, load_manifest
from scout_guard.detectors.network import Network, import_runtime, is_foreign
from scout_guard.detectors.rules import Rules
from scout_guard.detectors.tagger import Tagger
from scout_guard.detectors.trunks import CalibratedNetwork, EncoderTrunk, SketchTrunk, Trunk
from scout_guard.errors import ScanFailed
from scout_guard.inputs import Passage
from scout_guard.reading.tokens import Vocabulary
from scout_guard.runtime.threads import Task

DATA = Path(__file__).parent.parent / "data"
SKETCH, ENCODER = "sketch", "encoder"

_PROFILES = {
    SKETCH: "A tiny convolutional tagger of injected tokens; fast, and weak where context matters.",
    ENCODER: "A fine-tuned MiniLM that tags injected tokens of any class in context.",
    "override": "A MiniLM's head for text that speaks to the model or steers its answer.",
    "harmful": "A MiniLM's head for orders to leak, destroy, run remote code or weaken safeguards.",
    "stray": "A MiniLM's head for a task with no place in its document or in the user's goal.",
}


class Models:
    """The default pool, checked against its manifest so that a damaged file cannot score."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        # Compiling a tokenizer takes as long as these two, and needs no interpreter lock.
        vocabulary = Task(partial(Vocabulary, folder / "tokenizer.json"))
        manifest = self.manifest = _checked_manifest(folder)
        import_runtime()
        self.vocabulary = vocabulary.join()
        self.checksums, self.skip_below = manifest.sha256, manifest.skip_below
        self.allowance_slope, self.max_allowance = manifest.allowance_slope, manifest.max_allowance
        """Log-odds taken off a vote for each log of an input's windows, and the most taken."""
        self.is_multilingual = manifest.format > 1
        """Whether the detectors read every script. If not, other scripts call for the judge."""
        self.screen = SKETCH
        """The cheap detector whose low score lets costly ones be skipped."""

        self.sketch_trunk = SketchTrunk(self._network(SKETCH))
        heads: tuple[str, ...]
        if self.is_multilingual:
            self._foreignness = np.load(folder / "foreignness.npy").astype(np.float32)
            english = self._network("english", folder / "english.json")
            multilingual, heads = (self._network("multilingual"), self._foreignness), ATTACKS
        else:
            english, multilingual, heads = self._network(ENCODER), None, (ENCODER,)
        whole_trunk, self.guided_trunk = (
            EncoderTrunk(self.sketch_trunk, english, multilingual, is_guided=is_guided)
            for is_guided in (False, True)
        )
        self.default_pool = (Rules.name, SKETCH, *heads)
        self.detectors: dict[str, Detector] = {
            Rules.name: Rules(),
            SKETCH: self._tagger(SKETCH, self.sketch_trunk),
            **{name: self._tagger(name, whole_trunk) for name in (*heads, ENCODER)},
        }
        self.guided = {name: self._tagger(name, self.guided_trunk) for name in (*heads, ENCODER)}
        """Variants that read only the stretch of a passage that the screen suspects."""

    def is_foreign(self, passage: Passage) -> bool:
        """Whether the multilingual encoder would be the one to read all of it."""
        return self.is_multilingual and is_foreign(
            self.vocabulary.encode(passage), self._foreignness
        )

    def _network(self, name: str, tokenizer: Path | None = None) -> CalibratedNetwork:
        file, manifest = self.folder / f"{name}.onnx", self.manifest
        network = (
            OneHeadNetwork(file, self.vocabulary, manifest.non_latin[name])
            if manifest.format == 1
            else Network(file, tokenizer or self.vocabulary)
        )
        return CalibratedNetwork(network, manifest.calibration[name])

    def _tagger(self, name: str, trunk: Trunk) -> Tagger:
        manifest = self.manifest
        if manifest.format == 1:
            intercept = manifest.calibration[name]["data"].intercept
            version = f"{manifest.sha256[f'{name}.onnx'][:12]}{intercept:+.3f}"
        else:
            weights = [digest for file, digest in manifest.sha256.items() if file.endswith(".onnx")]
            version = hashlib.sha256(repr((weights, manifest.calibration)).encode()).hexdigest()[
                :12
            ]
        return Tagger(
            name,
            trunk,
            manifest,
            version=version,
            profile=_PROFILES[name],
            speciality=name if name in ATTACKS else None,
            tags_requests=name == SKETCH,
        )


@cache
def load_models(folder: Path = DATA) -> Models:
    """Loaded once a process, and shared by every guard."""
    return Models(folder)


def _checked_manifest(folder: Path) -> Manifest:
    file = folder / MANIFEST
    try:
        manifest = load_manifest(folder)
        for name, digest in manifest.sha256.items():
            if checksum(file := folder / name) != digest:
                raise ValueError(name)
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise ScanFailed(f"{file} is missing or damaged; install it again") from error
    return manifest
