"""A decoder turns the user's targets into what the network learns, and its outputs into predictions.

There is one for each task. Both have `names`, `labels`, `outputs`, `class_bounds`, `encode`, `decode`,
`point_predictions`, `probabilities`, `tally`, `export`, `write` and `read`.
"""

from slfn.model.classification import ClassDecoder
from slfn.model.regression import RegressionDecoder
from slfn.store import Store, require

Decoder = ClassDecoder | RegressionDecoder


def write_decoder(decoder: Decoder, store: Store) -> None:
    store.header |= {"task": decoder.task, "targets": list(decoder.names)}
    decoder.write(store)


def read_decoder(store: Store) -> Decoder:
    task, names = store.header["task"], list(store.header["targets"])
    require(task in (ClassDecoder.task, RegressionDecoder.task), "its task is unknown")
    require(names and all(isinstance(name, str) for name in names), "its target names are not text")
    return (ClassDecoder if task == ClassDecoder.task else RegressionDecoder).read(store, names)
