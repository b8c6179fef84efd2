"""The floor: starts a server untraced, repeats an audit's calls to its tools, and prints the seconds that took.

Usage: bare_client.py TRANSCRIPT ROOT COMMAND...
"""

from __future__ import annotations

import json
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

REPEATED = ("initialize", "notifications/initialized", "tools/list", "tools/call")


def main() -> None:
    transcript, root, *command = sys.argv[1:]
    recorded = [json.loads(line) for line in Path(transcript).read_text().splitlines()]
    messages = [message for message in recorded if message.get("method") in REPEATED]
    # The audit lists again at its end. A bare client would not.
    while messages[-1]["method"] == "tools/list":
        messages.pop()

    started = time.perf_counter()
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, text=True) as server:
        stdin, stdout = server.stdin, server.stdout
        assert stdin and stdout

        def send(message: dict[str, Any]) -> None:
            print(json.dumps(message), file=stdin, flush=True)

        for message in messages:
            send(message)
            while "id" in message:
                reply = json.loads(stdout.readline())
                if "method" not in reply:
                    break
                if reply["method"] == "roots/list":
                    send({"jsonrpc": "2.0", "id": reply["id"], "result": {"roots": [{"uri": Path(root).as_uri()}]}})
        stdin.close()
        server.wait()
    print(time.perf_counter() - started)


if __name__ == "__main__":
    main()
