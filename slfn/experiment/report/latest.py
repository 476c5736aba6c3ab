"""Finding the folder that holds the results of the latest training command."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from slfn.errors import SlfnError
from slfn.experiment import OUTPUTS, terminal
from slfn.experiment.result import RESULT

_POINTER = ".latest"  # in outputs/, since hydra.run.dir and hydra.sweep.dir may name a folder anywhere


def remember_folder(folder: Path) -> None:
    """Record where the current command writes its results, so that `latest_folder` can find them."""
    (OUTPUTS / _POINTER).write_text(terminal.short_path(folder), "utf-8")


def _result_files() -> Iterator[tuple[Path, Path]]:
    """Yield pairs of a command's folder and a result file in it, the remembered folder first."""
    with suppress(FileNotFoundError):
        folder = Path((OUTPUTS / _POINTER).read_text("utf-8"))
        yield from ((folder, file) for file in folder.rglob(RESULT))
    for pattern in (f"*/{RESULT}", f"*/*/{RESULT}"):  # of a single job, and of a sweep
        for file in OUTPUTS.glob(pattern):
            yield OUTPUTS / file.relative_to(OUTPUTS).parts[0], file


def latest_folder() -> Path:
    """Return the folder of the sweep or single job that wrote the newest result."""
    candidates = list(_result_files())
    if not candidates:
        raise SlfnError(
            f"There are no results in {OUTPUTS}/. Run a sweep, such as `slfn algo=elm,wa_usa -m`, "
            "or name a sweep's folder or an MLflow experiment."
        )
    folder, _ = max(candidates, key=lambda candidate: candidate[1].stat().st_mtime_ns)
    return folder
