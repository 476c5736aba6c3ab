"""Finding, before anything starts, the mistakes that would fail every job."""

from collections.abc import Callable
from itertools import product

from hydra.core.override_parser.types import Override
from omegaconf import DictConfig

from slfn import registry
from slfn.errors import SlfnError
from slfn.experiment.config import keys, request
from slfn.experiment.config.overrides import choices
from slfn.experiment.run.launch import Launch

Grid = dict[str, Override]  # by key: the command line over the preset's sweep


def check_options(grid: Grid, config: DictConfig) -> None:
    """Hydra cannot compose a job that sets an option of another plugin, so all must have it."""
    for kind in registry.GROUPS:
        options = [key for key in keys.under(kind, grid) if not grid[f"{kind}.{key}"].is_force_add()]
        names = choices(grid[kind]) if kind in grid else [config[kind]._name_]
        for name, option in product(names, options):
            try:
                request.check_options(kind, name.strip("'\""), [option])
            except SlfnError as error:
                if kind != "algo" or len(names) == 1:
                    raise
                raise SlfnError(
                    f"{error} To set it for one only, write per_algo.NAME.algo.{option}=VALUE."
                ) from error


def _covering_jobs(grid: Grid) -> list[list[str]]:
    """As few jobs as use every value of every key."""
    values = {override.get_key_element(): choices(override) for override in grid.values()}
    count = max(map(len, values.values()), default=1)
    return [[f"{key}={each[job % len(each)]}" for key, each in values.items()] for job in range(count)]


def _try(launch: Launch, config: DictConfig) -> None:
    control, asked = request.control(config), request.Request.of(launch.requested(config))
    from slfn.data.loading import load

    load(asked.data, asked.settings.seed)  # cached, so the first job reads nothing again
    if control.scheduler:
        from slfn.cluster import connect

        with connect(control.scheduler):
            pass


def check_jobs(launch: Launch, grid: Grid, compose: Callable[[list[str]], DictConfig]) -> None:
    """Raise a refusal that no value of any swept key avoids. Other refusals fail their own jobs, later."""
    refusals: list[SlfnError] = []
    for overrides in _covering_jobs(grid):
        try:
            return _try(launch, compose(overrides))
        except SlfnError as error:
            refusals.append(error)
        if str(refusals[-1]) != str(refusals[0]):
            return None
    raise refusals[0]
