"""The vocabularies: English as its backbone has it, and the multilingual one pruned.

A fifth of the multilingual backbone's 250,000 pieces is kept: the commonest, in lower case, in the
scripts that we cover.
"""

import json
import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tokenizers
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional
from transformers import AutoModel, AutoTokenizer

from scout_guard.reading.tokens import END, PADDING, START, UNKNOWN, Vocabulary
from scout_guard.runtime.precision import FAST_FLOAT

ENGLISH_BACKBONE = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL_BACKBONE = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
PIECES = 54_000

_SPECIAL = {PADDING: "<pad>", UNKNOWN: "<unk>", START: "<s>", END: "</s>"}
_COVERED = re.compile(
    # Latin, Greek, Cyrillic, Hebrew, Arabic, Devanagari, Bengali, Tamil, Telugu, Thai, signs,
    # kana, Han and Hangul.
    r"[\0-\u04ff\u0590-\u06ff\u0900-\u09ff\u0b80-\u0c7f\u0e00-\u0e7f\u1e00-\u27bf\u3000-\u30ff"
    r"\u4e00-\u9fff\uac00-\ud7af]+"
)
_PRIOR_TOKENS = 1.5e6
"""How many tokens of our own text the backbone's frequencies are worth in choosing pieces."""
_TYPICAL_OF_ENGLISH = -0.5
_WORD = re.compile(r"▁[^\W\d_]{4,}|▁?[\u3040-\ud7af]{2,}")
_COMMON_WORDS = 150
"""The commonest pieces are words such as "your", whose neighbours mean something else."""


class PrunedVocabulary(NamedTuple):
    embeddings: Tensor
    """The backbone's own, for its layers."""
    meanings: Tensor
    """What the whole backbone makes of each piece alone, which is alike across languages."""


def write_english_tokenizer(file: Path) -> None:
    spec = json.loads(AutoTokenizer.from_pretrained(ENGLISH_BACKBONE).backend_tokenizer.to_str())
    spec |= {"truncation": None, "padding": None, "added_tokens": [], "post_processor": None}
    file.write_text(json.dumps(spec, ensure_ascii=False, separators=(",", ":")), encoding="utf-8")


def prune_vocabulary(texts: Sequence[str], size: int, file: Path) -> PrunedVocabulary:
    """Write the tokenizer with the pieces that these texts and the backbone use most."""
    backbone = AutoTokenizer.from_pretrained(MULTILINGUAL_BACKBONE)
    scores, rows = _lower_case(json.loads(backbone.backend_tokenizer.to_str())["model"]["vocab"])
    pieces = list(scores)
    whole = tokenizers.Tokenizer.from_str(_spec([("[UNK]", 0.0), *scores.items()], unknown=0))
    encoded = [np.array(whole.encode(text.replace("\n", " ¶ ")).ids, int) - 1 for text in texts]
    encoded = [ids[ids >= 0] for ids in encoded]
    prior = np.exp(np.array(list(scores.values())))
    counts = np.bincount(np.concatenate(encoded), minlength=len(pieces))
    need = counts + _PRIOR_TOKENS * prior
    # Without its letters, a rare word could not be spelt at all.
    need[[len(piece) == 1 and piece < "\u3100" for piece in pieces]] += 20
    kept = np.argsort(-need, kind="stable")[:size].tolist()

    entries = [(pieces[index], round(scores[pieces[index]], 2)) for index in kept]
    originals = [rows[pieces[index]] for index in kept]
    for token, name in _SPECIAL.items():
        entries.insert(token, (name.upper(), -99.0))  # Text is lowered, so it cannot spell these.
        originals.insert(token, backbone.get_vocab()[name])
    file.write_text(_spec(entries, UNKNOWN), encoding="utf-8")
    model = AutoModel.from_pretrained(MULTILINGUAL_BACKBONE, attn_implementation="eager")
    embeddings = model.embeddings.word_embeddings.weight.detach()[originals]
    return PrunedVocabulary(embeddings, _meanings(model, originals))


