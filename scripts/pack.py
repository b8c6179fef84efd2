"""Packs static binaries as one wheel each, and as one npm package. It publishes nothing."""

from __future__ import annotations

import argparse
import base64
import gzip
import hashlib
import io
import json
import os
import re
import tarfile
import zipfile
from dataclasses import dataclass
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[1]
PROGRAM = "mcp-behave"
# By the machine field of an ELF header.
MACHINES = {0x3E: "x86_64", 0xB7: "aarch64"}
# `exec` leaves no process between the client and the guard.
LAUNCHER = f"""#!/bin/sh
program="$(dirname "$(readlink -f "$0")")/{PROGRAM}-$(uname -m)"
[ -x "$program" ] || {{ echo "error: this package has no {PROGRAM} for $(uname -m)" >&2; exit 2; }}
exec "$program" "$@"
"""

# Each file's content, and whether it is a program.
Files = dict[str, tuple[bytes, bool]]


@dataclass(frozen=True)
class Release:
    name: str
    version: str
    description: str
    licence: str


def from_cargo(key: str) -> str:
    return str(re.findall(rf'^{key} = "(.*)"$', (PROJECT / "Cargo.toml").read_text(), re.MULTILINE)[0])


def machine_of(binary: bytes) -> str:
    return MACHINES[int.from_bytes(binary[18:20], "little")]


def documents(folder: str, *names: str) -> Files:
    return {f"{folder}/{name}": ((PROJECT / name).read_bytes(), False) for name in names}


def wheel(release: Release, binary: bytes, folder: Path) -> Path:
    stem = f"{re.sub(r'[-_.]+', '_', release.name).lower()}-{release.version}"
    # A static binary needs no C library.
    platforms = [f"{family}_{machine_of(binary)}" for family in ("manylinux_2_17", "musllinux_1_1")]
    metadata = f"Metadata-Version: 2.1\nName: {release.name}\nVersion: {release.version}\n"
    metadata += f"Summary: {release.description}\nLicense: {release.licence}\n"
    metadata += f"Description-Content-Type: text/markdown\n\n{(PROJECT / 'README.md').read_text()}"
    tags = "".join(f"Tag: py3-none-{platform}\n" for platform in platforms)
    layout = f"Wheel-Version: 1.0\nGenerator: {PROGRAM}\nRoot-Is-Purelib: false\n{tags}"
    files = {
        f"{stem}.data/scripts/{PROGRAM}": (binary, True),
        f"{stem}.dist-info/METADATA": (metadata.encode(), False),
        f"{stem}.dist-info/WHEEL": (layout.encode(), False),
        **documents(f"{stem}.dist-info", "LICENSE", "NOTICE"),
    }
    record = ""
    for name, (content, _) in files.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
        record += f"{name},sha256={digest},{len(content)}\n"
    files[f"{stem}.dist-info/RECORD"] = (f"{record}{stem}.dist-info/RECORD,,\n".encode(), False)

    path = folder / f"{stem}-py3-none-{'.'.join(platforms)}.whl"
    with zipfile.ZipFile(path, "w") as archive:
        for name, (content, is_program) in files.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = (0o100755 if is_program else 0o100644) << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return path


def npm_package(release: Release, binaries: list[bytes], folder: Path) -> Path:
    manifest = {
        "name": release.name,
        "version": release.version,
        "description": release.description,
        "license": release.licence,
        "os": ["linux"],
        "bin": {PROGRAM: f"bin/{PROGRAM}"},
    }
    files = {
        "package/package.json": (json.dumps(manifest, indent=2).encode(), False),
        f"package/bin/{PROGRAM}": (LAUNCHER.encode(), True),
        **{f"package/bin/{PROGRAM}-{machine_of(binary)}": (binary, True) for binary in binaries},
        **documents("package", "README.md", "LICENSE", "NOTICE"),
    }
    path = folder / f"{release.name.lstrip('@').replace('/', '-')}-{release.version}.tgz"
    with gzip.GzipFile(path, "wb", 6, mtime=0) as packed, tarfile.open(fileobj=packed, mode="w") as archive:
        for name, (content, is_program) in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(content), 0o755 if is_program else 0o644
            archive.addfile(entry, io.BytesIO(content))
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the packages go")
    parser.add_argument("binaries", type=Path, nargs="+", help="one for each processor")
    arguments = parser.parse_args()
    name = os.environ.get("PACKAGE_NAME") or f"{PROGRAM}-rs"
    release = Release(name, from_cargo("version"), from_cargo("description"), from_cargo("license"))
    binaries = [path.read_bytes() for path in arguments.binaries]
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for binary in binaries:
        print(wheel(release, binary, arguments.folder))
    print(npm_package(release, binaries, arguments.folder))


if __name__ == "__main__":
    main()
