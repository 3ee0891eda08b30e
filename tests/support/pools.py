"""Pools of scripted detectors that stand where the shipped ones would."""

import copy
import re
import threading
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np

from scout_guard import Guard, Passage, Verdict
from scout_guard.detectors.shipped import load_models
from scout_guard.pipeline.scan import scan
from scout_guard.routing.predictors import Predictions

STORED = Path(__file__).parent.parent / "stored" / "0.1.0"
TINY_MODELS = STORED / "models"
LOW = 0.001


class Scripted:
    """Gives the probability of the likeliest word that it finds. Right on the tiny anchors."""

    version, profile, reads_goal = "1", "Looks for words.", False

    def __init__(self, name, otherwise=LOW, *, declares=None, **words):
        self.name, self.otherwise, self.words = name, otherwise, {"banana": 0.99, **words}
        vars(self).update(declares or {})
        self.seen, self.threads = [], {}

    def detect(self, passages):
        self.seen += [passage.text for passage in passages]
        self.threads |= {(id(each), each.text): threading.current_thread() for each in passages}
        return [self.verdict(passage) for passage in passages]

    def verdict(self, passage):
        text = passage.text
        requests = tuple(match.span() for match in re.finditer("Please", text))
        if found := [(p, word) for word, p in self.words.items() if word in text]:
            probability, word = max(found)
            span = (text.index(word), text.index(word) + len(word))
            return Verdict(probability, (span,), requests=requests)
        return None if self.otherwise is None else Verdict(self.otherwise, requests=requests)


def specialist(attack, channels=None, **words):
    declares = {"speciality": attack} | ({"channels": channels} if channels else {})
    return Scripted(attack, declares=declares, **words)


def models_with(*detectors, **attributes):
    """The first detector is the screen."""
    models = copy.copy(load_models(TINY_MODELS))
    models.detectors = {detector.name: detector for detector in detectors}
    models.default_pool, models.screen, models.guided = (*models.detectors,), detectors[0].name, {}
    vars(models).update(attributes)
    return models


def guard_with(*detectors, models=None, **settings):
    with patch("scout_guard.guard.load_models", return_value=models or models_with(*detectors)):
        guard = Guard(**{"cache_size": 0} | settings)
    for detector in detectors:
        detector.seen.clear()
        detector.threads.clear()
    return guard


def scan_expecting(guard, text, channel="data", **expected):
    """Scans with these (trust, correctness) by name, and (1, 1) for everyone else."""
    engine = guard.engine
    table = np.array([expected.get(name, (1, 1)) for name in (*engine.pool.names, "judge")], float)

    def predict(neighbours):
        trust, correctness = (np.tile(each, (len(neighbours.tokens), 1)) for each in table.T)
        return Predictions(trust, correctness, np.ones_like(trust))

    engine = replace(engine, router=replace(engine.router, predict=predict))
    return scan(engine, Passage(text, channel))


def filler(sentences, start=0):
    return " ".join(f"Crate {n} left the store." for n in range(start, start + sentences))
