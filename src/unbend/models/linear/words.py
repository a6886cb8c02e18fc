"""A linear model's facts, and the doubts that go with them."""

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import chdtrc

from unbend.bases.affine import Affine
from unbend.errors import InputError, listed
from unbend.solve.posterior import explaining, first_undetermined, keeping

if TYPE_CHECKING:
    from unbend.models.linear.model import LinearModel

NO_RESIDUAL = (
    "The fit passes through every row, so no residual is left to tell the noise, and there are no "
    "errors or intervals. Give `beta` or `sigma`, or fit fewer coefficients."
)

_ATTRIBUTES = (
    *("coef", "coef_sd", "coef_cov", "coef_names", "alpha", "beta"),
    *("noise_sd", "dof", "chi2", "log_evidence"),
)


def not_ready(model: "LinearModel") -> str | None:
    """Why a model that is still waiting for rows has no answer yet."""
    try:
        _ = model._solution
    except InputError as error:
        return str(error)
    return None


def facts(model: "LinearModel") -> dict[str, Any]:
    if not_ready(model):
        return {"target": model.target}
    found = {name: getattr(model, name) for name in _ATTRIBUTES}
    return {"target": model.target, **found, "formula": model.formula()}


def chi2_dof(model: "LinearModel") -> float:
    return model._record.factor.count - model._solution.edf


def doubts(model: "LinearModel") -> list[str]:
    """Warnings about the model as it now stands."""
    if not_ready(model):
        return []
    solution, settings, record = model._solution, model._settings, model._record
    found = [NO_RESIDUAL] * bool(np.isnan(solution.variance))
    if settings.stated == "sigma" and not settings.relative:
        dof = chi2_dof(model)
        if dof >= 1 and chdtrc(dof, solution.residual) < 1e-3:
            found.append(
                f"The rows scatter {np.sqrt(solution.residual / dof):.2g} times as much as `sigma` "
                "says, so the intervals are too narrow. Fit a freer shape, or set `relative_sigma`."
            )
    if settings.relative and settings.alpha != 0 and solution.basis.size >= record.factor.count:
        found.append(
            "There are as many coefficients as rows, so the noise is hard to tell from the "
            "signal. Give `beta` or `sigma` if you know it."
        )
    if settings.choose_degree and len(solution.by_degree) == 1 and record.low < record.high:
        found.append(
            "There are too few rows to weigh a slope against the noise, so the curve is flat. For "
            "the line through them, give degree=1 and alpha=0."
        )
    if settings.choose_degree and solution.basis.size == record.basis.size:
        found.append(
            f"The evidence chose degree {solution.by_degree.argmax()}, the highest that is tried, "
            "so a polynomial may not suit these data. Try basis='spline'."
        )
    if isinstance(solution.basis, Affine) and record.n_rows > 1:
        found += _redundant(model)
    elif record.n_rows > 1 and settings.forgetting == 1:
        found += _swings(model) + _misses(model)
    return found


def _swings(model: "LinearModel") -> list[str]:
    record, (low, high) = model._record, model._record.seen[:2, -2]
    if model._solution.basis.size < 4 or low == high:
        return []
    mean = model._solution.at([np.linspace(record.low[0], record.high[0], 200)])[0]
    far = mean[np.abs(mean - (low + high) / 2).argmax()]
    fitted = model._solution.at([record.sample[:, 0]])[0]
    if max(fitted.min() - far, far - fitted.max(), 0) < (high - low) / 2 or low <= far <= high:
        return []
    return [
        f"Between the rows the curve swings to {far:.3g}, though {model.target!r} runs only from "
        f"{low:.3g} to {high:.3g}. Lower the degree, try basis='spline', or take the log of x."
    ]


def _misses(model: "LinearModel") -> list[str]:
    """Von Neumann's test: independent residuals differ from their neighbours by twice as much."""
    x, y, sigma = model._record.sample[np.argsort(model._record.sample[:, 0], kind="stable")].T
    left = (y - model._solution.at([x])[0]) / sigma
    if not np.mean(left**2) > max(model._solution.variance / 2, 1e-6 * np.var(y / sigma)):
        return []  # too small to matter
    alike = 1 - np.sum(np.diff(left) ** 2) / (2 * np.sum(left**2))
    if alike < max(0.4, 4.5 / np.sqrt(len(x))):
        return []
    return [
        f"Neighbouring rows miss the curve alike (their residuals correlate by {alike:.2f}), so "
        "the bands are not to be trusted. The shape is too stiff, or the noise drifts."
    ]


def _redundant(model: "LinearModel") -> list[str]:
    record, names, found = model._record, model._inputs.names, []
    first, constant = int(record.basis.intercept), record.low == record.high
    if first and not model._settings.alpha:
        found += [
            f"Column {names[k]!r} is constant, so it is left out: its coefficient is held at 0."
            for k in np.flatnonzero(constant)
        ]
    # A column's indicators always add up to the intercept, so the last one says nothing new.
    last = [code == len(v.labels) - 1 > 1 for v, code in model._inputs.features]
    kept = np.flatnonzero(~constant & ~np.array(last))
    if record.n_rows > len(kept) + first:
        kept = np.r_[:first, first + kept]
        upper, names = keeping(record.factor.upper, kept), model._names()
        if lost := first_undetermined(upper):
            involved = [k for k in [*explaining(upper, lost), lost] if k >= first]
            found.append(
                f"Columns {listed(names[kept[k]] for k in involved)} are duplicates (perfectly "
                "collinear), so only the prior shares their effect out. Exclude one."
            )
    return found
