"""What one job is asked to do, as objects."""

from collections.abc import Mapping
from dataclasses import dataclass

from slfn import registry
from slfn.core import metrics
from slfn.core.baseline import is_baseline
from slfn.core.checks import AUTO
from slfn.data.config import CLASSIFICATION, DataConfig
from slfn.data.dataset import Dataset
from slfn.data.splits import SplitConfig
from slfn.experiment.config import keys, parts
from slfn.fit.settings import MEAN_LOSS, Settings


@dataclass
class Request:
    settings: Settings
    data: DataConfig
    split: SplitConfig
    saving: keys.Saving

    @classmethod
    def of(cls, flat: keys.Flat, objects: Mapping[str, object] | None = None) -> "Request":
        """Create the plugins, and refuse whatever is wrong without a look at the data."""
        for key in flat:
            keys.check_key(key)
        given = {**flat, **(objects or {})}
        made = {
            kind: parts.create(kind, given[kind], keys.under(kind, flat))
            for kind in registry.GROUPS
            if kind in given
        }
        request = cls(
            keys.build(Settings, flat | made),
            keys.build(DataConfig, flat),
            keys.build(SplitConfig, flat),
            keys.build(keys.Saving, flat),
        )
        if not is_baseline(request.settings.algo):
            from slfn.fit import fitting

            fitting.check(request.settings)
        return request

    @property
    def parts(self) -> dict[str, object]:
        """The plugin objects, by kind."""
        found = {kind: getattr(self.settings, kind) for kind in registry.GROUPS}
        return {kind: part for kind, part in found.items() if not isinstance(part, str)}

    def load(self) -> Dataset:
        """The rows, split. Refuses the keys that do not fit their task."""
        from slfn.data.loading import load

        dataset = load(self.data, self.split, self.settings.seed)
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
        """Whether the saved model is fitted again, on all the rows. A baseline is never saved."""
        asked = False if is_baseline(self.settings.algo) else self.saving.refit
        return single_job and self.data.name == "file" if asked == AUTO else bool(asked)
