"""A build backend that needs nothing from an index. It packs `module/`, and runs `hook.py` if there is one."""

import base64
import hashlib
import runpy
import zipfile
from pathlib import Path


def run_hook() -> dict[str, list[str]]:
    """It may set `needs` for the build, and `requires` for the wheel."""
    return runpy.run_path("hook.py") if Path("hook.py").exists() else {}


def get_requires_for_build_wheel(settings: object = None) -> list[str]:
    return Path("needs").read_text().splitlines() if Path("needs").exists() else []


def build_wheel(folder: str, settings: object = None, metadata: object = None) -> str:
    more = "".join(f"Requires-Dist: {line}\n" for line in run_hook().get("requires", []))
    head = Path("PKG-INFO").read_text()
    name, version = (line.split(": ")[1].replace("-", "_") for line in head.splitlines()[1:3])
    info = f"{name}-{version}.dist-info"
    files = {path.name: path.read_text() for path in Path("module").iterdir()}
    files[f"{info}/METADATA"] = head + more
    files[f"{info}/WHEEL"] = "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    files[f"{info}/entry_points.txt"] = f"[console_scripts]\n{name.replace('_', '-')} = {name}:main\n"
    record = [f"{path},sha256={digest(text)},{len(text)}\n" for path, text in files.items()]
    files[f"{info}/RECORD"] = "".join(record) + f"{info}/RECORD,,\n"
    file = f"{name}-{version}-py3-none-any.whl"
    with zipfile.ZipFile(Path(folder, file), "w") as wheel:
        for path, text in files.items():
            wheel.writestr(path, text)
    return file


def digest(text: str) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(text.encode()).digest()).decode().rstrip("=")


build_editable = build_wheel
