"""Creating the plugins, and refusing those that do not fit each other or the data."""

from typing import TypeVar

from slfn import registry
from slfn.core.baseline import is_baseline
from slfn.core.checks import AUTO
from slfn.core.facts import Facts
from slfn.core.loss import is_squared, task_of
from slfn.core.traits import trait
from slfn.errors import SlfnError
from slfn.settings.settings import SMALLEST, TESTED, Settings, is_auto

AnySettings = TypeVar("AnySettings", bound=Settings)


def _named(settings: Settings, kind: str) -> str:
    return f"{kind}={registry.name_of(kind, getattr(settings, kind))}"


def with_plugins(settings: AnySettings) -> AnySettings:
    """Create the plugins that are given by name, and refuse settings that conflict. `auto` stays."""
    given = {kind: getattr(settings, kind) for kind in registry.GROUPS}
    plugins = {
        kind: registry.create(kind, plugin)
        for kind, plugin in given.items()
        if not (kind in registry.AUTOMATIC and is_auto(plugin))
    }
    settings = settings.changed(plugins)
    for kind in ("algo", "init") if trait(settings.activation, "radial") else ():
        if trait(getattr(settings, kind), "additive_only"):
            raise SlfnError(
                f"{_named(settings, kind)} is for additive units, but {_named(settings, 'activation')} is "
                f"radial. Use another {kind}, or another activation."
            )
    if is_baseline(settings.algo):
        raise SlfnError(
            f"{_named(settings, 'algo')} is a baseline, not a network. "
            "Compare with it in slfn.sweep or on the command line."
        )
    if not is_auto(settings.loss) and not is_squared(settings.loss):
        _refuse_least_squares(settings, _named(settings, "loss"), "Use loss=squared")
    if settings.monotone:
        _check_monotone(settings)
    if settings.direct in (True, TESTED) and (settings.hidden == SMALLEST or settings.max_bytes):
        raise SlfnError("direct links cannot be pruned. Remove direct, or give hidden a number.")
    if settings.half_life is not None:
        _check_half_life(settings)
    if settings.hidden == SMALLEST and settings.members not in (AUTO, 1):
        raise SlfnError(
            f"hidden={SMALLEST} prunes one network, but members={settings.members} asks for several. "
            "Remove one of the two."
        )
    return settings


def _check_monotone(settings: Settings) -> None:
    for kind, needed in ("algo", "keeps_monotone"), ("activation", "increasing"):
        if not (is_auto(getattr(settings, kind)) or trait(getattr(settings, kind), needed)):
            raise SlfnError(
                f"{_named(settings, kind)} cannot keep monotone constraints. Leave {kind} at auto."
            )
    if settings.hidden == SMALLEST or settings.max_bytes:
        raise SlfnError("Pruning cannot keep monotone constraints. Remove monotone, or give hidden a number.")
    if settings.subspace not in (AUTO, None):
        raise SlfnError(
            "subspace mixes the columns, so it cannot keep monotone constraints. Remove one of them."
        )


def _check_half_life(settings: Settings) -> None:
    """Refuse `half_life` unless the output layer comes from the sums of one least-squares solve."""
    obstacles = {
        "algo": not trait(settings.algo, "single_pass"),
        "loss": not (is_auto(settings.loss) or is_squared(settings.loss)),
        "solver": trait(settings.solver, "own_penalty"),
        "members": settings.members not in (AUTO, 1),
        "hidden": settings.hidden == SMALLEST,
        "direct": settings.direct in (True, TESTED),
        "offset": settings.offset is not None,
        "exposure": settings.exposure is not None,
        "output_bias": not settings.output_bias,
    }
    for name in filter(obstacles.get, obstacles):
        raise SlfnError(
            f"half_life needs the sums of one least-squares solve, and {name}={settings.flat()[name]} keeps "
            "none. Use algo=elm with its other defaults, or remove half_life."
        )


def _refuse_least_squares(settings: Settings, cause: str, remedy: str) -> None:
    """Refuse an algorithm or a solver that works only by least squares, which `cause` rules out."""
    for kind, name in ("algo", "least_squares_only"), ("solver", "own_penalty"):
        if trait(getattr(settings, kind), name):
            raise SlfnError(
                f"{_named(settings, kind)} rests on least squares, so it cannot work with {cause}. "
                f"{remedy}, or another {kind}."
            )


def check_against_data(settings: Settings, facts: Facts, has_missing_targets: bool) -> None:
    """Refuse settings that do not suit the task, the targets, or the place where the rows are."""
    if (task := task_of(settings.loss)) not in (None, facts.task):
        raise SlfnError(
            f"{_named(settings, 'loss')} is for {task}, but the task is {facts.task}. "
            "Leave loss at auto, or change the task."
        )
    if has_missing_targets:
        _refuse_least_squares(settings, "missing values in some of the targets", "Fit one target at a time")
    if has_missing_targets and settings.half_life is not None:
        raise SlfnError("half_life needs every target of a row. Drop the rows with a missing target.")
    if facts.place == "cluster" and trait(settings.algo, "mini_batches"):
        raise SlfnError(
            f"{_named(settings, 'algo')} cannot run on a Dask cluster, because each mini-batch needs the "
            "step before. Choose a full-batch algorithm, such as lbfgs or wa_usa, or stream from a file."
        )
