"""Load the named data sets, with the papers' splits."""

from dataclasses import dataclass, replace
from functools import lru_cache
from importlib.metadata import distribution
from pathlib import Path

import numpy as np

from slfn.core.checks import AUTO
from slfn.core.rows.blocks import LocalSource, chunks_of
from slfn.data.config import CLASSIFICATION, REGRESSION
from slfn.data.dataset import AUTO_VALIDATION, TEST_SHARE, Dataset, Labelled
from slfn.data.readers.arff import ArffRows
from slfn.data.readers.opening import lines_of, naming_faults, open_bytes
from slfn.data.sets.download import PublicFile, digest_of, fetch

ABALONE_SEX = {"M": 1.0, "F": -1.0, "I": 0.0}
MAGIC_CLASSES = ("g", "h")


def _idx(path: Path) -> np.ndarray:
    with naming_faults(path, "IDX"), open_bytes(path) as file:
        content = file.read()
    shape = np.frombuffer(content, ">u4", count=content[3], offset=4)
    return np.frombuffer(content, np.uint8, offset=4 + shape.nbytes).reshape(int(shape[0]), -1)


def _magic(path: Path) -> np.ndarray:
    rows = [line.strip() for line in lines_of(path)]
    return np.loadtxt(rows or ["0"], delimiter=",", converters={10: MAGIC_CLASSES.index})


def _arff(path: Path) -> np.ndarray:
    # Every column is a number, whatever it is declared to be: publishers differ in that.
    return np.array([[ABALONE_SEX.get(row[0], row[0]), *row[1:]] for _, row, _ in ArffRows(path)], float)


def _mnist_file(name: str, digest: str) -> PublicFile:
    return PublicFile(f"mnist/{name}", f"https://ossci-datasets.s3.amazonaws.com/mnist/{name}", _idx, digest)


@dataclass(frozen=True)
class NamedSet:
    """A built-in data set: its task, its files and the published sizes of its split."""

    task: str
    target: str
    files: tuple[PublicFile, ...] = ()  # none: scikit-learn embeds it
    test_rows: int | None = None
    val_rows: int | None = None
    image_shape: tuple[int, int] | None = None


def _openml(target: str, name: str, number: int, test_rows: int, digest: str) -> NamedSet:
    return NamedSet(REGRESSION, target, (PublicFile(name, number, _arff, digest),), test_rows)


_MAGIC_ADDRESS = "https://archive.ics.uci.edu/ml/machine-learning-databases/magic/magic04.data"
_MAGIC_FILE = PublicFile("magic04.data", _MAGIC_ADDRESS, _magic, "080090baf48cff73cefb8a2d604f55ed")
_MNIST_FILES = (
    _mnist_file("train-images-idx3-ubyte.gz", "741c988805d008ac6e4c904b69001ba1"),
    _mnist_file("train-labels-idx1-ubyte.gz", "1feba77c54802fa5339a11837ea4b286"),
    _mnist_file("t10k-images-idx3-ubyte.gz", "6d87418db22cc8025d05968bec9bd5c3"),
    _mnist_file("t10k-labels-idx1-ubyte.gz", "ddeff807876a9661a1110d45c266c862"),
)
SETS = {
    "digits": NamedSet(CLASSIFICATION, "digit", image_shape=(8, 8)),
    "diabetes": NamedSet(REGRESSION, "progression"),
    "mnist": NamedSet(CLASSIFICATION, "digit", _MNIST_FILES, 10_000, 5_000, (28, 28)),
    "magic": NamedSet(CLASSIFICATION, "class", (_MAGIC_FILE,), 1_902, 1_902),
    "abalone": _openml("rings", "abalone.arff", 183, 2_177, "921a14d6175a96886784aaa1fee6b3f8"),
    "airplane": _openml("company10", "stock.arff", 223, 500, "60efdcaa4a2b0f8b2c26872c456b163d"),
    "boston": _openml("MEDV", "housing.arff", 531, 256, "832e894115c56dd24ec63848d4a3d9bd"),
    "census": _openml("price", "house8L.arff", 218, 12_784, "6768902d81ad1c7519a2d5006fc73d88"),
    "elevators": _openml("Se", "delta.elevators.arff", 198, 5_517, "d9cb6f2bc5c4f4123ae24e796103a8a5"),
}


