"""The record of many curves."""

from typing import Any

import numpy as np

from unbend.fitting.many.state import Many, Parallelism, Population, Request
from unbend.storage.columns import COLUMN
from unbend.storage.curves import COORDINATES, FEATURES, NUMBERED_ROWS, SETTINGS
from unbend.storage.layout import INLINE, TUPLE, Layout, optional
from unbend.storage.likelihoods import FAMILY
from unbend.storage.sizes import shaped
from unbend.tables.observation import CURVE


def _checked(**fields: Any) -> Many:
    fit = Many(**fields)
    size, count, by = len(fit.coordinates.names), fit.n_curves, fit.request.by
    shaped(fit.points, size, count if fit.population else len(by.labels if by else ()))
    for column in (fit.coordinates.units, fit.coordinates.logged):
        shaped(column, size)
    for column in (fit.variance, fit.dof, *(fit.population or ())[2:]):
        shaped(column, count)
    if fit.population:
        shaped(fit.population.typical, size, len(by.labels) if by else 1)
        shaped(fit.population.covariance, size, size)
    shaped(fit.precision, len(fit.rows))
    if not np.all(np.diff(np.r_[0, fit.rows.x[CURVE], count - 1]) >= 0):
        raise ValueError("its rows are not in the order of their curves")
    return fit


_REQUEST = Layout(
    Request,
    by=optional(COLUMN),
    groups=optional(COLUMN),
    shared=TUPLE,
    spread="noise.spread",
    robust="outliers.set_aside",
)
MANY = Layout(
    _checked,
    *("precision", "points"),
    features=(INLINE, FEATURES),
    settings=(INLINE, SETTINGS),
    request=(INLINE, _REQUEST),
    coordinates=COORDINATES,
    family=("likelihood", FAMILY),
    rows=NUMBERED_ROWS,
    variance="noise.variances",
    dof="noise.dofs",
    population=optional(Layout(Population, *Population._fields)),
    parallelism=optional(Layout(Parallelism, *Parallelism._fields)),
    outlying_curves="outliers.curves",
    n_dropped="rows_dropped",
    notes=("warnings", TUPLE),
)
