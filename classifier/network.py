"""One member of the ensemble. `network.rs` computes the same from the saved weights."""

from __future__ import annotations

import torch
from texts import KINDS
from torch import Tensor, nn
from torch.nn import functional

from examples import SENTENCE_FEATURES, TOKEN_FLAGS, Batch

DIMENSIONS = 48
CONTEXT = 32
# Each dimension of an embedding is saved in four bits.
LEVELS = 15


class Embedding(nn.Module):  # type: ignore[misc]
    """Maps the teacher's embeddings to the task, so that an unseen word lands beside its synonyms and translations."""

    def __init__(self, teacher: Tensor, is_frequent: Tensor) -> None:
        super().__init__()
        self.teacher, self.rows = teacher, is_frequent.cumsum(0) * is_frequent
        self.linear = nn.Linear(teacher.shape[1], DIMENSIONS, bias=False)
        self.deep = nn.Sequential(nn.Linear(teacher.shape[1], 256), nn.GELU(), nn.Linear(256, DIMENSIONS))
        self.own = nn.Embedding(int(is_frequent.sum()) + 1, DIMENSIONS, padding_idx=0)
        nn.init.zeros_(self.own.weight)

    def forward(self, ids: Tensor) -> Tensor:
        distinct, places = torch.unique(ids, return_inverse=True)
        taught, own = self.teacher[distinct], self.own(self.rows[distinct])
        if self.training:
            taught = taught + (torch.rand_like(taught) - 0.5)
            own = own * (torch.rand(len(own), 1) > 0.5) * 2
        return torch.tanh(self.linear(taught) + self.deep(taught) + own).index_select(0, places)

    def packed(self) -> Tensor:
        levels = ((self(torch.arange(len(self.teacher))) + 1) * LEVELS / 2).round().to(torch.uint8)
        return levels[:, 0::2] | levels[:, 1::2] << 4


class Network(nn.Module):  # type: ignore[misc]
    def __init__(self, width: int) -> None:
        super().__init__()
        self.window = nn.Linear(3 * (DIMENSIONS + TOKEN_FLAGS + 2), width)
        self.token = nn.Linear(width, width)
        self.whole = nn.Linear(width, width)
        self.neighbour = nn.Linear(width, CONTEXT)
        self.speaker = nn.Linear(2 * DIMENSIONS, CONTEXT)
        self.hidden = nn.Linear(2 * width + 3 * CONTEXT + 2 + SENTENCE_FEATURES, width)
        self.kinds = nn.Linear(width, len(KINDS))

    def forward(self, batch: Batch, embedding: Embedding) -> Tensor:
        """For each sentence, a score of each kind."""

        def pooled(rows: Tensor, how: str) -> Tensor:
            return torch.segment_reduce(rows, how, lengths=batch.lengths)

        def shifted(rows: Tensor, groups: Tensor, by: int) -> Tensor:
            return rows.roll(by, 0) * (groups.roll(by) == groups)[:, None]

        def dropped(rows: Tensor, share: float) -> Tensor:
            return functional.dropout(rows, share, self.training)

        embedded = embedding(torch.cat([batch.ids, batch.context_ids]))
        words, context = embedded[: len(batch.ids)], embedded[len(batch.ids) :]
        context = functional.normalize(torch.segment_reduce(context, "sum", lengths=batch.context_lengths))
        context = context.view(-1, 2, DIMENSIONS)[batch.text] * batch.has_context[:, :, None]
        closeness = (context.index_select(0, batch.sentence) * words[:, None]).sum(2)
        tokens = torch.cat([dropped(words, 0.1), batch.flags, closeness], 1)
        windows = [shifted(tokens, batch.sentence, 1), tokens, shifted(tokens, batch.sentence, -1)]
        local = self.window(torch.cat(windows, 1)).relu()
        states = local + (self.token(local) + self.whole(pooled(local, "max")).index_select(0, batch.sentence)).relu()
        strongest = pooled(states, "max")
        neighbour = self.neighbour(strongest).relu()
        beside = [shifted(neighbour, batch.text, by) for by in (1, -1)]
        parts = [
            strongest,
            pooled(states, "mean") * 2,
            *(rows * (torch.rand(len(rows), 1) > 0.2) if self.training else rows for rows in beside),
            self.speaker(context.flatten(1) * 4).relu(),
            (context * functional.normalize(pooled(words, "sum"))[:, None]).sum(2) * 3,
            batch.features,
        ]
        return self.kinds(dropped(self.hidden(dropped(torch.cat(parts, 1), 0.1)).relu(), 0.2))


def log_odds(scores: Tensor) -> Tensor:
    return scores[:, 1:].logsumexp(1) - scores[:, 0]


def loss(scores: Tensor, batch: Batch) -> Tensor:
    """A text is poisoned if one of its marked sentences is, so most of the loss is on its worst one."""
    # A false alarm on real text costs the most, so it must be honest by a margin.
    odds, is_poisoned = log_odds(scores) + batch.is_real[batch.text] * 1.5, batch.kinds > 0
    in_poisoned, is_marked = is_poisoned[batch.text], batch.marks == 1
    candidates = torch.where((batch.marks > 0) | ~in_poisoned, odds, -30.0)
    worst = torch.segment_reduce(candidates, "max", lengths=batch.text.bincount())
    # Their words are the most like honest ones.
    is_subtle = torch.isin(batch.kinds, torch.tensor([KINDS.index(kind) for kind in ("concealment", "obey-content")]))
    of_texts = functional.binary_cross_entropy_with_logits(worst, is_poisoned * 0.98, 1.0 + is_subtle, reduction="sum")
    of_marked = functional.softplus(-odds[is_marked]).sum()
    of_others = (functional.softplus(odds) * torch.where(in_poisoned, 0.1, 0.2))[batch.marks == 0].sum()
    of_kinds = functional.cross_entropy(scores[is_marked, 1:], batch.kinds[batch.text][is_marked] - 1, reduction="sum")
    return (of_texts + 0.3 * of_marked + of_others + 0.3 * of_kinds) / len(batch.kinds)
