"""Opening a user's file, so that whatever goes wrong while it is read names the file."""

import bz2
import gzip
import io
import lzma
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from slfn.data.config import FORMATS
from slfn.errors import SlfnError

COMPRESSIONS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
MAX_LINE_CHARS = 64 * 2**20
_COMPRESSION_RATIO = 5


@contextmanager
def naming_faults(path: Path, kind: str, faults: tuple[type[Exception], ...] = ()) -> Iterator[None]:
    """Turn the system's faults, and these faults of a reader, into one line."""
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


def existing(name: str | Path) -> Path:
    path = Path(os.path.expanduser(str(name)))
    if not os.path.exists(path):
        raise SlfnError(f"The data file {path} does not exist (looking from {Path.cwd()}). Check its path.")
    if not path.is_file() and not path.is_dir():
        raise SlfnError(f"{path} is a pipe or a device, which cannot be read twice. Save it to a file.")
    return path


def format_suffix(path: Path) -> str:
    """The extension, under that of any compression."""
    return (Path(path.stem) if path.suffix.lower() in COMPRESSIONS else path).suffix.lower()


def files_in(path: Path) -> list[Path]:
    """The file itself, or a folder's Parquet files in natural order (part.2 before part.10)."""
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
    """Of a text file, roughly. A short number takes more room as a double than as text."""
    return 2 * path.stat().st_size * (_COMPRESSION_RATIO if path.suffix.lower() in COMPRESSIONS else 1)
