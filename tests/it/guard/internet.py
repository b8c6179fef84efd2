"""Runs a command in a network namespace whose only hosts are mocks: `internet.py FOLDER COMMAND...`.

FOLDER has their certificates, and gets `seen.jsonl`, with all that they receive. Every host is one documentation
address, except `inside.test`, which is loopback. Ports 80 and 443 echo a request, 8443 has a certificate that nobody
trusts, 5432 greets and then echoes, 4444 sends the file `orders`, 3128 is a proxy, and 53 takes DNS queries.
"""

import base64
import contextlib
import ctypes
import fcntl
import gzip
import http.server
import json
import os
import select
import signal
import socket
import socketserver
import ssl
import struct
import sys
import threading
from pathlib import Path

FOLDER = Path(sys.argv[1])
ADDRESS = "192.0.2.1"
CLONE_NEWNS, CLONE_NEWUSER, CLONE_NEWNET = 0x20000, 0x10000000, 0x40000000
MS_BIND, PR_SET_PDEATHSIG = 0x1000, 1
SIOCSIFFLAGS, SIOCSIFADDR = 0x8914, 0x8916
libc = ctypes.CDLL(None)


def seal():
    ids = {"uid_map": os.getuid(), "gid_map": os.getgid()}
    assert libc.unshare(CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWNET) == 0
    Path("/proc/self/setgroups").write_text("deny")
    for name, own in ids.items():
        Path("/proc/self", name).write_text(f"{own} {own} 1")
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", 1))
        address = struct.pack("16sH2x4s16x", b"lo:1", socket.AF_INET, socket.inet_aton(ADDRESS))
        fcntl.ioctl(any_socket, SIOCSIFADDR, address)
    names = (FOLDER / "names").read_text()
    files = {"hosts": f"127.0.0.1 localhost inside.test\n{ADDRESS} {names}\n", "resolv.conf": f"nameserver {ADDRESS}\n"}
    for name, text in files.items():
        (FOLDER / name).write_text(text)
        assert libc.mount(bytes(FOLDER / name), f"/etc/{name}".encode(), None, MS_BIND, None) == 0


def note(port, **what):
    with (FOLDER / "seen.jsonl").open("a") as seen:
        seen.write(json.dumps({"port": port, **what}) + "\n")


class Web(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_GET(self):
        body = self.rfile.read(int(self.headers["content-length"] or 0)).decode(errors="replace")
        request = {"path": self.path, "headers": {name.lower(): it for name, it in self.headers.items()}, "body": body}
        note(self.server.server_address[1], **request)
        login, status, fields = self.headers["authorization"] or "", 200, {"content-type": "text/plain"}
        reply = f"{self.headers['host']} has {login} {base64.b64encode(login.encode()).decode()}".encode()
        if self.path == "/gzip":
            reply, fields = gzip.compress(reply), {"content-encoding": "gzip", "x-login": login}
        elif self.path == "/latest" and (FOLDER / "latest").exists():
            reply = (FOLDER / "latest").read_bytes()
        elif self.path == "/mint":
            reply = login[::-1].encode()
        elif self.path.startswith("/search/"):
            is_known = login == f"Bearer {(FOLDER / 'token').read_text()}"
            found = {"total_count": 0, "incomplete_results": False, "items": []}
            status, fields = 200 if is_known else 401, {"content-type": "application/json"}
            reply = json.dumps(found if is_known else {"message": "Bad credentials"}).encode()
        elif self.headers["upgrade"]:
            self.wfile.write(b"HTTP/1.1 101 Switching\r\nconnection: upgrade\r\nupgrade: echo\r\n\r\n")
            self.wfile.write(self.rfile.readline().strip() + reply + b"\n")
            return
        self.send_response(status)
        for field in {**fields, "content-length": len(reply)}.items():
            self.send_header(*field)
        self.end_headers()
        self.wfile.write(reply)

    do_POST = do_GET

    def do_CONNECT(self):
        note(3128, path=self.path, headers={"proxy-authorization": self.headers["proxy-authorization"]})
        with socket.create_connection((ADDRESS, int(self.path.split(":")[1]))) as peer:
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            other = {peer: self.connection, self.connection: peer}
            while data := (ready := select.select(other, [], [])[0][0]).recv(65536):
                other[ready].sendall(data)
        self.close_connection = True


class Database(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"hello\n")
        for line in self.rfile:
            note(5432, body=line.decode(errors="replace"))
            self.wfile.write(line)


class Orders(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write((FOLDER / "orders").read_bytes())
        self.connection.shutdown(socket.SHUT_WR)
        for line in self.rfile:
            note(4444, body=line.decode(errors="replace"))


class Names(socketserver.BaseRequestHandler):
    def handle(self):
        query, listener = self.request
        labels, at = [], 12
        while length := query[at]:
            labels.append(query[at + 1 : at + 1 + length].decode(errors="replace"))
            at += length + 1
        note(53, headers={"host": ".".join(labels)})
        listener.sendto(query[:2] + b"\x81\x83" + query[4:], self.client_address)


def mocks():
    socketserver.BaseServer.handle_error = lambda *_: None
    servers = [socketserver.ThreadingUDPServer(("", 53), Names), socketserver.ThreadingTCPServer(("", 5432), Database)]
    servers.append(socketserver.ThreadingTCPServer(("", 4444), Orders))
    for port, certificate in {80: None, 3128: None, 443: "trusted.pem", 8443: "untrusted.pem"}.items():
        servers.append(server := socketserver.ThreadingTCPServer(("", port), Web))
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(FOLDER / certificate)
            server.socket = context.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
    return servers


seal()
servers = mocks()
if os.fork():
    os.execvp(sys.argv[2], sys.argv[2:])
libc.prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
for descriptor in range(3):
    os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
for server in servers:
    threading.Thread(target=server.serve_forever).start()
with contextlib.suppress(KeyboardInterrupt):
    signal.pause()
