"""Writing a report's files, replacing only those that slfn wrote and nobody has changed."""

import hashlib
import re
from base64 import b64encode
from pathlib import Path

from slfn.errors import SlfnError
from slfn.files import atomic_write

Files = dict[str, bytes]  # contents, by path within the report's folder
MANIFEST = ".slfn-report"  # has a line for each file that was written: its digest and its name
_MANIFEST_TITLE = "The files that slfn report wrote here, and may replace."
_MANIFEST_ENTRY = re.compile(r"^([0-9a-f]{64}) ((?:\w+/)?[\w-]+\.\w+)$", re.MULTILINE)
# How the files of slfn 0.1, which kept no manifest, begin.
_FIRST_RELEASE_OPENINGS = {
    "report.html": rb"<!DOCTYPE html>.*<title>slfn report: ",
    "report.md": rb"# slfn report: ",
    "report.csv": rb"[^\n]*,runs,failed,test_error_mean,",
    "matches.csv": rb"data,method,hidden,best_elm,|\s*\Z",
    "pairs.csv": rb"data,hidden,a,b,seeds,|\s*\Z",
}


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _read(path: Path) -> bytes:
    return path.read_bytes() if path.is_file() else b""


def _first_release_files(folder: Path) -> Files:
    """Recognise a report that has no manifest by its files' openings, and its plots by the page."""
    files = {}
    for name, opening in _FIRST_RELEASE_OPENINGS.items():
        content = _read(folder / name)
        if re.match(opening, content, re.DOTALL):
            files[name] = content
    if "report.html" not in files:
        return {}
    for path in folder.glob("plots/*.svg"):
        svg = _read(path)
        if svg and b64encode(svg) in files["report.html"]:
            files[f"plots/{path.name}"] = svg
    return files


def _replaceable_files(folder: Path) -> Files:
    """Return the files that are still as an earlier report left them."""
    manifest = _read(folder / MANIFEST)
    if not manifest.startswith(_MANIFEST_TITLE.encode()):
        return _first_release_files(folder)
    files = {MANIFEST: manifest}
    for digest, name in _MANIFEST_ENTRY.findall(manifest.decode(errors="replace")):
        content = _read(folder / name)
        if _digest(content) == digest:
            files[name] = content
    return files


def _refuse_to_overwrite(folder: Path, files: Files, replaceable: Files) -> None:
    for name in (*files, MANIFEST):
        path = folder / name
        if name not in replaceable and path.exists() and _read(path) != files.get(name):
            raise SlfnError(
                f"{path} is not as slfn report left it, so nothing was written. "
                "Move that file, or choose another folder with -o."
            )


def _write(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(path) as file:
        file.write(content)


def _write_manifest(folder: Path, *versions: Files) -> None:
    entries = (f"{_digest(content)} {name}" for files in versions for name, content in files.items())
    _write(folder / MANIFEST, "\n".join([_MANIFEST_TITLE, *entries, ""]).encode())


def write_files(folder: Path, files: Files) -> None:
    """Write all the files, or none if one would replace a user's. Remove an earlier report's other files."""
    try:
        earlier = _replaceable_files(folder)
        _refuse_to_overwrite(folder, files, earlier)
        earlier.pop(MANIFEST, None)
        _write_manifest(folder, earlier, files)  # both versions, in case the writing is cut short
        for name, content in files.items():
            _write(folder / name, content)
        for name in earlier.keys() - files.keys():
            (folder / name).unlink(missing_ok=True)
        _write_manifest(folder, files)
    except OSError as error:
        raise SlfnError(
            f"Cannot write the report to {folder}: {error.strerror}. Choose another folder with -o."
        ) from error
