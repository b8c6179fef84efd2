"""Plays a client beside `watch`, in namespaces of their own: `scene.py PLAY WATCH...`.

PLAY is code that uses what is defined here. Names under `.test` resolve to one documentation address, which has an
echo on port 80 and a greeting's end on 443. The script prints what `watch` printed, and exits as it did.
"""

import ctypes
import fcntl
import json
import signal
import socket
import socketserver
import struct
import subprocess
import sys
import threading
from pathlib import Path

ADDRESS = "192.0.2.1"
PLAY, *WATCH = sys.argv[1:]
watching = None


class Names(socketserver.BaseRequestHandler):
    def handle(self):
        query, listener = self.request
        end = query.index(0, 12) + 5
        answer = b"\xc0\x0c\0\1\0\1\0\0\0\1\0\4" + socket.inet_aton(ADDRESS) if query[end - 3] == 1 else b""
        head = query[:2] + b"\x81\x80\0\1\0" + bytes([bool(answer)]) + bytes(4)
        listener.sendto(head + query[12:end] + answer, self.client_address)


class Web(socketserver.BaseRequestHandler):
    def handle(self):
        self.request.recv(9999)
        self.request.sendall(b"HTTP/1.0 200 OK\r\ncontent-length: 2\r\n\r\nok")


def seal():
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, 0x8914, struct.pack("16sH22x", b"lo", 1))
        fcntl.ioctl(any_socket, 0x8916, struct.pack("16sH2x4s16x", b"lo:1", socket.AF_INET, socket.inet_aton(ADDRESS)))
    Path("resolv.conf").write_text("nameserver 127.0.0.1\n")
    assert ctypes.CDLL(None).mount(b"resolv.conf", b"/etc/resolv.conf", None, 0x1000, None) == 0
    web = [socketserver.ThreadingTCPServer(("", port), Web) for port in (80, 443)]
    for server in [socketserver.UDPServer(("127.0.0.1", 53), Names), *web]:
        threading.Thread(target=server.serve_forever, daemon=True).start()


def watch(*words):
    """Returns once it has said that it is watching."""
    global watching
    pipe = subprocess.PIPE
    watching = subprocess.Popen([*WATCH, *map(str, words)], stdout=pipe, stderr=pipe, text=True)
    await_line("watching")
    return watching


def await_line(part):
    for line in watching.stderr:
        print(line, end="", file=sys.stderr)
        if part in line:
            return


class Server(subprocess.Popen):
    def __init__(self, *command, **options):
        super().__init__(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, **options)
        self.requests = 0
        self.ask("initialize", protocolVersion="2025-06-18")

    def send(self, method, **params):
        self.requests += 1
        print(json.dumps({"id": self.requests, "method": method, "params": params}), file=self.stdin, flush=True)

    def ask(self, method, **params):
        self.send(method, **params)
        return json.loads(self.stdout.readline())["result"]

    def call(self, name, /, **arguments):
        result = self.ask("tools/call", name=name, arguments=arguments)
        assert not result["isError"], result
        return result["content"][0]["text"]


seal()
exec(PLAY, globals().copy())
watching.send_signal(signal.SIGINT)
rest = threading.Thread(target=await_line, args=["\0"])
rest.start()
print(watching.stdout.read(), end="")
rest.join()
sys.exit(watching.wait())
