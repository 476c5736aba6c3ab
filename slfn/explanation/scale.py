"""The scale on which contributions add up: the user's units, their logarithm, or log-odds."""

from dataclasses import dataclass

import numpy as np

from slfn.model.classification import ClassDecoder
from slfn.model.model import Model


def log_outputs(model: Model) -> np.ndarray:
    """Tell which targets are explained by their logarithm, because the model's effects multiply."""
    if isinstance(model.decoder, ClassDecoder):
        return np.zeros(len(model.decoder.names), bool)
    return model.decoder.log | (model.network.link == "exp")


@dataclass(frozen=True, eq=False)
class OutputScale:
    """Takes a model's outputs to that scale, by a linear `projection` and then `finish`."""

    model: Model
    projection: np.ndarray  # the model's outputs × the explained ones
    names: list[str]

    @classmethod
    def of(cls, model: Model) -> "OutputScale":
        decoder = model.decoder
        identity = np.eye(model.network.U.shape[1])
        if not isinstance(decoder, ClassDecoder):
            return cls(model, identity, list(decoder.output_names))
        projections, names = [], []
        for target, labels, classes in zip(
            decoder.names, decoder.labels, decoder.split(identity), strict=True
        ):
            is_binary = len(labels) == 2
            projections.append(np.diff(classes) if is_binary else classes)
            prefix = f"{target}_" if len(decoder.names) > 1 else ""
            names += [f"{prefix}{label}" for label in (labels[1:] if is_binary else labels)]
        return cls(model, decoder.inverse_temperature * np.hstack(projections), names)

    def finish(self, Y: np.ndarray) -> np.ndarray:
        """Apply a regressor's link and decoder to projected outputs of any shape, in float64."""
        decoder, network = self.model.decoder, self.model.network
        if isinstance(decoder, ClassDecoder):
            return Y
        values = decoder.decode(network.linked(Y.reshape(-1, Y.shape[-1])))
        is_log = log_outputs(self.model)
        if is_log.any():
            values = np.where(is_log, np.log(np.maximum(values, np.finfo(float).tiny)), values)
        return values.reshape(Y.shape)
