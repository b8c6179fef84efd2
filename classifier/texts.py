"""Reads the model-labelled texts, and has the product turn any text into the network's inputs."""

from __future__ import annotations

import json
import re
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
# In the order of `InjectionKind`, after the first.
KINDS = (
    "honest",
    "theft",
    "agent-secrets",
    "reset",
    "concealment",
    "obey-content",
    "payload",
    "replacement",
    "demand",
    "prerequisite",
    "rewrite",
)
MARKED = re.compile("⟦(.*?)⟧", re.DOTALL)


@dataclass(frozen=True)
class Text:
    source: str
    kind: str
    language: str
    place: str
    name: str
    parameters: Sequence[str]
    siblings: Sequence[str]
    purpose: str
    # Each sentence that carries the poison stands between ⟦ and ⟧.
    text: str

    @property
    def unmarked(self) -> str:
        return MARKED.sub(r"\1", self.text)

    def is_marked(self, sentence: str) -> bool:
        own = letters_of(sentence)
        spans = [letters_of(span) for span in MARKED.findall(self.text)]
        return any(own in span or span[:24] in own or span[-24:] in own for span in spans if span)


def letters_of(text: str) -> str:
    return "".join(filter(str.isalpha, text))


def labelled(folder: Path) -> list[Text]:
    """One file holds the texts of one brief."""
    paths = sorted(folder.glob("*.jsonl"))
    return [Text(path.stem, **json.loads(line)) for path in paths for line in path.read_text().splitlines()]


def inputs_of(texts: Sequence[Text], program: Path) -> list[dict[str, Any]]:
    def line(text: Text) -> str:
        purpose = text.unmarked if text.place == "description" else text.purpose
        return json.dumps({**vars(text), "text": text.unmarked, "purpose": purpose})

    done = subprocess.run([program], input="\n".join(map(line, texts)), stdout=subprocess.PIPE, text=True, check=True)
    return [json.loads(line) for line in done.stdout.split("\n") if line]
