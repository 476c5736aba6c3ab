"""Refusing what cannot go with `bits`, `patch`, `image_side`, `algo.distort` or `max_bytes`."""

from collections.abc import Iterator

import numpy as np

from slfn import registry
from slfn.core.checks import AUTO
from slfn.core.traits import trait
from slfn.errors import SlfnError
from slfn.settings.settings import Settings, is_auto

_Conflict = tuple[str, tuple[object, ...], str]  # a setting, its harmless values, and why another harms
_ONE_NETWORK = "members", (AUTO, 1), "an ensemble's members would each round to another scale"
_PLAIN_INPUTS = "encoding", (AUTO, "plain"), "the units would read an embedding, and not the columns"
_ALL_INPUTS = "subspace", (AUTO, None), "the units would read principal components, and not the columns"
_NO_FORGETTING = "half_life", (None,), "online learning rescales each column by itself"
_NO_MONOTONE: _Conflict = "monotone", (None, {}), "the weights cannot keep to both"
_CONFLICTS: dict[str, tuple[_Conflict, ...]] = {
    "bits": (_ONE_NETWORK, _PLAIN_INPUTS, _ALL_INPUTS, _NO_MONOTONE),
    "patch": (_PLAIN_INPUTS, _ALL_INPUTS, _NO_FORGETTING, _NO_MONOTONE),
    "image_side": (_NO_FORGETTING, _NO_MONOTONE),
    "algo.distort": (_PLAIN_INPUTS, _ALL_INPUTS),
    "max_bytes": (
        ("members", (AUTO, 1), "the budget is for one network"),
        _NO_FORGETTING,
    ),
}
_FOR_IMAGES = ("patch", "image_side", "algo.distort")


def check_combinations(settings: Settings) -> None:
    """Refuse settings that contradict each other, whatever the data."""
    for name, spelt in _in_use(settings):
        for other, harmless, reason in _CONFLICTS[name]:
            if (value := getattr(settings, other)) not in harmless:
                raise SlfnError(f"{spelt} cannot work with {other}={value}: {reason}. Remove one of the two.")
    if settings.bits and not (is_auto(settings.algo) or trait(settings.algo, "rounds_weights")):
        raise SlfnError(
            f"algo={registry.name_of('algo', settings.algo)} cannot train rounded weights, so it cannot work "
            f"with bits={settings.bits}. Use algo=adam, or remove bits and export with --precision int8."
        )
    if settings.patch and trait(settings.activation, "radial"):
        raise SlfnError(
            f"activation={registry.name_of('activation', settings.activation)} is radial, so its units "
            f"cannot keep to patch={settings.patch}. Use another activation, or remove patch."
        )
    if settings.patch and settings.image_side and settings.patch > settings.image_side:
        raise SlfnError(
            f"patch={settings.patch} is larger than the image, which image_side={settings.image_side} "
            f"averages down to {settings.image_side} pixels a side. Lower patch, or raise image_side."
        )


def check_images(settings: Settings, shape: tuple[int, int] | None, columns: int, is_online: bool) -> None:
    """Refuse settings that the rows, which are images of this shape or else a table, cannot meet."""
    if shape is not None and (np.shape(shape) != (2,) or np.prod(shape) != columns or min(shape) < 1):
        raise SlfnError(f"image_shape={shape} must be a height and a width that make the {columns} columns.")
    for name, spelt in _in_use(settings):
        if name in _FOR_IMAGES and shape is None:
            raise SlfnError(
                f"{spelt} is for images, but these rows are a table. Remove it; or give the images as an "
                ".npz file whose X is rows × height × width; or, in Python, set image_shape."
            )
        if name in ("patch", "image_side") and shape and getattr(settings, name) > min(shape):
            raise SlfnError(
                f"{spelt} is larger than the images, which have {shape[0]} × {shape[1]} pixels. "
                f"Lower it to {min(shape)} or less."
            )
        if is_online:
            raise SlfnError(f"{spelt} cannot work with partial_fit. Remove it, or use fit.")


def _in_use(settings: Settings) -> Iterator[tuple[str, str]]:
    """Yield the name of each of these settings that is on, and its spelling with its value."""
    for name in _CONFLICTS:
        owner, _, option = name.rpartition(".")
        if value := getattr(getattr(settings, owner) if owner else settings, option, None):
            yield name, f"{name}={value}"
