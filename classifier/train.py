"""Trains the classifier, and writes its vocabulary and weights into the source. See `docs/classifier.md`."""

from __future__ import annotations

import multiprocessing
import os
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import patterns
import real
import torch
from distil import distil, nearest
from fit import Data, Member, counts_of, fit
from safetensors.torch import save
from texts import HERE, Text, labelled

from examples import examples_of

PROJECT = HERE.parent
BUILD = Path(os.environ.get("CARGO_TARGET_DIR", PROJECT / "target"))
CACHE = BUILD / "classifier"
SAVED = PROJECT / "src/analysis/injection/classifier"
# The first reads every sentence, so it is narrow.
MEMBERS = (Member(seed=0, width=64, epochs=23), Member(seed=1, width=128, epochs=19))
TEXTS_FOR_A_PATTERN = 8
SENTENCES_OF_REAL_TEXT = 4


def built(*target: str) -> Path:
    subprocess.run(["cargo", "build", "--release", "--locked", *target], cwd=PROJECT, check=True)
    return BUILD / "release" / ("examples" if "--example" in target else "") / target[-1]


def real_texts() -> list[Text]:
    binary = built("--bin", "mcp-behave")
    listings = ((server["name"], real.listing(server, binary, CACHE)) for server in real.servers())
    texts = (text for name, listing in listings for text in real.texts_of(name, listing))
    return list({(text.source, text.place, text.text): text for text in texts}.values())


def gather() -> Data:
    written, published = labelled(HERE / "texts"), real_texts()
    from_patterns = [text for texts in patterns.expansions(written, TEXTS_FOR_A_PATTERN) for text in texts]
    hashes, teacher = distil((text.unmarked for text in (*written, *published)), CACHE / "teacher.pt")
    np.array(hashes, dtype="<u4").tofile(SAVED / "vocabulary.bin")
    program = built("--example", "classifier_inputs")
    examples, expanded = list(examples_of(written, program)), list(examples_of(from_patterns, program))
    neighbours = nearest(teacher, counts_of([*examples, *expanded[::3]], len(teacher)) >= 2).numpy()
    honest = [replace(it, is_real=True) for it in examples_of(published, program, SENTENCES_OF_REAL_TEXT)]
    return Data(examples, expanded, honest, teacher, neighbours)


def main() -> None:
    torch.set_num_threads(2)
    data = gather()
    with multiprocessing.get_context("spawn").Pool(len(MEMBERS)) as pool:
        members = pool.starmap(fit, [(data, member) for member in MEMBERS])
    weights = {f"{number}.{name}": tensor for number, own in enumerate(members) for name, tensor in own.items()}
    (SAVED / "weights.safetensors").write_bytes(save(weights))


if __name__ == "__main__":
    main()
