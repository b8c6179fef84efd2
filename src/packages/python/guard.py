"""Keeps an installer from running a package's code, and saves the source that it would have built.

uv can only build with the environment's interpreter, which imports this file first. pip runs inside it.
"""

import glob
import hashlib
import os
import runpy
import shutil
import site
import sys
import sysconfig

FOLDER = os.path.dirname(sys.prefix)
WORK = os.path.join(FOLDER, "work")


def stop_build(source: str) -> None:
    try:
        print("mcp-behave stopped a build", flush=True)
        if not os.path.samefile(source, FOLDER):
            # The installer may kill this process at any time.
            partial = os.path.join(WORK, f"partial-{os.urandom(8).hex()}")
            shutil.copytree(source, partial, symlinks=True)
            os.rename(partial, os.path.join(WORK, "sources", os.path.basename(partial)))
    finally:
        os._exit(1)


def refuse_programs(event: str, arguments: "tuple[object, ...]") -> None:
    if event == "subprocess.Popen" and arguments[2]:
        stop_build(str(arguments[2]))
    if event in ("subprocess.Popen", "os.system", "os.exec", "os.posix_spawn"):
        raise PermissionError("no program runs while packages are fetched")


def find_pip() -> str:
    installed = [os.path.join(folder, "pip") for folder in site.getsitepackages([sys.base_prefix])]
    bundled = [os.path.join(sysconfig.get_path("stdlib"), "ensurepip", "_bundled")]
    bundled.append(sysconfig.get_config_var("WHEEL_PKG_DIR") or bundled[0])
    places = [os.path.dirname(folder) for folder in installed if os.path.isdir(folder)]
    places += [wheel for folder in bundled for wheel in glob.glob(os.path.join(folder, "pip-*.whl"))]
    return places[0] if places else sys.exit("No module named pip")


def divert_urls() -> None:
    """Gives pip the wheel that was made of a URL, or else a missing file, beside a note of what was asked for."""
    from pip._vendor.packaging.requirements import Requirement

    parse = Requirement.__init__

    def parse_and_divert(self: Requirement, text: str) -> None:
        from pathlib import Path

        parse(self, text)
        if self.url and not (self.url.startswith(Path(WORK).as_uri() + "/") and ".." not in self.url):
            stem = Path(WORK, "missing", hashlib.sha256(self.url.encode()).hexdigest())
            stem.with_suffix(".txt").write_text(f"{self.name} @ {self.url}")
            wheel = stem.with_suffix(".path")
            self.url = Path(wheel.read_text() if wheel.exists() else stem.with_suffix(".tar.gz")).as_uri()

    Requirement.__init__ = parse_and_divert  # type: ignore[method-assign, assignment, unused-ignore]


if __name__ == "__main__":
    sys.path.append(find_pip())
    sys.addaudithook(refuse_programs)
    divert_urls()
    runpy.run_module("pip", run_name="__main__", alter_sys=True)
elif not (sys.flags.isolated and os.path.samefile(".", FOLDER)):
    # Only uv's own questions about the interpreter are asked in this way, and here.
    stop_build(os.getcwd())
