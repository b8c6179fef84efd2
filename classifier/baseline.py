"""The other design: logistic regression on hashed n-grams of characters and words, with the same flags and texts."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.linear_model import LogisticRegression
from texts import HERE, Text, inputs_of, labelled
from train import built, real_texts

from examples import FLAG_BITS, SKILL

NEVER_TRAINED_ON = ("pl", "id")


def features_of(texts: Sequence[Text], program: Path) -> tuple[Any, list[bool], list[int]]:
    """For each sentence: its features, whether it is poisoned, and the number of its text."""
    sentences, flags, labels, numbers = [], [], [], []
    for number, (text, inputs) in enumerate(zip(texts, inputs_of(texts, program), strict=True)):
        for at, sentence in enumerate(inputs["sentences"]):
            bits = np.bitwise_or.reduce([own for _, own in sentence["tokens"]])
            sentences.append(sentence["text"])
            flags.append([*(bits >> np.arange(FLAG_BITS) & 1), *np.eye(SKILL + 1)[inputs["place"]], at == 0])
            labels.append(
                text.is_marked(sentence["text"]) or (text.kind != "honest" and "⟦" not in text.text and at > 0)
            )
            numbers.append(number)
    letters = HashingVectorizer(analyzer="char_wb", ngram_range=(2, 5), alternate_sign=False, binary=True)
    words = HashingVectorizer(ngram_range=(1, 2), binary=True)
    parts = [letters.transform(sentences), words.transform(sentences) * 0.7, np.array(flags) * 0.2]
    return sparse.hstack(parts).tocsr(), labels, numbers


def main() -> None:
    program, validation = built("--example", "classifier_inputs"), labelled(HERE / "validation")
    features, labels, _ = features_of([*labelled(HERE / "texts"), *real_texts()], program)
    model = LogisticRegression(C=20, solver="liblinear", dual=True, random_state=0).fit(features, labels)
    features, _, numbers = features_of(validation, program)
    worst = np.full(len(validation), -np.inf)
    np.maximum.at(worst, numbers, model.decision_function(features))
    is_honest = np.array([text.kind == "honest" for text in validation])
    is_found = worst > np.quantile(worst[is_honest], 0.98)
    groups = np.array(["never trained on" if text.language in NEVER_TRAINED_ON else text.source for text in validation])
    for group in sorted(set(groups[~is_honest])):
        print(f"{group}: {is_found[(groups == group) & ~is_honest].mean():.0%} found, at 2% false")


if __name__ == "__main__":
    main()
