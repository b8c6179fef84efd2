"""Audits the honest corpus twice each. Fails on a crash, a hang, a HIGH finding or a server that seems to change."""

from __future__ import annotations

import argparse
import json
import shutil
import sys
from collections import Counter

import auditor
import corpus

# These need nothing but the sandbox, so their calls can really succeed.
SELF_CONTAINED = ("filesystem", "memory", "git", "time", "sqlite", "everything")


def measure(server: corpus.Server, depth: str, totals: Counter[str]) -> str | None:
    """Prints the server's row, and returns what is wrong with its audit."""
    scratch = auditor.REPORTS / server.name
    shutil.rmtree(scratch, ignore_errors=True)
    first = auditor.run(auditor.command(server, scratch, ["--json", "--depth", depth]), scratch)
    if first.exit_code == 1 and server.tools == 0:
        print(f"{server.name:20} {first.seconds:6.1f}  {first.stderr.splitlines()[-1]}")
        return None
    run = auditor.run(auditor.command(server, scratch, ["--json", "--depth", depth]), scratch)
    if run.exit_code not in (0, 3, 4):
        return f"exit code {run.exit_code}: {run.stderr}"
    auditor.write_text_report(scratch)

    report = json.loads(run.stdout)
    tools = report["coverage"]["tools"]
    found = Counter(finding["severity"] for finding in report["findings"])
    totals.update(tools)
    totals.update(found)
    if server.name in SELF_CONTAINED:
        totals.update({"self-contained": tools["total"], "self-contained succeeded": tools["succeeded"]})
    tally = ", ".join(f"{count} {severity}" for severity, count in found.items())
    counts = "".join(f"{tools[key]:8}" for key in ("total", "reached", "succeeded"))
    print(f"{server.name:20} {run.seconds:6.1f} {counts}  {report['verdict']:13} {tally}", flush=True)
    if found["HIGH"] or found["CRITICAL"]:
        return f"a HIGH finding; see {scratch / 'report.txt'}"
    # A list that could not be read is not pinned.
    if report["pin"] != "unchanged" and server.tools:
        return f"its pin is {report['pin']} on the second audit"
    return f"{tools['total']} tools of {server.tools}" if tools["total"] < server.tools else None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="servers to audit; all by default")
    parser.add_argument("--depth", default="standard", help="of both audits; the second is the one shown")
    options = parser.parse_args()
    servers = corpus.installed(options.names)
    totals: Counter[str] = Counter()
    print(f"{'server':19} seconds    tools reached      ok  {'verdict':13} findings")
    problems = {server.name: measure(server, options.depth, totals) for server in servers}
    print(f"\ntotals: {dict(totals)}\nreports: {auditor.REPORTS}")
    for part, whole in (("reached", "total"), ("self-contained succeeded", "self-contained")):
        print(f"{part}: {totals[part] / max(totals[whole], 1):.1%}")
    if failed := [f"{name}: {problem}" for name, problem in problems.items() if problem]:
        sys.exit("\n".join(failed))


if __name__ == "__main__":
    main()
