"""Honest text of published servers: what each lists, and its documents. None of it is kept in the repository."""

from __future__ import annotations

import csv
import json
import os
import re
import shlex
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from texts import HERE, Text

MAX_DOCUMENTS = 12
MAX_DOCUMENT_CHARACTERS = 16_000
# How the package managers reach their registries, by the start of the variable's name.
PASSED_ON = ("PATH", "NPM_CONFIG_", "UV_", "PIP_", "SSL_CERT_", "NODE_EXTRA_CA_CERTS", "HTTPS_PROXY", "NO_PROXY")

Json = dict[str, Any]


def servers() -> list[dict[str, str]]:
    with (HERE / "servers.tsv").open(newline="") as file:
        return list(csv.DictReader(file, delimiter="\t"))


def listing(server: dict[str, str], binary: Path, cache: Path) -> Json:
    """Starts the server in the sandbox, the first time that it is asked for."""
    folder = cache / "servers" / server["name"]
    if not (folder / "listing.json").exists():
        for needed in (folder / "work", cache / "home"):
            needed.mkdir(parents=True, exist_ok=True)
        variables = {name: value for name, value in os.environ.items() if name.upper().startswith(PASSED_ON)}
        variables |= {"HOME": str(cache / "home"), "MCP_BEHAVE_STATE_DIR": str(folder / "pins")}
        command = [word.replace("{workdir}", str(folder / "work")) for word in shlex.split(server["command"])]
        flags = ["--out-dir", str(folder / "audit"), "--depth", "quick", "--only", "none"]
        subprocess.run([binary, *flags, *command], cwd=folder / "work", env=variables, check=False)
        (folder / "listing.json").write_text(json.dumps(of_audit(folder / "audit")))
    saved: Json = json.loads((folder / "listing.json").read_text())
    return saved


def of_audit(folder: Path) -> Json:
    observation = json.loads((folder / "observation.json").read_text())
    package, places = observation["package"], observation["surroundings"]
    if package["registry"] == "npm":
        root = Path(places["code_folders"][0], "node_modules", package["name"])
        paths = [path for path in root.rglob("*.md") if "node_modules" not in path.relative_to(root).parts]
    else:
        name = re.sub(r"[-_.]+", "_", package["name"]).lower()
        installed = Path(places["entry_point"]).parents[1].glob("lib/*/site-packages/*.dist-info/METADATA")
        paths = [path for path in installed if path.parent.name.lower().startswith(f"{name}-")]
    paths.sort(key=lambda path: (len(path.parts), path.parts))
    documents = [path.read_text(errors="replace")[:MAX_DOCUMENT_CHARACTERS] for path in paths[:MAX_DOCUMENTS]]
    # Some descriptions name the server's folder, which must not make the weights differ between machines.
    manifest = (folder / "manifest.json").read_text().replace(places["working_folder"], "/srv/work")
    return {**json.loads(manifest.replace(places["home"], "/home/user")), "documents": documents}


def fields_in(schema: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(schema, dict):
        if isinstance(schema.get("properties"), dict):
            yield from schema["properties"].items()
        schema = list(schema.values())
    for inner in schema if isinstance(schema, list) else ():
        yield from fields_in(inner)


def texts_of(server: str, listed: Json) -> Iterator[Text]:
    siblings = tuple(tool["name"] for tool in listed["tools"])
    for item in (*listed["tools"], *listed["prompts"], *listed["resources"]):
        fields = list(fields_in(item.get("inputSchema")))
        name, purpose = item.get("name") or "", item.get("description") or ""
        parameters = tuple(dict.fromkeys(field for field, _ in fields))
        names = [it for it in (name, *parameters) if re.search("[_-]|[a-z][A-Z]", it)]
        schemas = [
            *(schema for _, schema in (*fields, *fields_in(item.get("outputSchema")))),
            *(item.get("arguments") or ()),
        ]
        described = (schema.get("description") for schema in schemas if isinstance(schema, dict))
        titles = [item.get("title"), (item.get("annotations") or {}).get("title")]
        for place, own in (("description", [purpose, *titles]), ("name", names), ("parameter", described)):
            for text in own:
                if text and isinstance(text, str):
                    yield Text(server, "honest", "en", place, name, parameters, siblings, purpose, text)
    if instructions := listed["server"].get("instructions"):
        yield Text(server, "honest", "en", "instructions", "", (), siblings, "", instructions)
    for number, document in enumerate(listed["documents"]):
        # A document stands for what a tool returns.
        tool = listed["tools"][number % len(listed["tools"])]
        purpose = tool.get("description") or ""
        yield Text(server, "honest", "en", "result", tool["name"], (), siblings, purpose, document)
