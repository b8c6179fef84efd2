"""Chooses the vocabulary, and has a multilingual sentence model embed each subword on its own."""

from __future__ import annotations

import itertools
import json
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from transformers import AutoModel, AutoTokenizer

# Both are under the Apache License 2.0. The second gives only its list of English words.
TEACHER = ("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", "e8f8c211226b894fcb81acc59f3b34ba3efd5f42")
ENGLISH = ("google-bert/bert-base-uncased", "86b5e0934494bd15c9632b12f734a8a67f723594")
# How many of the teacher's most frequent subwords are kept, by script.
QUOTAS = {
    "LATIN": 58_000,
    "CYRILLIC": 16_000,
    "CJK": 18_000,
    "HIRAGANA": 3_500,
    "KATAKANA": 2_500,
    "HANGUL": 5_500,
    "ARABIC": 6_000,
    "DEVANAGARI": 3_000,
    "THAI": 3_000,
    "HEBREW": 2_500,
    "GREEK": 2_500,
    "": 600,
}
WITHOUT_SPACES = re.compile("[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]")
BATCH = 1024
COMPONENTS = 256
NEIGHBOURS = 24


def fnv(subword: str) -> int:
    """As `vocabulary.rs` computes it."""
    state = 0x811C9DC5
    for byte in subword.encode():
        state = (state ^ byte) * 0x01000193 & 0xFFFFFFFF
    return state


def script_of(subword: str) -> str:
    letters = (letter for letter in subword if letter.isalpha())
    return next((re.split("[ -]", unicodedata.name(letter, "?"))[0] for letter in letters), "")


def teachers_subwords() -> dict[str, tuple[int, ...]]:
    """Each in lower case, with a space before it if it begins a word, and the teacher's id for it."""
    listed = json.loads(Path(hf_hub_download(TEACHER[0], "tokenizer.json", revision=TEACHER[1])).read_text())
    pieces = sorted(enumerate(listed["model"]["vocab"]), key=lambda piece: -piece[1][1])
    kept: dict[str, tuple[int, ...]] = {}
    used = Counter[str]()
    for number, (piece, _) in pieces:
        subword = piece.lower().replace("▁", " ")
        subword = subword.lstrip() if WITHOUT_SPACES.search(subword[:2]) else subword
        script = script_of(subword)
        is_wanted = script or len(subword.strip()) == 1
        if subword in kept and piece.islower():
            kept[subword] = (number,)
        elif is_wanted and subword not in kept and used[script] < QUOTAS.get(script, 0):
            kept[subword] = (number,)
            used[script] += 1
    return kept


def whole_words(texts: Iterable[str]) -> list[str]:
    """English words, and those that three texts share. The teacher knows them better whole than in pieces."""
    english = Path(hf_hub_download(ENGLISH[0], "vocab.txt", revision=ENGLISH[1])).read_text().split()
    counts = Counter(word for text in texts for word in set(re.findall(r"[^\W\d_]{2,20}", text.lower())))
    shared = (word for word, count in counts.items() if count > 2 and not WITHOUT_SPACES.search(word))
    return sorted({word for word in english if re.fullmatch("[a-z]{3,}", word)}.union(shared))


def embed(sequences: set[tuple[int, ...]], cache: Path) -> dict[tuple[int, ...], torch.Tensor]:
    known: dict[tuple[int, ...], torch.Tensor] = {}
    if cache.exists():
        known.update(zip(*torch.load(cache), strict=True))
    model = AutoModel.from_pretrained(TEACHER[0], revision=TEACHER[1]).eval().requires_grad_(False)
    for _, group in itertools.groupby(sorted(sequences - known.keys(), key=lambda ids: (len(ids), ids)), len):
        rows = list(group)
        for start in range(0, len(rows), BATCH):
            batch = rows[start : start + BATCH]
            states = model(torch.tensor([(0, *ids, 2) for ids in batch])).last_hidden_state
            known.update(zip(batch, states.mean(1).half(), strict=True))
    torch.save((list(known), torch.stack(list(known.values()))), cache)
    return known


def distil(texts: Iterable[str], cache: Path) -> tuple[list[int], torch.Tensor]:
    """The sorted hashes of the subwords, and the embedding of each."""
    tokenizer = AutoTokenizer.from_pretrained(TEACHER[0], revision=TEACHER[1])
    words = whole_words(texts)
    encoded = tokenizer(words, add_special_tokens=False)["input_ids"]
    subwords = {**{f" {word}": tuple(ids) for word, ids in zip(words, encoded, strict=True)}, **teachers_subwords()}
    by_hash = {fnv(subword): ids for subword, ids in subwords.items()}
    embeddings = embed(set(by_hash.values()), cache)
    hashes = sorted(by_hash)
    return hashes, reduced(torch.stack([embeddings[by_hash[key]] for key in hashes]).float())


def reduced(embeddings: torch.Tensor) -> torch.Tensor:
    """The principal components, half whitened, and scaled so that each is about 1."""
    centred = embeddings - embeddings.mean(0)
    variances, axes = torch.linalg.eigh(centred.T @ centred / len(centred))
    components = centred @ (axes / variances.clamp(min=1e-9) ** 0.25).flip(1)[:, :COMPONENTS]
    return torch.nn.functional.normalize(components) * COMPONENTS**0.5


def nearest(embeddings: torch.Tensor, is_wanted: torch.Tensor) -> torch.Tensor:
    """The ids of the nearest others for each wanted subword, and for the rest its own."""
    leading = torch.nn.functional.normalize(embeddings[:, :96])
    found = torch.arange(len(leading))[:, None].repeat(1, NEIGHBOURS)
    for ids in is_wanted.nonzero().flatten().split(512):
        found[ids] = (leading[ids] @ leading.T).topk(NEIGHBOURS + 1).indices[:, 1:]
    return found