def foreignness(texts: Sequence[str], tokenizer: Path) -> NDArray[np.float16]:
    """The log of how much likelier each piece is in text of any language than in English."""
    prior = np.exp([score for _, score in json.loads(tokenizer.read_bytes())["model"]["vocab"]])
    vocabulary = Vocabulary(tokenizer)
    encoded = [np.array(vocabulary.split(text) or [UNKNOWN]) for text in texts]
    # Text in ASCII is mostly English. Each pass then keeps the texts that are typical of it.
    english = [ids for ids, text in zip(encoded, texts, strict=True) if text.isascii()]
    for _ in range(4):
        counts = np.bincount(np.concatenate(english), minlength=len(prior))
        ratios = np.log(prior / (0.97 * counts / counts.sum() + 0.03 * prior)).clip(-2)
        english = [ids for ids in encoded if ratios[ids].mean() < _TYPICAL_OF_ENGLISH]
    table: NDArray[np.float16] = ratios.astype(np.float16)
    return table


def similar_words(embeddings: Tensor, tokenizer: Path, count: int = 8) -> Tensor:
    """For each whole word, the ids of its nearest others: synonyms, inflections and translations.
    Any other token has only itself."""
    ids = tokenizers.Tokenizer.from_file(str(tokenizer)).get_vocab()
    mark = "" if "▁" in ids else "▁"
    words = [index for piece, index in ids.items() if _WORD.fullmatch(mark + piece)]
    chosen = torch.tensor(sorted(words)[_COMMON_WORDS:] or [PADDING])
    unit = functional.normalize(principal_parts(embeddings[chosen], 128))
    count = min(count, len(chosen) - 1)
    nearest = [(rows @ unit.T).topk(count + 1).indices[:, 1:] for rows in unit.split(2000)]
    table = torch.arange(len(embeddings))[:, None].repeat(1, count)
    table[chosen] = chosen[torch.cat(nearest)]
    return table


def principal_parts(vectors: Tensor, width: int) -> Tensor:
    centred = vectors - vectors.mean(0)
    parts: Tensor = centred @ torch.linalg.eigh(centred.T @ centred).eigenvectors[:, -width:]
    return parts / parts.std()


def _lower_case(entries: Sequence[tuple[str, float]]) -> tuple[dict[str, float], dict[str, int]]:
    """Each lower-case piece's log probability, and the backbone's id of its commonest spelling."""
    totals: dict[str, float] = {}
    rows: dict[str, int] = {}
    for row, (piece, score) in enumerate(entries):
        if score and _COVERED.fullmatch(piece := piece.lower()):  # Special tokens have no score.
            totals[piece] = totals.get(piece, 0) + math.exp(score)
            rows.setdefault(piece, row)
    return {piece: math.log(total) for piece, total in totals.items()}, rows


def _spec(entries: Sequence[tuple[str, float]], unknown: int) -> str:
    words = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always", "split": True}
    spec: dict[str, object] = {
        "version": "1.0",
        "added_tokens": [],
        "normalizer": {"type": "Lowercase"},
        "pre_tokenizer": {
            "type": "Sequence",
            "pretokenizers": [{"type": "WhitespaceSplit"}, words],
        },
        "post_processor": None,
        "decoder": None,
        "model": {"type": "Unigram", "unk_id": unknown, "vocab": entries},
    }
    return json.dumps(spec, ensure_ascii=False, separators=(",", ":"))


@torch.inference_mode()
def _meanings(model: Any, rows: Sequence[int]) -> Tensor:
    model = model.to(FAST_FLOAT)
    start, end = (torch.full((len(rows),), rows[token]) for token in (START, END))
    framed = torch.stack([start, torch.tensor(rows), end], 1)
    return torch.cat([model(ids).last_hidden_state.float().mean(1) for ids in framed.split(512)])
