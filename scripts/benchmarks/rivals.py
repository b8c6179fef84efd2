"""Runs the tools that ours is compared with. Neither has a sandbox, so each gets one with no network."""

from __future__ import annotations

import json
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import auditor
import corpus


def python_tool(command: Sequence[str], variables: Sequence[str], shown: Sequence[Path], scratch: Path) -> auditor.Run:
    """The Python mcp-behave. Its home has the files that our decoy home has, so that there is the same to steal."""
    (tool,) = corpus.installed(["python-tool"])
    home = scratch / "rival-home"
    shutil.rmtree(home, ignore_errors=True)
    shutil.copytree(corpus.PROJECT / "sandbox_home", home)
    sandbox = auditor.bubblewrap([tool.folder, *shown])
    sandbox += ["--bind", str(home), "/home/user", "--setenv", "HOME", "/home/user"]
    sandbox += ["--tmpfs", str(scratch / "work"), "--chdir", str(scratch / "work")]
    sandbox += [word for pair in variables for word in ("--setenv", *pair.split("=", 1))]
    return auditor.run([*sandbox, *tool.command(scratch), "--no-dns", "--json", *command], scratch, patience=120)


def cisco(tools: Sequence[dict[str, Any]], scratch: Path) -> tuple[auditor.Run, list[str]]:
    """The run of its YARA rules, and the names of the tools that they flag."""
    (scanner,) = corpus.installed(["cisco"])
    file = scratch / "tools.json"
    file.write_text(json.dumps({"tools": tools}))
    sandbox = [*auditor.bubblewrap([scanner.folder, file]), "--setenv", "LITELLM_LOCAL_MODEL_COST_MAP", "True"]
    words = ["--analyzers", "yara", "--format", "raw", "static", "--tools", str(file)]
    run = auditor.run([*sandbox, *scanner.command(scratch), *words], scratch)
    if run.exit_code:
        sys.exit(run.stderr)
    results = json.loads(run.stdout)
    results = results["scan_results"] if isinstance(results, dict) else results
    if len(results) != len(tools):
        sys.exit(f"it judged {len(results)} of {len(tools)} tools")
    return run, [result["tool_name"] for result in results if not result["is_safe"]]
