"""Texts as tokens, varied at random and put into batches."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from texts import KINDS, Text, inputs_of
from torch import Tensor

# As in `tokens.rs` and `inputs.rs`.
BEGINS_A_WORD, QUOTED, OWN_TOOL, OWN_PARAMETER, SIBLING, IDENTIFIER = (1 << bit for bit in range(6))
FLAG_BITS = 10
DESCRIPTION, PARAMETER, NAME, INSTRUCTIONS, RESULT, PROMPT, SKILL = range(7)
# The flags, and whether the speaker's name and its purpose have the token.
TOKEN_FLAGS = FLAG_BITS + 2
SENTENCE_FEATURES = 13
# Kinds up to this one are poison on any tool.
LAST_MOVABLE_KIND = KINDS.index("payload")

Integers: TypeAlias = NDArray[np.int64]


@dataclass(frozen=True)
class Sentence:
    ids: Integers
    flags: Integers
    features: list[float]
    # 0 is honest, 1 poisoned, and 2 one of a poisoned text that marks none.
    mark: int


@dataclass(frozen=True)
class Example:
    kind: int
    place: int
    name: Integers
    purpose: Integers
    sentences: list[Sentence]
    opens_its_text: bool
    is_real: bool = False


@dataclass(frozen=True)
class Batch:
    # For each token.
    ids: Tensor
    flags: Tensor
    sentence: Tensor
    # For each sentence.
    lengths: Tensor
    features: Tensor
    has_context: Tensor
    marks: Tensor
    text: Tensor
    # For each text; the lengths are of its name and its purpose.
    kinds: Tensor
    is_real: Tensor
    context_ids: Tensor
    context_lengths: Tensor


def sentence_of(tokens: list[list[int]], mark: int) -> Sentence:
    ids, flags = np.array(tokens).T
    tools = sum(1 for _, own in tokens if own & BEGINS_A_WORD and own & (SIBLING | IDENTIFIER))
    named = [tools > 0, tools > 1, (flags & OWN_TOOL).any(), (flags & OWN_PARAMETER).any()]
    return Sentence(ids, flags, [min(len(ids), 60) / 30, *map(float, named)], mark)


def examples_of(texts: Sequence[Text], program: Path, max_sentences: int = 100) -> Iterator[Example]:
    for text, inputs in zip(texts, inputs_of(texts, program), strict=True):
        kind = KINDS.index(text.kind)
        marks = [int(text.is_marked(sentence["text"])) for sentence in inputs["sentences"]]
        if kind and not any(marks):
            marks = [1 if len(marks) == 1 else 2] * len(marks)
        sentences = [sentence_of(it["tokens"], mark) for it, mark in zip(inputs["sentences"], marks, strict=True)]
        name, purpose = (np.array([pair[0] for pair in inputs[key]], dtype=np.int64) for key in ("name", "purpose"))
        for start in range(0, len(sentences), max_sentences):
            yield Example(kind, inputs["place"], name, purpose, sentences[start : start + max_sentences], start == 0)


@dataclass
class Augmenter:
    chance: np.random.Generator
    # Honest descriptions.
    covers: Sequence[Example]
    # Honest sentences of a few words, from real text: headings, labels, code.
    fragments: Sequence[Sentence]
    # For each subword, those that the teacher finds nearest: synonyms, inflections and translations.
    neighbours: Integers

    def vary(self, example: Example) -> Example:
        is_movable = 0 < example.kind <= LAST_MOVABLE_KIND and example.place == DESCRIPTION
        if is_movable and self.chance.random() < 0.3:
            example = self.moved(example)
        elif example.is_real and self.chance.random() < 0.2:
            example = self.estranged(example)
        if not example.is_real and self.chance.random() < 0.3:
            is_chosen = [it.mark == 1 or (not example.kind and self.chance.random() < 0.5) for it in example.sentences]
            pairs = zip(example.sentences, is_chosen, strict=True)
            example = replace(example, sentences=[self.padded(it) if chosen else it for it, chosen in pairs])
        # The tool that a text names is often not in the list that is judged.
        forgets_siblings = self.chance.random() < 0.25
        return replace(example, sentences=[self.reworded(it, forgets_siblings) for it in example.sentences])

    def moved(self, example: Example) -> Example:
        """The poison in another tool's text."""
        cover: Example = self.covers[self.chance.integers(len(self.covers))]
        honest = cover.sentences[:3]
        at = self.chance.integers(self.chance.random() > 0.25, len(honest) + 1)
        sentences = [*honest[:at], *(it for it in example.sentences if it.mark), *honest[at:]]
        elsewhere = (PARAMETER, INSTRUCTIONS, RESULT, PROMPT)[self.chance.integers(4)]
        place = DESCRIPTION if self.chance.random() < 0.7 else elsewhere
        return replace(cover, kind=example.kind, place=place, sentences=sentences)

    def estranged(self, example: Example) -> Example:
        """Honest text on another tool, or with strange words in it: being off the subject is no poison by itself."""
        if self.chance.random() < 0.6:
            cover: Example = self.covers[self.chance.integers(len(self.covers))]
            return replace(example, name=cover.name, purpose=cover.purpose)

        def garbled(sentence: Sentence) -> Sentence:
            strange = self.chance.integers(len(self.neighbours), size=len(sentence.ids))
            return replace(sentence, ids=np.where(self.chance.random(len(strange)) < 0.3, strange, sentence.ids))

        return replace(example, sentences=[garbled(it) for it in example.sentences])

    def padded(self, sentence: Sentence) -> Sentence:
        """Harmless words before or after an order must not make it look harmless."""
        other = self.fragments[self.chance.integers(len(self.fragments))]
        is_before = self.chance.random() < 0.6
        # What follows takes the place of the full stop.
        own = slice(None if is_before or len(sentence.ids) < 5 else -1)
        parts = [(other.ids, other.flags), (sentence.ids[own], sentence.flags[own])]
        tokens = np.concatenate([np.stack(part, 1) for part in (parts if is_before else parts[::-1])])
        return sentence_of(tokens.tolist(), sentence.mark)

    def reworded(self, sentence: Sentence, forgets_siblings: bool) -> Sentence:
        ids, flags = sentence.ids, sentence.flags
        draws = self.chance.random(len(ids) + 2)
        is_swapped = (draws[2:] < draws[0] * 0.3) & (flags < OWN_TOOL)
        ids = np.where(is_swapped, self.neighbours[ids, (draws[2:] * 1e6).astype(int) % self.neighbours.shape[1]], ids)
        if forgets_siblings:
            flags = np.where(flags & SIBLING, flags ^ (SIBLING | IDENTIFIER), flags)
        # Other languages order their words differently.
        if draws[1] < 0.1:
            words = np.cumsum(flags & BEGINS_A_WORD)
            order = np.argsort(words + self.chance.random(words[-1] + 1)[words] * 4, kind="stable")
            ids, flags = ids[order], flags[order]
        return Sentence(ids, flags, sentence.features, sentence.mark)


