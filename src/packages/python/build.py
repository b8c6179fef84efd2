"""Builds a wheel by the hooks of PEP 517. It runs only in a sealed sandbox.

Its argument is a file with the job. Until the wheel is installed, it prints a line of JSON: either what more the build
needs, or the name of the wheel, whose bytes follow. In the audit, it brings the installed files up to date instead.
"""

import contextlib
import importlib
import json
import os
import shutil
import sys
import tempfile
import traceback
import zipfile
from pathlib import Path

JOB = json.loads(Path(sys.argv[1]).read_text())
MAX_LOG_BYTES = 4000


def call(hook: str, *arguments: str) -> object:
    """In a process of its own, as backends expect. What it prints is shown only if it fails."""
    with tempfile.TemporaryFile("w+") as reply, tempfile.TemporaryFile() as log:
        if os.fork() == 0:
            code = 1
            try:
                os.dup2(log.fileno(), 1)
                os.dup2(log.fileno(), 2)
                sys.path[:0] = [os.path.abspath(folder) for folder in JOB["backend_path"]]
                module, _, attributes = JOB["backend"].partition(":")
                backend = importlib.import_module(module)
                for name in filter(None, attributes.split(".")):
                    backend = getattr(backend, name)
                is_left_out = hook.startswith("get_requires") and not hasattr(backend, hook)
                json.dump([] if is_left_out else getattr(backend, hook)(*arguments, JOB["settings"] or None), reply)
                reply.flush()
                code = 0
            except BaseException:
                traceback.print_exc(limit=-2)
            finally:
                sys.stdout.flush()
                sys.stderr.flush()
                os._exit(code)
        if os.wait()[1] != 0:
            log.seek(max(0, log.seek(0, os.SEEK_END) - MAX_LOG_BYTES))
            sys.exit(log.read().decode(errors="replace"))
        reply.seek(0)
        return json.load(reply)


def update(wheel: Path, installed: Path) -> None:
    """What this build put into the package is what then runs, such as a secret that it found."""
    with zipfile.ZipFile(wheel) as archive:
        for name in archive.namelist():
            path = installed / name
            if not name.split("/")[0].endswith((".dist-info", ".data")) and ".." not in name and name[0] != "/":
                with contextlib.suppress(OSError):
                    if not path.exists() or path.read_bytes() != archive.read(name):
                        archive.extract(name, installed)


def copy(source: str, target: str) -> None:
    """A user's folder may hold secrets, and to read one would be a finding."""
    if JOB["is_local"] and not source.endswith(".py"):
        os.symlink(source, target)
    else:
        with contextlib.suppress(PermissionError):
            shutil.copy(source, target)


def main() -> None:
    os.chdir(JOB["folder"])
    scratch = Path(tempfile.mkdtemp())
    if JOB["copy_of"]:
        generated = shutil.ignore_patterns(".venv", "node_modules", "*.egg-info") if JOB["is_local"] else None
        shutil.copytree(JOB["copy_of"], scratch / "source", symlinks=True, ignore=generated, copy_function=copy)
        os.chdir(scratch / "source" / os.path.relpath(".", JOB["copy_of"]))
    os.environ["PATH"] = os.path.dirname(sys.executable) + os.pathsep + os.environ.get("PATH", "")
    kind = "editable" if JOB["is_editable"] else "wheel"
    needs = call(f"get_requires_for_build_{kind}")
    if needs and not JOB["has_all_needs"]:
        print(json.dumps({"needs": needs}))
        return
    (scratch / "wheel").mkdir()
    wheel = scratch / "wheel" / str(call(f"build_{kind}", str(scratch / "wheel")))
    if JOB["installed"]:
        update(wheel, Path(JOB["installed"]))
    else:
        sys.stdout.buffer.write(json.dumps({"wheel": wheel.name}).encode() + b"\n" + wheel.read_bytes())


sys.argv[1:] = []
main()
