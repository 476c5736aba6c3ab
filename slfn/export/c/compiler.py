"""Compiling an export and running it on some rows, to check it."""

import os
import shlex
import subprocess
import tempfile
from collections.abc import Mapping
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from slfn.errors import SlfnError
from slfn.export.c.text import c_type

_DRIVER = """
#include <stdint.h>
#include <stdio.h>
#include "{header}"

int main(void)
{{
    static {input_type} x[{inputs}];
    static {output_type} y[{outputs}];
    FILE *rows = fopen("rows", "rb"), *outputs = fopen("outputs", "wb");
    while (fread(x, sizeof x, 1, rows)) {{
        {statement}
        fwrite(y, sizeof y, 1, outputs);
    }}
    return fclose(outputs);
}}
"""


def find_compiler() -> tuple[str, ...] | None:
    """Return $CC or else cc, if it makes programs that run here, as a cross compiler does not."""
    candidates = (tuple(shlex.split(os.environ.get("CC", ""))), ("cc",))
    working = (compiler for compiler in candidates if compiler and _works(compiler, os.getenv("PATH")))
    return next(working, None)


@cache
def _works(compiler: tuple[str, ...], search_path: str | None) -> bool:
    """Try the compiler on an empty program. `search_path` only keys the cache."""
    try:
        _build_and_run(compiler, {"main.c": b"int main(void) { return 0; }\n", "outputs": b""})
    except (OSError, subprocess.CalledProcessError):
        return False
    return True


def compiled_outputs(
    compiler: tuple[str, ...],
    files: Mapping[Path, bytes],
    statement: str,
    X: np.ndarray,
    outputs: int,
    dtype: DTypeLike = np.float32,
) -> np.ndarray:
    """Compile a source and its header, and run `statement` on each row of X.

    The statement reads the array `x`, and fills the array `y` with `outputs` numbers of type `dtype`.
    """
    source, header = files
    driver = _DRIVER.format(
        header=header.name,
        input_type=c_type(X.dtype),
        inputs=X.shape[1],
        output_type=c_type(np.dtype(dtype)),
        outputs=outputs,
        statement=statement,
    )
    contents = {"model.c": files[source], header.name: files[header], "driver.c": driver.encode()}
    try:
        written = _build_and_run(compiler, contents | {"rows": X.tobytes()})
    except (OSError, subprocess.CalledProcessError) as error:
        message = " ".join((getattr(error, "stderr", "") or str(error)).split())[:300]
        raise SlfnError(
            f"The export could not be checked, since it failed to compile or run: {message}"
        ) from error
    return np.frombuffer(written, dtype).reshape(len(X), -1)


def _build_and_run(compiler: tuple[str, ...], files: Mapping[str, bytes]) -> bytes:
    """Build a program from these files, run it among them, and return the file `outputs` that it leaves."""
    with tempfile.TemporaryDirectory(prefix="slfn-") as folder:
        for name, content in files.items():
            Path(folder, name).write_bytes(content)
        program = os.path.join(folder, "check.exe")
        sources = [name for name in files if name.endswith(".c")]
        for command in ([*compiler, "-std=c99", "-O2", *sources, "-o", program, "-lm"], [program]):
            subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True, errors="replace")
        return Path(folder, "outputs").read_bytes()