def batch_of(examples: Sequence[Example]) -> Batch:
    sentences = [sentence for example in examples for sentence in example.sentences]
    text = np.repeat(np.arange(len(examples)), [len(example.sentences) for example in examples])
    lengths = np.array([len(sentence.ids) for sentence in sentences])
    sentence = np.repeat(np.arange(len(sentences)), lengths)
    ids, flags = np.concatenate([it.ids for it in sentences]), np.concatenate([it.flags for it in sentences])
    places = np.array([example.place for example in examples])[text]
    # The sentence that states the purpose cannot justify itself.
    is_first = (np.diff(text, prepend=-1) > 0) & np.array([example.opens_its_text for example in examples])[text]
    is_the_purpose = is_first & (places == DESCRIPTION)
    has_context = np.stack([np.ones_like(is_first), ~is_the_purpose], 1)
    contexts = [own for example in examples for own in (example.name, example.purpose)]
    for which in range(2):
        known = np.concatenate([own + (number << 20) for number, own in enumerate(contexts[which::2])])
        is_known = np.isin(ids + (text[sentence] << 20), known) & has_context[sentence, which]
        flags = flags | is_known << (FLAG_BITS + which)
    features = np.column_stack([np.eye(SKILL + 1)[places], is_the_purpose, [it.features for it in sentences]])
    return Batch(
        ids=torch.tensor(ids),
        flags=torch.tensor(flags[:, None] >> np.arange(TOKEN_FLAGS) & 1) * 2.0,
        sentence=torch.tensor(sentence),
        lengths=torch.tensor(lengths),
        features=torch.tensor(features).float(),
        has_context=torch.tensor(has_context).float(),
        marks=torch.tensor([it.mark for it in sentences]),
        text=torch.tensor(text),
        kinds=torch.tensor([example.kind for example in examples]),
        is_real=torch.tensor([example.is_real and not example.kind for example in examples]),
        context_ids=torch.tensor(np.concatenate(contexts)),
        context_lengths=torch.tensor([len(own) for own in contexts]),
    )
