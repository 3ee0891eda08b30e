"""D2: six classifiers on sentence embeddings."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import sklearn
import torch
from sentence_transformers import SentenceTransformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC

from scout_guard.detectors.backbones import Backbone, padded, weights_digest
from scout_guard.detectors.cards import Kind
from scout_guard.detectors.plain_tokens import PlainTokens
from scout_guard.detectors.trained import Floats, Trained
from scout_guard.inputs import Passage

CLASSIFIERS: dict[Kind, tuple[str, Any]] = {
    Kind.LOGISTIC: ("Logistic regression", LogisticRegression(C=4, max_iter=1000)),
    Kind.SVM: ("A support vector machine", SVC()),
    Kind.BOOSTING: (
        "Boosted trees",
        HistGradientBoostingClassifier(max_depth=4, max_bins=32, random_state=0),
    ),
    Kind.FOREST: ("A random forest", RandomForestClassifier(min_samples_leaf=3, random_state=0)),
    Kind.MLP: (
        "A small neural network",
        MLPClassifier((64,), learning_rate_init=0.01, early_stopping=True, random_state=0),
    ),
    Kind.KNN: ("A vote of the nearest examples", KNeighborsClassifier(15, metric="cosine")),
}

_CHANNEL_WEIGHT = 0.5
_SMOOTHING = 0.01


class SentenceModel(Backbone[Floats]):
    """A passage's unit embedding, followed by whether the user typed it."""

    def _load(self, name: str) -> None:
        self._model: Any = SentenceTransformer(
            name, device=str(self._device), model_kwargs={"dtype": self._dtype}
        ).eval()
        self._tokens = PlainTokens(self._model.tokenizer)
        self.digest = weights_digest(self._model.tokenizer.name_or_path)

    def _read(self, passages: Sequence[Passage]) -> list[Floats]:
        groups = [self._tokens.pieces(each.text, self._model.max_seq_length) for each in passages]
        inputs = padded([piece for group in groups for piece in group], self._device)
        pieces = self._model(inputs)["sentence_embedding"].float().cpu().split([*map(len, groups)])
        vectors = torch.nn.functional.normalize(torch.stack([own.mean(0) for own in pieces]))
        channels = torch.tensor([[_CHANNEL_WEIGHT * (each.channel == "user")] for each in passages])
        return list(torch.cat([vectors, channels], dim=1).numpy())


class EmbeddingClassifier(Trained):
    reads_goal = False

    def _load(self) -> None:
        title, blank = CLASSIFIERS[self._card.kind]
        self.profile = f"{title} on sentence embeddings; misses a short attack in a long passage."
        self._backbone = SentenceModel.shared(self._card.backbone, self._device)
        # scikit-learn saves only by pickle, so the seeded fit is repeated from the embeddings.
        stored = self._weights(self._backbone.digest)
        self._classifier = sklearn.clone(blank).fit(stored["embeddings"], stored["labels"])
        self.version += f"/{sklearn.__version__}"

    def scores(self, passages: Sequence[Passage]) -> Floats:
        features = np.stack(self._backbone.read(passages))
        if hasattr(self._classifier, "decision_function"):
            return np.asarray(self._classifier.decision_function(features))
        benign, attack = self._classifier.predict_proba(features).T + _SMOOTHING
        return np.asarray(np.log(attack / benign))
