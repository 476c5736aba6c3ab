"""Conformance checks of the plugins that are a function and its derivative: activations and losses."""

import numpy as np

from slfn.core.expression import declared_expression
from slfn.core.loss import CODINGS, LINKS, coding_of, link_of, task_of
from slfn.core.network import is_radial
from slfn.core.protocols import Activation, Loss
from slfn.core.traits import trait
from slfn.testing.cases import STEP, TASKS, check_gradient, checking, prepared_for, problem_of, require


def _applied(activation: Activation, method: str, Z: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):
        result = getattr(activation, method)(Z.copy())
    require(np.shape(result) == Z.shape, f"{method}() must return an array with the shape of Z.")
    if len(broken := Z[~np.isfinite(result)]):
        raise AssertionError(
            f"{method}({broken[0]:g}) is not finite in {Z.dtype}. Use a form that cannot overflow."
        )
    return result


def check_activation(plugin: object) -> None:
    """Check that an activation is elementwise and finite, and its slope agrees with finite differences."""
    with checking("activation", plugin) as activation:
        in_domain = np.abs if is_radial(activation) else np.positive  # a distance is never negative
        Z = in_domain(np.random.default_rng(3).uniform(-4, 4, (50, 7)))
        for method in ("value", "slope"):
            for dtype in (np.float32, np.float64):
                _applied(activation, method, in_domain(np.array([[-1000, -30, 0, 30, 1000]], dtype)))
            whole = _applied(activation, method, Z)
            corner = _applied(activation, method, Z[:2, :3])
            alike = np.allclose(whole[:2, :3], corner)
            require(alike, f"{method}() must be elementwise: an entry depends on the other rows or units.")
        ahead, behind = (_applied(activation, "value", Z + sign * STEP) for sign in (1, -1))
        measured = (ahead - behind) / (2 * STEP)
        claimed = _applied(activation, "slope", Z)
        worst = np.abs(measured - claimed).argmax()
        require(
            np.allclose(claimed, measured, rtol=1e-4, atol=1e-6),
            f"slope({Z.flat[worst]:.4g}) is {claimed.flat[worst]:.6g}, "
            f"but finite differences of value() give {measured.flat[worst]:.6g}. "
            "slope() takes Z, not value(Z).",
        )
        if trait(activation, "increasing"):
            values = _applied(activation, "value", np.linspace(-30, 30, 6001)[None])
            require(np.diff(values).min() >= -1e-12, "it declares increasing = True, but value() falls.")
        if "expression" in vars(type(activation)):
            declared_expression(activation)
        check_gradient(problem_of(prepared_for("regression", activation=activation)))


def _cases(loss: Loss) -> tuple[np.ndarray, np.ndarray]:
    """Return random outputs, and targets of the kind that the loss is for."""
    rng = np.random.default_rng(3)
    Y = rng.uniform(-3, 3, (200, 3))
    if task_of(loss) == "classification":
        return Y, 2 * np.eye(3)[rng.integers(3, size=len(Y))] - 1
    if trait(loss, "positive_targets"):
        return Y, rng.gamma(2, size=Y.shape)
    if link_of(loss) == "exp":
        return Y, rng.poisson(2, Y.shape).astype(float)
    return Y, rng.normal(size=Y.shape)


def _check_derivative(claimed: np.ndarray, measured: np.ndarray, name: str, source: str) -> None:
    worst = np.abs(measured - claimed).argmax()
    require(
        np.allclose(claimed, measured, rtol=1e-4, atol=1e-5),
        f"{name}() gives {claimed.flat[worst]:.6g} where finite differences of {source}() give "
        f"{measured.flat[worst]:.6g}. It is the derivative by Y, the outputs before the link.",
    )


def _check_method(loss: Loss, name: str, Y: np.ndarray, T: np.ndarray) -> None:
    method = getattr(loss, name)
    given = (Y.copy(), T.copy())
    result = method(*given)
    shape = Y.shape[:1] if name == "value" else Y.shape
    require(np.shape(result) == shape, f"{name}() gave {np.shape(result)}, not {shape}.")
    require(np.array_equal(given, (Y, T)), f"{name}() changed Y or T. Treat them as read-only.")
    require(np.allclose(method(Y[:2], T[:2]), result[:2]), f"{name}() of a row depends on other rows.")
    with np.errstate(all="ignore"):
        far = method(Y * (10 if link_of(loss) == "exp" else 1000), T)
    require(np.isfinite(far).all(), f"{name}() is not finite far from T. Use a form that cannot overflow.")


def check_loss(plugin: object) -> None:
    """Check that a loss is finite and treats each row alone, and its slopes match finite differences."""
    with checking("loss", plugin) as loss:
        require(link_of(loss) in LINKS, f"its link must be one of {', '.join(LINKS)}.")
        require(coding_of(loss) in CODINGS, f"its coding must be one of {', '.join(CODINGS)}.")
        require(task_of(loss) in (None, *TASKS), f"its task must be {' or '.join(TASKS)}, or be left out.")
        Y, T = _cases(loss)
        _check_method(loss, "value", Y, T)
        _check_method(loss, "slope", Y, T)
        steps = STEP * np.eye(Y.shape[1])
        slopes = np.column_stack([loss.value(Y + e, T) - loss.value(Y - e, T) for e in steps]) / (2 * STEP)
        _check_derivative(loss.slope(Y, T), slopes, "slope", "value")
        if hasattr(loss, "curvature"):
            _check_method(loss, "curvature", Y, T)
            changes = [(loss.slope(Y + e, T) - loss.slope(Y - e, T)) @ e for e in steps]
            curvatures = np.column_stack(changes) / (2 * STEP**2)
            _check_derivative(loss.curvature(Y, T), curvatures, "curvature", "slope")
        check_gradient(problem_of(prepared_for(task_of(loss) or "regression", loss=loss)))
