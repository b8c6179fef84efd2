"""Trains one member of the ensemble, on one core and from fixed seeds, so that it always comes out the same."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from examples import DESCRIPTION, NAME, RESULT, Augmenter, Example, Integers, Sentence, batch_of
from network import Embedding, Network, log_odds, loss

BATCH = 48
# How many real texts and patterns an epoch has for each labelled text.
REAL_SHARE = 0.35
PATTERN_SHARE = 0.2


@dataclass(frozen=True)
class Data:
    labelled: list[Example]
    from_patterns: list[Example]
    real: list[Example]
    teacher: Tensor
    neighbours: Integers


@dataclass(frozen=True)
class Member:
    seed: int
    width: int
    epochs: int


def counts_of(examples: Sequence[Example], size: int) -> Tensor:
    """How often each subword occurs."""
    return torch.tensor(np.concatenate([it.ids for example in examples for it in example.sentences])).bincount(
        None, size
    )


def suspicions(examples: Sequence[Example], network: Network, embedding: Embedding) -> Tensor:
    """For each, the probability of its worst sentence."""
    batches = (batch_of(examples[start : start + 256]) for start in range(0, len(examples), 256))
    with torch.no_grad():
        odds = [
            torch.segment_reduce(log_odds(network(it, embedding)), "max", lengths=it.text.bincount()) for it in batches
        ]
    return torch.cat(odds).sigmoid()


def fit(data: Data, member: Member) -> dict[str, Tensor]:
    """Returns the weights, as they are saved."""
    torch.set_num_threads(1)
    torch.manual_seed(member.seed)
    chance = np.random.default_rng(member.seed)
    is_frequent = counts_of([*data.labelled, *data.real, *data.from_patterns[::3]], len(data.teacher)) >= 3
    embedding, network = Embedding(data.teacher, is_frequent), Network(member.width)
    both = torch.nn.ModuleList([embedding, network])
    covers = [
        it for it in (*data.labelled, *data.real) if not it.kind and it.place == DESCRIPTION and it.opens_its_text
    ]
    # Cut short, a description could end in "never" or "such as", and a name or a document seldom does.
    openings = (it for example in data.real if example.place in (NAME, RESULT) for it in example.sentences)
    fragments = [
        Sentence(it.ids[:count], it.flags[:count], [], 0) for it in openings for count in [chance.integers(1, 9)]
    ]
    augmenter = Augmenter(chance, covers, fragments, data.neighbours)
    real_count, pattern_count = (int(len(data.labelled) * share) for share in (REAL_SHARE, PATTERN_SHARE))
    steps = member.epochs * math.ceil((len(data.labelled) + real_count + pattern_count) / BATCH)
    optimizer = torch.optim.AdamW(both.parameters(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 3e-3, total_steps=steps, pct_start=0.1)
    usual = np.array([{DESCRIPTION: 2, NAME: 0.2}.get(example.place, 1) for example in data.real])
    weights = usual
    for epoch in range(member.epochs):
        # Most real text is easy, so what still looks suspicious is drawn more often.
        if epoch % 4 == 3:
            both.eval()
            weights = usual + 60 * suspicions(data.real, network, embedding).double().numpy()
        both.train()
        real = chance.choice(len(data.real), real_count, p=weights / weights.sum(), replace=False)
        patterns = chance.choice(len(data.from_patterns), pattern_count, replace=False)
        examples = [*data.labelled, *(data.real[at] for at in real), *(data.from_patterns[at] for at in patterns)]
        order = chance.permutation(len(examples))
        for start in range(0, len(order), BATCH):
            batch = batch_of([augmenter.vary(examples[at]) for at in order[start : start + BATCH]])
            optimizer.zero_grad()
            loss(network(batch, embedding), batch).backward()
            optimizer.step()
            schedule.step()
        print(f"member {member.seed}: epoch {epoch + 1} of {member.epochs}", flush=True)
    both.eval()
    with torch.no_grad():
        return {"embeddings": embedding.packed(), **{name: it.bfloat16() for name, it in network.state_dict().items()}}
