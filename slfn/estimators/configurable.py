"""The estimators' parameters: getting and setting them, and turning them into the settings of a fit."""

from dataclasses import dataclass, fields
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state

from slfn import registry
from slfn.core.checks import AUTO
from slfn.core.setting_fields import help_text, setting
from slfn.errors import SlfnError
from slfn.settings.settings import Settings, SharedSettings, Tune


@dataclass(eq=False, repr=False, kw_only=True)
class ConfigurableEstimator(BaseEstimator, SharedSettings):
    """An estimator whose parameters are its fields: these, and those of `SharedSettings`."""

    tune__trials: int = setting(Tune.trials, help_text(fields(Tune)[0]))
    split__time: str | int | None = setting(
        AUTO,
        "the column that orders the rows in time, so that later rows are held out; null for random splits",
    )
    random_state: Any = setting(Settings.seed, "fixes the held-out rows and the weights; null draws a seed")
    image_shape: tuple[int, int] | None = setting(None, "a height and a width, if each row is an image")
    verbose: int = setting(0, "1 prints the progress of a long fit, and 2 every trial and epoch")

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters. With `deep`, add the named plugins' options, such as `algo__step`."""
        params = super().get_params(deep=False)
        for kind in registry.GROUPS if deep else ():
            try:
                options = registry.options(registry.create(kind, params[kind]))
            except SlfnError:  # `auto` has no options, and it is for `fit` to report a wrong name
                continue
            params |= {f"{kind}__{option}": value for option, value in options.items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Set parameters, or the options of a named plugin, such as `algo__step`."""
        self.tune__trials = params.pop("tune__trials", self.tune__trials)
        self.split__time = params.pop("split__time", self.split__time)
        changes: dict[str, dict[str, Any]] = {}
        for name in list(params):
            kind, _, option = name.partition("__")
            if option and kind in registry.GROUPS:
                changes.setdefault(kind, {})[option] = params.pop(name)
        super().set_params(**params)
        for kind, options in changes.items():
            self._set_options(kind, options)
        return self

    def _set_options(self, kind: str, options: dict[str, Any]) -> None:
        plugin = getattr(self, kind)
        if plugin == AUTO:
            advice = f"Name the {kind} to set {kind}__{next(iter(options))}."
            if kind == "algo":
                advice += " To keep the default's kind of model, also set encoding='piecewise' and members."
            raise SlfnError(f"{kind}='auto' has no options. {advice}")
        current, unknown = self.get_params(), object()
        if any(current.get(f"{kind}__{option}", unknown) != value for option, value in options.items()):
            setattr(self, kind, registry.create(kind, plugin, options))

    @classmethod
    def _setting_names(cls) -> list[str]:
        """Return the parameters that are settings of the same name."""
        parameters = {parameter.name for parameter in fields(cls)}
        return [declared.name for declared in fields(Settings) if declared.name in parameters]

    def _settings(self) -> Settings:
        values = {name: getattr(self, name) for name in self._setting_names()}
        seed = self.random_state
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31)
        if self.dtype in (np.float32, np.float64):  # type: ignore[comparison-overlap]
            values["dtype"] = np.dtype(self.dtype).name
        return Settings(**values, seed=int(seed), tune=Tune(self.tune__trials))