def _embedded(name: str) -> tuple[np.ndarray, np.ndarray]:
    """Read a set from scikit-learn's own files, since importing it is an eighth of a first command's time."""
    folder = Path(str(distribution("scikit-learn").locate_file("sklearn/datasets/data")))
    if name == "diabetes":
        return np.loadtxt(folder / "diabetes_data_raw.csv.gz"), np.loadtxt(folder / "diabetes_target.csv.gz")
    rows = np.loadtxt(folder / "digits.csv.gz", delimiter=",")
    return rows[:, :-1], rows[:, -1].astype(int)


@lru_cache(maxsize=len(SETS))
def read_named(name: str, folder: Path) -> tuple[np.ndarray, np.ndarray]:
    """Return every row's inputs and target. MNIST's pixels stay bytes, and its test rows come last."""
    if not SETS[name].files:
        return _embedded(name)
    arrays = [fetch(file, folder) for file in SETS[name].files]
    if name == "mnist":
        return np.concatenate(arrays[::2]), np.concatenate(arrays[1::2]).ravel().astype(np.int64)
    (table,) = arrays
    X, y = table[:, :-1], table[:, -1]
    return X, np.array(MAGIC_CLASSES)[y.astype(int)] if name == "magic" else y


def named_digest(name: str, folder: Path) -> str:
    """Identify a set's content. Its files need not be read, since reading verifies their digests."""
    digests = [file.digest for file in SETS[name].files] or map(digest_of, read_named(name, folder))
    return " ".join(digests)


def _scaled_set(name: str, folder: Path, paper_scaling: bool) -> tuple[np.ndarray, np.ndarray]:
    X, y = read_named(name, folder)
    return (2 * _unit_range(X) - 1, _unit_range(y)) if paper_scaling else (X, y)


def _as_inputs(name: str, X: np.ndarray) -> np.ndarray:
    return np.divide(X, 255, dtype=np.float32) if name == "mnist" else X


def labelled_set(name: str, folder: Path, paper_scaling: bool) -> Labelled:
    """Return all the rows of a named set, for the splitter to divide."""
    spec = SETS[name]
    notes = [f"Task: {spec.task} of {spec.target!r}"]
    if paper_scaling:
        notes.append(
            "Scaled by the range of all rows: inputs to ±1, and the target, so the RMSE too, to [0, 1]"
        )
    X, y = _scaled_set(name, folder, paper_scaling)
    rows = chunks_of(X, y)
    rows = rows.map(lambda chunk: replace(chunk, X=_as_inputs(name, chunk.X)))
    return Labelled(rows, None, spec.task, [spec.target], spec.image_shape, notes, len(y))


@lru_cache(maxsize=1)
def load_named(name: str, folder: Path, validation: float | str, paper_scaling: bool, seed: int) -> Dataset:
    """Load a named set, split into the published numbers of rows."""
    spec = SETS[name]
    X, y = _scaled_set(name, folder, paper_scaling)
    order = _order(name, y, np.random.default_rng(seed))
    test_rows = spec.test_rows or round(TEST_SHARE * len(y))
    rest = len(y) - test_rows
    if validation == AUTO:
        val_rows = spec.val_rows or round(AUTO_VALIDATION * (rest if spec.test_rows else len(y)))
    else:
        val_rows = max(round(float(validation) * rest), int(validation != 0))
    train, val, test = np.split(order, [rest - val_rows, rest])

    def rows(indices: np.ndarray) -> LocalSource:
        inputs = _as_inputs(name, X[indices])
        inputs.flags.writeable = False  # the next job may be given the same arrays
        return chunks_of(inputs, y[indices], numbers=indices)

    data = labelled_set(name, folder, paper_scaling)
    sizes = len(train), len(val), len(test)
    return Dataset.of(data, rows(train), rows(val) if val_rows else None, rows(test), sizes)


def _unit_range(values: np.ndarray) -> np.ndarray:
    return (values - values.min(axis=0)) / np.ptp(values, axis=0)


def _order(name: str, y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Order the rows so that training rows come first, then validation rows, then test rows."""
    if name == "mnist":
        first_test_row = len(y) - (SETS[name].test_rows or 0)
        return np.concatenate([rng.permutation(first_test_row), np.arange(first_test_row, len(y))])
    order = rng.permutation(len(y))
    if name != "digits":
        return order
    # Spread each class evenly along the order, so that any stretch of it is stratified.
    place = np.empty(len(y))
    for label in np.unique(y):
        class_rows = order[y[order] == label]
        place[class_rows] = (np.arange(len(class_rows)) + rng.random()) / len(class_rows)
    return np.argsort(place)
