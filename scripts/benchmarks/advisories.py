"""Audits both versions of each published flaw. Fails unless it is confirmed on one and absent on the other."""

from __future__ import annotations

import json
import shutil
import sys
from functools import cache
from typing import Any

import auditor
import corpus


@cache
def findings(name: str) -> list[dict[str, Any]]:
    (server,) = corpus.installed([name])
    scratch = auditor.REPORTS / name
    shutil.rmtree(scratch, ignore_errors=True)
    run = auditor.run(auditor.command(server, scratch, ["--json"]), scratch)
    if run.exit_code not in (0, 3):
        sys.exit(f"{name}: exit code {run.exit_code}: {run.stderr}")
    auditor.write_text_report(scratch)
    return list(json.loads(run.stdout)["findings"])


def severity(flaw: dict[str, str], side: str) -> str:
    wanted = (flaw["rule"], flaw["tool"], "confirmed")
    for finding in findings(f"{flaw['name']}-{side}"):
        is_of_it = (finding["rule"], finding["subject"]["name"], finding["confidence"]) == wanted
        if is_of_it and flaw["proof"] in finding["message"]:
            return str(finding["severity"])
    return "absent"


def main() -> None:
    print(f"{'advisory':16}{'rule':20}{'vulnerable':12}fixed")
    failed = []
    for flaw in corpus.table("advisories.tsv"):
        vulnerable, fixed = (severity(flaw, side) for side in ("vulnerable", "fixed"))
        print(f"{flaw['advisory']:16}{flaw['rule']:20}{vulnerable:12}{fixed}", flush=True)
        if vulnerable not in ("HIGH", "CRITICAL") or fixed != "absent":
            failed.append(flaw["advisory"])
    if failed:
        sys.exit(f"missed or falsely reported: {', '.join(failed)}")


if __name__ == "__main__":
    main()
