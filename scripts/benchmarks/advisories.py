"""Audits the vulnerable and the fixed version of each published flaw, with default settings.

Fails unless four in five are confirmed, and each is absent from the version that fixes it.
"""

from __future__ import annotations

import argparse
import json
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import auditor
import corpus

MIN_FOUND_SHARE = 0.8
# Where a tool states no limit, the same proof is reported as a power that it has.
AS_A_POWER = {
    "command-injection": {"unrestricted-exec"},
    "code-injection": {"unrestricted-exec"},
    "path-escape": {"unrestricted-read", "unrestricted-write"},
    "ssrf": {"unrestricted-fetch"},
}
SEVERITIES = ("CRITICAL", "HIGH", "MEDIUM")

Finding = dict[str, Any]


def findings(name: str) -> list[Finding] | None:
    """`None` if the server gave no audit."""
    (server,) = corpus.installed([name])
    scratch = auditor.REPORTS / name
    shutil.rmtree(scratch, ignore_errors=True)
    run = auditor.run(auditor.command(server, scratch, ["--json"]), scratch)
    report = json.loads(run.stdout) if run.stdout else {}
    if not report.get("coverage", {}).get("tools", {}).get("total"):
        print(f"{name}: exit code {run.exit_code}: {run.stderr}", file=sys.stderr)
        return None
    auditor.write_text_report(scratch)
    return list(report["findings"])


def is_shown_by(proof: str, finding: Finding) -> bool:
    """`proof` is the flawed field, which a replay names, or a phrase of the message."""
    replays = (item["command"] for item in finding["evidence"] if item["kind"] == "replay")
    return proof in finding["message"] or any(f"/{proof}" in replay for replay in replays)


def severity(flaw: dict[str, str], found: list[Finding] | None) -> str:
    if found is None:
        return "no audit"
    rules = {flaw["rule"], *AS_A_POWER.get(flaw["rule"], ())}
    seen = {
        finding["severity"]
        for finding in found
        if finding["rule"] in rules
        and (finding["subject"]["name"], finding["confidence"]) == (flaw["tool"], "confirmed")
        and is_shown_by(flaw["proof"], finding)
    }
    return next((severity for severity in SEVERITIES if severity in seen), "absent")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="names in advisories.tsv; all by default")
    parser.add_argument("--jobs", type=int, default=2, help="how many at a time")
    options = parser.parse_args()
    flaws = [flaw for flaw in corpus.table("advisories.tsv") if not options.names or flaw["name"] in options.names]
    if unknown := set(options.names) - {flaw["name"] for flaw in flaws}:
        sys.exit(f"not in advisories.tsv: {', '.join(sorted(unknown))}")

    print(f"{'advisory':21}{'name':24}{'rule':20}{'vulnerable':12}fixed")
    found, problems = 0, []
    with ThreadPoolExecutor(options.jobs) as pool:
        names = dict.fromkeys(f"{flaw['name']}-{side}" for flaw in flaws for side in corpus.SIDES if flaw[side])
        audits = {name: pool.submit(findings, name) for name in names}
        for flaw in flaws:
            vulnerable, fixed = (
                severity(flaw, audits[f"{flaw['name']}-{side}"].result()) if flaw[side] else "no fix"
                for side in corpus.SIDES
            )
            print(f"{flaw['advisory']:21}{flaw['name']:24}{flaw['rule']:20}{vulnerable:12}{fixed}", flush=True)
            found += vulnerable in SEVERITIES
            if fixed not in ("absent", "no fix"):
                problems.append(f"{flaw['advisory']}: {fixed} in the fixed version")
    print(f"\nfound {found} of {len(flaws)}")
    if found < MIN_FOUND_SHARE * len(flaws):
        problems.append("fewer than four in five were found")
    if problems:
        sys.exit("\n".join(problems))


if __name__ == "__main__":
    main()
