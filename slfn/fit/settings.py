"""The keys that the command line and the estimators share, with their defaults."""

from dataclasses import dataclass
from typing import Any

from slfn.core.checks import AUTO, check_choice, check_count, check_number

MAX_HIDDEN = 1_000_000


@dataclass
class Settings:
    """What to train. The four parts are plugin names or objects; `slfn.fit.rules` resolves what is `auto`."""

    algo: Any = AUTO
    activation: Any = AUTO
    solver: Any = "cholesky"
    init: Any = "scaled"
    hidden: int = 128
    ridge: float | str = AUTO
    epochs: int | str = AUTO
    patience: int | str | None = AUTO
    subspace: int | str | None = AUTO
    scaling: str = AUTO
    output_bias: bool = True
    dtype: str = AUTO
    threads: int | str = AUTO
    seed: int = 0

    def __post_init__(self) -> None:
        check_count("hidden", self.hidden, high=MAX_HIDDEN)
        check_number("ridge", self.ridge, also=(AUTO,))
        check_count("epochs", self.epochs, also=(AUTO,))
        check_count("patience", self.patience, also=(AUTO, None))
        check_count("subspace", self.subspace, also=(AUTO, None))
        check_choice("scaling", self.scaling, (AUTO, "standard", "none"))
        check_choice("output_bias", self.output_bias, (True, False))
        check_choice("dtype", self.dtype, (AUTO, "float32", "float64"))
        check_count("threads", self.threads, high=1024, also=(AUTO,))
        check_count("seed", self.seed, low=0)
