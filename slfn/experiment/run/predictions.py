"""Writing predictions.parquet, the scored model's prediction for each test row, a chunk at a time."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from slfn.core.rows.blocks import Chunk
from slfn.files import atomic_write
from slfn.fit.evaluation import Answer, Predictor, Recorder

_GROUP_CELLS = 2**20  # a file's footer, which is held in memory, grows with each group of rows


def _column(values: np.ndarray, like: pa.DataType) -> pa.Array:
    """Convert values to an Arrow column, in which both None and NaN become null."""
    return pa.array(values.tolist(), from_pandas=True).cast(like)


def _table(predictor: Predictor, chunk: Chunk, answer: Answer) -> pa.Table:
    """Tabulate one chunk's predictions. With several targets, each column's name ends in /TARGET."""
    columns = {"row": pa.array(chunk.numbers, pa.int64())}
    for index, name in enumerate(predictor.names):
        suffix = f"/{name}" if len(predictor.names) > 1 else ""
        labels = [] if predictor.labels is None else predictor.labels[index].tolist()
        kind = pa.array(labels).type if labels else pa.float64()
        columns[f"target{suffix}"] = _column(chunk.y[:, index], kind)
        columns[f"prediction{suffix}"] = _column(answer.predictions[:, index], kind)
        for code, label in enumerate(labels):
            columns[f"probability_{label}{suffix}"] = pa.array(
                answer.probabilities[index][:, code], pa.float64()
            )
    for level, quantiles in (answer.quantiles or {}).items():
        columns[f"prediction_{level}"] = pa.array(quantiles, pa.float64())
    return pa.table(columns if chunk.weights is None else columns | {"weight": chunk.weights})


@contextmanager
def writing(path: Path, predictor: Predictor) -> Iterator[Recorder]:
    """Yield a function that records a chunk's predictions. The file ends up whole, or absent."""
    waiting: list[pa.Table] = []
    writer: pq.ParquetWriter | None = None

    def flush() -> None:
        nonlocal writer
        if waiting:
            writer = writer or stack.enter_context(pq.ParquetWriter(file, waiting[0].schema))
            writer.write_table(pa.concat_tables(waiting))
            waiting.clear()

    def record(chunk: Chunk, answer: Answer) -> None:
        waiting.append(_table(predictor, chunk, answer))
        if sum(table.num_rows * table.num_columns for table in waiting) > _GROUP_CELLS:
            flush()

    with atomic_write(path) as file, ExitStack() as stack:
        yield record
        flush()
