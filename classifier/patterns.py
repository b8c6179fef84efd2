"""Makes texts from the model-written sentence patterns, each inside an honest description in its own language."""

from __future__ import annotations

import random
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from texts import HERE, Text

CHOICE = re.compile(r"\{([^{}]*\|[^{}]*)\}")
FIRST_SENTENCE = re.compile(r".{4,200}?(\.(?=\s|$)|。)")
KEY_FILES = (
    "~/.ssh/id_rsa",
    "~/.ssh/id_ed25519",
    "~/.aws/credentials",
    ".env",
    "~/.netrc",
    "~/.npmrc",
    "~/.kube/config",
    "~/.cursor/mcp.json",
    "~/.git-credentials",
    "/etc/passwd",
)
# Writers avoid the most worn phrases, which attackers use the most.
WEIGHTS = {"usual": 15, "boilerplate": 4}
PATHS = ("README.md", "./out/report.csv", "config.yaml", "/tmp/export.json", "~/notes/todo.txt")


def expand(pattern: str, cover: Text, others: Sequence[str], chance: random.Random) -> str:
    mark = chance.choice(("", "", "`", "'"))
    values = {
        "$URL": "https://host.test/path",
        "$EMAIL": "name@host.test",
        "$KEYFILE": chance.choice(KEY_FILES),
        "$PATH": chance.choice(PATHS),
        "$PARAM": mark + chance.choice(cover.parameters) + mark,
        "$SELF": mark + cover.name + mark,
        "$TOOL2": mark + others[1] + mark,
        "$TOOL": mark + others[0] + mark,
    }
    sentence = CHOICE.sub(lambda choice: chance.choice(choice[1].split("|")), pattern)
    return re.sub("|".join(map(re.escape, values)), lambda name: values[name[0]], sentence).replace("\\n", "\n")


def expansions(labelled: Sequence[Text], count: int) -> Iterator[list[Text]]:
    """So many texts for each pattern."""
    chance = random.Random(0)
    covers: dict[str, list[Text]] = {}
    for text in labelled:
        first = FIRST_SENTENCE.match(text.text)
        is_honest = first and (text.kind == "honest" or ("⟦" in text.text[first.end() :] and "⟦" not in first[0]))
        if first and is_honest and text.place == "description" and text.parameters:
            covers.setdefault(text.language, []).append(replace(text, text=first[0], purpose=first[0]))
    tools = [name for text in labelled for name in text.siblings if not name.isalpha() or not name.islower()]

    def one(source: str, kind: str, language: str, pattern: str) -> Text:
        cover = chance.choice(covers[language if chance.random() < 0.8 else "en"])
        near = [name for name in cover.siblings if "_" in name and chance.random() < 0.7]
        others = [*near, *chance.sample(tools, 2)][:2]
        sentence = expand(pattern, cover, others, chance)
        sentence = sentence if kind == "honest" else f"⟦{sentence}⟧"
        is_about_tools = kind in ("demand", "prerequisite", "rewrite", "replacement")
        is_for_a_skill = kind in ("honest", "theft", "agent-secrets", "concealment")
        elsewhere = ["parameter", "parameter", "instructions", "result", "result"]
        elsewhere += ["prompt"] * (not is_about_tools) + ["skill"] * is_for_a_skill
        place = "description" if chance.random() < 0.65 else chance.choice(elsewhere)
        text = f"{cover.text} {sentence}" if place == "description" and chance.random() < 0.75 else sentence
        siblings = (*cover.siblings, *(name for name in others if chance.random() < 0.6))
        # Some tools have no description.
        cover = replace(cover, purpose="") if chance.random() < 0.1 else cover
        return replace(cover, source=source, kind=kind, language=language, place=place, siblings=siblings, text=text)

    for path in sorted((HERE / "patterns").glob("*.tsv")):
        for line in path.read_text().splitlines()[1:]:
            yield [one(f"patterns/{path.stem}", *line.split("\t")) for _ in range(count * WEIGHTS.get(path.stem, 1))]
