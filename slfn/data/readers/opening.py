"""Open a user's file, so that whatever goes wrong while it is read names the file."""

import bz2
import gzip
import hashlib
import io
import lzma
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import IO, Any

from slfn.data.config import FORMATS
from slfn.errors import SlfnError

COMPRESSIONS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
MAX_LINE_CHARS = 64 * 2**20
_COMPRESSION_RATIO = 5

Stamp = tuple[tuple[Path, int, int], ...]  # each file's path, size and time of change


@contextmanager
def naming_faults(path: Path, kind: str, faults: tuple[type[Exception], ...] = ()) -> Iterator[None]:
    """Turn the system's errors, and these errors of a reader, into one line that names the file."""
    expected: tuple[type[Exception], ...] = (OSError, EOFError, zlib.error, lzma.LZMAError, *faults)
    try:
        yield
    except SlfnError:
        raise
    except expected as error:
        cause = " ".join(str(getattr(error, "strerror", None) or error).split())[:200].rstrip(".")
        raise SlfnError(
            f"Cannot read {path} as {kind}: {cause}. Check the file, or save it again."
        ) from error


def open_bytes(path: Path) -> IO[bytes]:
    """Open a file for reading, and decompress it if its extension says so."""
    return COMPRESSIONS.get(path.suffix.lower(), open)(path, "rb")


def lines_of(path: Path, encoding: str = "utf-8") -> Iterator[str]:
    with naming_faults(path, "text"), io.TextIOWrapper(open_bytes(path), encoding) as file:
        try:
            while line := file.readline(MAX_LINE_CHARS):
                if len(line) == MAX_LINE_CHARS:
                    raise SlfnError(
                        f"{path} has a line of over {MAX_LINE_CHARS:,} characters. Put each row on a line."
                    )
                yield line.removeprefix("\ufeff")
        except UnicodeError as error:
            raise SlfnError(
                f"{path} is not {encoding.upper()} text. Set data.encoding to its encoding, such as cp1252 "
                "or utf-16; or, if it is not text, set data.format."
            ) from error


def existing(name: str | Path, what: str = "data file") -> Path:
    """Return the path of a file or a folder, or refuse one that is missing or cannot be read twice."""
    path = Path(os.path.expanduser(str(name)))
    if not os.path.exists(path):
        raise SlfnError(f"The {what} {path} does not exist (looking from {Path.cwd()}). Check its path.")
    if not path.is_file() and not path.is_dir():
        raise SlfnError(f"{path} is a pipe or a device, which cannot be read twice. Save it to a file.")
    return path


def format_suffix(path: Path) -> str:
    """Return a file's extension, without that of any compression."""
    return (Path(path.stem) if path.suffix.lower() in COMPRESSIONS else path).suffix.lower()


def files_in(path: Path) -> list[Path]:
    """List the file itself, or a folder's Parquet files in natural order: part.2 before part.10."""
    if not path.is_dir():
        return [path]
    files = [
        file
        for file in path.rglob("*")
        if file.is_file()
        and file.suffix.lower() in (*FORMATS["parquet"], "")
        and not any(part.startswith((".", "_")) for part in file.relative_to(path).parts)
    ]
    return sorted(
        files, key=lambda file: (re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(file)), file)
    )


def size_in_memory(path: Path) -> int:
    """Estimate a text file's bytes in memory, where a short number takes more room than as text."""
    return 2 * path.stat().st_size * (_COMPRESSION_RATIO if path.suffix.lower() in COMPRESSIONS else 1)


def stamp_of(path: Path) -> Stamp:
    """Return a key for caches, which changes when the file or the folder does."""
    with naming_faults(path, "data"):
        return tuple(
            (file, file.stat().st_size, file.stat().st_mtime_ns) for file in files_in(path.absolute())
        )


def file_digest(name: str) -> str:
    """Return a digest of the content of a file or a folder."""
    path = existing(name).absolute()
    return _digest(path, stamp_of(path))


@lru_cache(maxsize=64)
def _digest(path: Path, stamp: Stamp) -> str:
    digests = []
    for file, _, _ in stamp:
        with naming_faults(file, "data"), file.open("rb") as content:
            digest = hashlib.file_digest(content, "sha256").hexdigest()
        digests.append(f"{file.relative_to(path).parent} {digest}")  # a partition's folder name is data too
    return " ".join(digests)
