"""Teaches the English backbone other languages, a word at a time.

Each frequent foreign word becomes a token whose embedding is a blend of the English words that a
multilingual model finds closest to it. What the detectors learn in English then carries over.
"""

import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers import AutoModel, AutoTokenizer

from scout_guard.runtime.precision import FAST_FLOAT

BACKBONE = "sentence-transformers/all-MiniLM-L6-v2"
TRANSLATOR = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"

_HAN = re.compile(r"[\u3400-\u9fff]")
_OTHER_SCRIPTS = re.compile(r"[\u0400-\u06ff\u0900-\u09ff\u1100-\u11ff\u3040-\u30ff]+")
_LATIN_WORD = re.compile(r"[a-zßıłđ]{4,}")
_MAX_NEW_TOKENS = 17_000
_MIN_LATIN_LIKENESS = 0.8


def build_vocabulary(texts: Sequence[str], tokenizer_file: Path) -> Tensor:
    """Write the extended tokenizer, and return its embedding table."""
    english = AutoTokenizer.from_pretrained(BACKBONE)
    table: Tensor = AutoModel.from_pretrained(BACKBONE).embeddings.word_embeddings.weight.detach()
    vocabulary: dict[str, int] = english.get_vocab()
    foreign = AutoTokenizer.from_pretrained(TRANSLATOR)
    candidates = _candidates((text for text in texts if not text.isascii()), english, foreign)

    # Words that English texts spell in lower case. Names would attract every short foreign word.
    common = Counter(
        word for text in texts if text.isascii() for word in set(re.findall(r"\b[a-z]{2,}\b", text))
    )
    glosses = [word for word, _ in common.most_common(9000) if word in vocabulary]
    meanings = _embed([*glosses, *candidates.values()], foreign)
    similarity = meanings[len(glosses) :] @ meanings[: len(glosses)].T
    popularity = similarity.topk(100, dim=0).values.mean(0)  # Vague words are near everything.
    likeness, nearest = (similarity - 0.5 * popularity).topk(4)
    gloss_rows = table[[vocabulary[word] for word in glosses]]
    blends = ((likeness * 60).softmax(1)[..., None] * gloss_rows[nearest]).sum(1)
    blends *= gloss_rows.norm(dim=1).mean() / blends.norm(dim=1, keepdim=True)

    rows = list(table)
    for token, blend, best in zip(candidates, blends, similarity.amax(1), strict=True):
        if token in vocabulary:
            rows[vocabulary[token]] = blend
        elif len(rows) < len(table) + _MAX_NEW_TOKENS and (
            best >= _MIN_LATIN_LIKENESS or not _LATIN_WORD.fullmatch(token)
        ):
            vocabulary[token] = len(rows)
            rows.append(blend)

    spec = json.loads(english.backend_tokenizer.to_str())
    spec |= {"truncation": None, "padding": None, "added_tokens": [], "post_processor": None}
    spec["model"]["vocab"] = dict(sorted(vocabulary.items(), key=lambda item: item[1]))
    tokenizer_file.write_text(json.dumps(spec, ensure_ascii=False), encoding="utf-8")
    return torch.stack(rows)


def similar_tokens(embeddings: Tensor, count: int = 8) -> Tensor:
    """For each token, the ids of its nearest others: synonyms, inflections and translations."""
    unit = torch.nn.functional.normalize(embeddings - embeddings.mean(0))
    return torch.cat([(rows @ unit.T).topk(count + 1).indices[:, 1:] for rows in unit.split(2000)])


def _candidates(texts: Iterable[str], english: Any, foreign: Any) -> dict[str, str]:
    """New tokens, the most needed first, each with the spelling to translate."""
    normalize = english.backend_tokenizer.normalizer.normalize_str
    known = english.get_vocab()
    counts: Counter[str] = Counter()
    for text in texts:
        counts.update(set(foreign.tokenize(text, verbose=False)) | set(_HAN.findall(text)))
        counts.update({f"▁{word}" for word in re.findall(r"[^\W\d_]{4,20}", text.lower())})
    letters: dict[str, str] = {}
    words: dict[str, str] = {}
    for piece, count in counts.most_common():
        spelling = piece.removeprefix("▁")
        token = normalize(spelling).strip()
        if _HAN.fullmatch(token):
            words[token] = spelling
        elif _OTHER_SCRIPTS.fullmatch(token):
            # One unknown letter would turn its whole word into the unknown token.
            letters |= {form: letter for letter in token for form in (letter, f"##{letter}")}
            if len(token) > 1 and count > 1:
                words.setdefault(token if piece != spelling else f"##{token}", spelling)
        elif _LATIN_WORD.fullmatch(token) and piece != spelling and count > 1:
            words.setdefault(token, spelling)
    ranked = [
        item for item in (letters | words).items() if item[0] not in known or _HAN.match(item[0])
    ]
    return dict(ranked[: _MAX_NEW_TOKENS * 3 // 2])


@torch.inference_mode()
def _embed(words: list[str], tokenizer: Any) -> Tensor:
    model = AutoModel.from_pretrained(TRANSLATOR, attn_implementation="eager").to(FAST_FLOAT)
    vectors = torch.empty(len(words), model.config.hidden_size)
    lengths = torch.tensor([len(ids) for ids in tokenizer(words)["input_ids"]])
    for batch in lengths.argsort().split(512):
        inputs = tokenizer([words[i] for i in batch], padding=True, return_tensors="pt")
        states = model(**inputs).last_hidden_state.float()
        vectors[batch] = (states * inputs["attention_mask"][..., None]).sum(1)
    return torch.nn.functional.normalize(vectors)
