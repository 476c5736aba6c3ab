"""One job's settings, as checked objects."""

from collections.abc import Mapping
from dataclasses import dataclass

from slfn import registry
from slfn.core import metrics
from slfn.core.baseline import is_baseline
from slfn.core.checks import AUTO
from slfn.data.config import CLASSIFICATION, DataConfig
from slfn.data.dataset import Dataset
from slfn.data.splits import SplitConfig
from slfn.experiment.config import keys, plugins
from slfn.settings.settings import MEAN_LOSS, Settings


@dataclass
class Request:
    """What one job is asked to do: the model's settings, the data, the split and which model to save."""

    settings: Settings
    data: DataConfig
    split: SplitConfig
    saving: keys.Saving

    @classmethod
    def of(cls, flat: keys.Flat, objects: Mapping[str, object] | None = None) -> "Request":
        """Create the plugins, and refuse every mistake that shows without reading the data."""
        for key in flat:
            keys.check_key(key)
        given = {**flat, **(objects or {})}
        instances = {
            kind: plugins.create(kind, given[kind], keys.under(kind, flat))
            for kind in registry.GROUPS
            if kind in given
        }
        request = cls(
            keys.build(Settings, flat | instances),
            keys.build(DataConfig, flat),
            keys.build(SplitConfig, flat),
            keys.build(keys.Saving, flat),
        )
        if not is_baseline(request.settings.algo):
            from slfn.fit import fitting

            fitting.check(request.settings)
        return request

    @property
    def plugin_objects(self) -> dict[str, object]:
        """The plugin objects, by kind."""
        by_kind = {kind: getattr(self.settings, kind) for kind in registry.GROUPS}
        return {kind: plugin for kind, plugin in by_kind.items() if not isinstance(plugin, str)}

    def load(self) -> Dataset:
        """Load and split the data, and refuse the settings that do not suit its task."""
        from slfn.data.loading import load

        sequential = self.settings.half_life is not None
        dataset = load(self.data, self.split, self.settings.seed, sequential=sequential)
        if self.settings.metric != MEAN_LOSS:
            metrics.resolve(self.settings.metric, dataset.task == CLASSIFICATION)
        self.settings.check_task(dataset.task == CLASSIFICATION)
        return dataset

    def column_names(self) -> set[str]:
        """Return the names of the input columns, if the data is a table, and of the targets."""
        dataset = self.load()
        inputs = dataset.all.first(lambda chunk: list(getattr(chunk.X, "columns", ())))
        return {*map(str, inputs or ()), *(dataset.target_names or ())}

    def refits(self, single_job: bool) -> bool:
        """Return whether the saved model is refitted on all the rows. A baseline is never saved."""
        asked = False if is_baseline(self.settings.algo) else self.saving.refit
        return single_job and self.data.name == "file" if asked == AUTO else bool(asked)
