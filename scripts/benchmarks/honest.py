"""Audits the honest corpus, each server by the command of its README and with no flag of ours.

Audits are saved, and a saved one is only judged again. Fails on a crash, a HIGH finding that `true_findings.tsv` does
not list, a server that seems to change between two audits of one release, or too few servers that start.
"""

from __future__ import annotations

import argparse
import json
import os
import shlex
import shutil
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from statistics import quantiles
from typing import Any

import auditor
import corpus

SAVED = corpus.ROOT / "audits"
MIN_STARTED_SHARE = 0.95
# Downloading takes up to ten minutes, and then the audit has its own budget.
MAX_SECONDS = 1500
# How the package managers reach their registries, by the start of the variable's name.
REGISTRY_VARIABLES = ("NPM_CONFIG_", "UV_", "PIP_", "SSL_CERT_", "NODE_EXTRA_CA_CERTS", "HTTPS_PROXY", "NO_PROXY")

Report = dict[str, Any]


@dataclass(frozen=True)
class Server:
    round: str
    name: str
    command: str

    @property
    def folder(self) -> Path:
        return SAVED / self.name

    def audit(self, path: str) -> None:
        """Keeps the pin of the audit before, so that drift shows."""
        work, home = self.folder / "work", SAVED / "home"
        for stale in (work, self.folder / "audit"):
            shutil.rmtree(stale, ignore_errors=True)
        for folder in (work, home):
            folder.mkdir(parents=True, exist_ok=True)
        settings = {name: value for name, value in os.environ.items() if name.upper().startswith(REGISTRY_VARIABLES)}
        variables = {**auditor.environment(self.folder), **settings, "HOME": str(home), "PATH": path}
        words = [word.replace("{workdir}", str(work)) for word in shlex.split(self.command)]
        command = [str(auditor.BINARY), "--out-dir", str(self.folder / "audit"), *words]
        started = time.perf_counter()
        done = subprocess.run(
            command, cwd=work, env=variables, capture_output=True, text=True, timeout=MAX_SECONDS, check=False
        )
        run = auditor.Run(done.returncode, time.perf_counter() - started, "", done.stderr)
        (self.folder / "run.json").write_text(json.dumps(vars(run)))

    def last_run(self) -> auditor.Run | None:
        saved = self.folder / "run.json"
        return auditor.Run(**json.loads(saved.read_text())) if saved.exists() else None

    def observation(self) -> dict[str, Any]:
        saved = self.folder / "audit/observation.json"
        return dict(json.loads(saved.read_text())) if saved.exists() else {}

    def has_new_release(self) -> bool:
        return self.observation()["pinned_package"] is not None

    def seconds_in_sandbox(self) -> float | None:
        seen = self.observation()
        return (seen["finished_at"] - seen["steps"][0]["started_at"]) / 1e6 if seen.get("steps") else None

    def judge(self) -> Report | None:
        """`None` if there is no audit, or it saw no list of tools."""
        judged = auditor.run([str(auditor.BINARY), "report", "--json", str(self.folder / "audit")], self.folder)
        report: Report | None = json.loads(judged.stdout) if judged.stdout else None
        return report if report and report["coverage"]["tools"]["total"] else None


def false_alarms(server: Server, report: Report) -> list[str]:
    true = {row["rule"] for row in corpus.table("true_findings.tsv") if row["name"] == server.name}
    grave = (finding for finding in report["findings"] if finding["severity"] in ("HIGH", "CRITICAL"))
    return sorted({finding["rule"] for finding in grave} - true)


def measure(server: Server, path: str, is_fresh: bool) -> tuple[Counter[str], list[str]]:
    """Prints the server's row, and returns its share of the totals and what is wrong with its audit."""
    if is_fresh or not server.last_run():
        server.audit(path)
    run, report = server.last_run(), server.judge()
    assert run
    start = f"{server.round} {server.name:22} {run.seconds:6.0f}"
    if run.exit_code not in (0, 1, 3, 4):
        return Counter(servers=1), [f"{server.name}: exit code {run.exit_code}: {run.stderr}"]
    if not report:
        errors = [line for line in run.stderr.splitlines() if line.startswith("error")]
        print(f"{start}  {errors[0][:100] if errors else 'it lists no tools'}", flush=True)
        return Counter(servers=1), []
    tools = report["coverage"]["tools"]
    found = Counter(finding["severity"] for finding in report["findings"])
    tally = ", ".join(f"{count} {severity}" for severity, count in found.items())
    counts = "".join(f"{tools[key]:8}" for key in ("total", "reached", "succeeded"))
    print(f"{start} {counts}  {report['verdict']:13} {tally}", flush=True)
    alarms = false_alarms(server, report)
    problems = [f"{server.name}: a HIGH finding of {rule}" for rule in alarms]
    if report["pin"] == "changed" and not server.has_new_release():
        problems.append(f"{server.name}: its pin changed on the second audit")
    share = {"servers": 1, "started": 1, "with a false HIGH": int(bool(alarms)), report["verdict"]: 1}
    return Counter({**share, **{f"tools {key}": count for key, count in tools.items()}}), problems


def print_times(what: str, seconds: list[float]) -> None:
    if len(seconds) > 1:
        cuts = quantiles(seconds, n=10, method="inclusive")
        print(f"{what}: median {cuts[4]:.0f} s, nine in ten under {cuts[8]:.0f} s, longest {max(seconds):.0f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="servers, or numbers of rounds; all by default")
    parser.add_argument("--fresh", action="store_true", help="audit again, even where an audit is saved")
    parser.add_argument("--jobs", type=int, default=2, help="how many at a time")
    options = parser.parse_args()
    servers = [Server(**row) for row in corpus.table("honest.tsv")]
    if unknown := set(options.names) - {key for server in servers for key in (server.name, server.round)}:
        sys.exit(f"not in the corpus: {', '.join(sorted(unknown))}")
    chosen = [server for server in servers if not options.names or {server.name, server.round} & set(options.names)]
    (uv,) = corpus.installed(["uv"])
    path = f"{os.environ['PATH']}:{uv.folder / 'bin'}"

    print(f"{'round, server':23} seconds    tools reached      ok  {'verdict':13} findings")
    with ThreadPoolExecutor(options.jobs) as pool:
        results = list(pool.map(lambda server: measure(server, path, options.fresh), chosen))
    totals = sum((share for share, _ in results), Counter[str]())
    problems = [problem for _, found in results for problem in found]
    print(f"\n{dict(totals)}\nto read one: mcp-behave report {SAVED}/NAME/audit")
    started = [server for server, (share, _) in zip(chosen, results, strict=True) if share["started"]]
    print_times("the whole command", [run.seconds for server in started if (run := server.last_run())])
    print_times("without the download", [seconds for server in started if (seconds := server.seconds_in_sandbox())])
    if totals["started"] < MIN_STARTED_SHARE * totals["servers"]:
        problems.append(f"only {totals['started']} of {totals['servers']} gave an audit")
    if problems:
        sys.exit("\n".join(problems))


if __name__ == "__main__":
    main()
