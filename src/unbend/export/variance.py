"""The variance of η, in few enough numbers to export.

Exactly, it is a quadratic form in all the features, which may be thousands. Each term is turned to
the axes of its covariance over the rows, here called *atoms*: functions of one column or, in a
pair, products of two. The form is kept on the largest atoms, and the rest add their median.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from itertools import product
from operator import mul

import numpy as np

from unbend.arrays import Encoded, Floats
from unbend.bases.building import Lookup, clip, labelled, total
from unbend.bases.expression import Node, node
from unbend.driver.penalised.mixed import MixedPredictor
from unbend.driver.penalised.posterior import LinearPredictor
from unbend.moments import strips
from unbend.tables.symbols import Symbols
from unbend.terms.term import Effect, MainEffect

_MOST_CELLS = 200_000  # in the table of a column's levels


@dataclass(frozen=True, eq=False)
class _Axis:
    term: MainEffect
    slots: Floats
    values: Floats  # on the rows


@dataclass(frozen=True)
class _Atom:
    """The term is the sum of its atoms, each times `weights` @ its coefficients."""

    axes: tuple[_Axis, ...]
    features: slice
    weights: Floats
    size: float  # the variance that it gives a typical row


@dataclass(frozen=True)
class Tied:
    """A column with too many levels for the dense form: the eliminated one, or the groups.

    Each level has an effect for each of the columns Z, which for a factor is just 1.
    """

    name: str | None  # None if there is only the one series of a drift
    codes: Floats  # on the rows
    z: Floats
    within: Floats  # levels by Z by Z: their covariance
    cross: Callable[[Floats], Floats]  # levels by Z by some directions of the coefficients


@dataclass(frozen=True)
class Reduced:
    """The form on some atoms. `values` are those that it gives on the rows."""

    atoms: list[_Atom]
    matrix: Floats  # on the constant, the atoms, and then the `loadings`
    tied: Tied | None
    loadings: Floats  # levels by Z by a few atoms of the tied column
    values: Floats

    def expressed(self, x: Symbols, z: list[Node], title: str) -> Node:
        """`z` is Z in a row."""
        axes = dict.fromkeys(axis for atom in self.atoms for axis in atom.axes)
        by_axis = {a: a.term.expressed(x, f"{title} {k + 1}", a.slots) for k, a in enumerate(axes)}
        args = [node(1), *(reduce(mul, (by_axis[a] for a in atom.axes)) for atom in self.atoms)]
        within = []
        if tied := self.tied:
            by_level, size = partial(x.by_level, tied.name), range(len(z))
            for r, loading in enumerate(np.moveaxis(self.loadings, -1, 0), len(axes) + 1):
                args.append(total(z[k] * by_level(f"{title} {r}", loading[:, k]) for k in size))
            within = [
                z[j] * z[k] * by_level(title, tied.within[:, j, k]) for j, k in product(size, size)
            ]
        form = node(self.matrix[0, 0])
        if args[1:]:
            args = [labelled(node(arg) * 1, title) for arg in args]
            form = Node("quadratic", tuple(args), Lookup(title, self.matrix))
        return clip(total([form, *within]), 0)


class Variance:
    """The variance of η on some training rows x, and its atoms with the largest first."""

    def __init__(self, eta: LinearPredictor, x: Encoded, tied: Tied | None = None) -> None:
        self.eta, self.x, self._exact = eta, x, eta.forecast(x).variance
        self._tied, atoms = tied or _tied(eta, x), []
        for effect, features in zip(eta.fixed_effects, eta.design.features, strict=True):
            if features != eta.covariance.span:
                atoms += _atoms(effect, features, eta.covariance.block(features), x)
        atoms.sort(key=lambda atom: -atom.size)
        self._atoms = [atom for atom in atoms if atom.size > 1e-9 * atoms[0].size]

    def reduced(self, size: int) -> Reduced:
        eta, tied, atoms = self.eta, self._tied, self._atoms[:size]
        directions = np.zeros((len(eta.coefficients), 1 + len(atoms)))
        directions[-1, 0] = 1
        for k, atom in enumerate(atoms, 1):
            directions[atom.features, k] = atom.weights
        matrix, within = directions.T @ (eta.covariance @ directions), 0.0
        by_axis = [np.prod([axis.values for axis in atom.axes], axis=0) for atom in atoms]
        values, loadings = np.array([np.ones(len(self._exact)), *by_axis]).T, np.zeros((0, 0, 0))
        if tied:
            cross, met = tied.cross(directions), tied.z * (tied.codes >= 0)[:, None]
            left, sizes, right = np.linalg.svd(cross.reshape(-1, len(matrix)), full_matrices=False)
            rank = min(1 + size // 2, max(_MOST_CELLS // len(left), 1), len(sizes))
            loadings, right = (left * sizes)[:, :rank].reshape(*cross.shape[:2], rank), right[:rank]
            matrix = np.block([[matrix, right.T], [right, np.zeros((rank, rank))]])
            at = tied.codes.astype(np.int64)
            values = np.hstack([values, np.einsum("ik,ikr->ir", met, loadings[at])])
            within = np.einsum("ij,ijk,ik->i", met, tied.within[at], met)
        form = np.einsum("ij,ij->i", values @ matrix, values) + within + eta.unseen_variance(self.x)
        matrix[0, 0] += (rest := np.median(self._exact - form))
        return Reduced(atoms, matrix, tied, loadings, (form + rest).clip(0))


def _tied(eta: LinearPredictor, x: Encoded) -> Tied | None:
    if isinstance(eta, MixedPredictor) and (groups := eta.group_effect):
        met = groups.has_rows
        within = groups.covariances(np.arange(len(met))) * met[:, None, None]
        codes, z = groups.met(x).astype(float), groups.term.within(x)
        return Tied(groups.term.name, codes, z, within, eta.group_cross_covariances)
    if (span := eta.covariance.span) not in eta.design.features:
        return None
    name = eta.design.fixed[eta.design.features.index(span)].columns[0]
    z, within = np.ones((len(x[name]), 1)), eta.covariance.diagonal[:, None, None]
    return Tied(name, x[name], z, within, lambda k: (eta.covariance @ k)[span, None])


def _atoms(effect: Effect, features: slice, covariance: Floats, x: Encoded) -> list[_Atom]:
    factors, axes = effect.term.factors, list[list[_Axis]]()
    shape = [len(factor.unit) for factor in factors]
    weights = effect.to_slots(np.eye(len(covariance))).reshape(*shape, -1)
    bases, roots = [], []
    for k, factor in enumerate(factors):  # to functions that are orthonormal over the rows
        bases.append(basis := np.zeros((len(x[factor.columns[0]]), shape[k])))
        strips.add_forms(factor.strips(x), np.eye(shape[k]), 0, basis)
        roots.append(np.linalg.cholesky((basis.T @ basis + np.eye(shape[k])) / len(basis)))
        weights = np.moveaxis(np.tensordot(roots[k].T, weights, (1, k)), 0, k)
    for k, factor in enumerate(factors):  # and those to the axes of the covariance
        flat = np.moveaxis(weights, k, 0).reshape(shape[k], -1)
        weighted = np.moveaxis(weights @ covariance, k, 0).reshape(shape[k], -1)
        turn = np.linalg.eigh(flat @ weighted.T)[1]
        weights = np.moveaxis(np.tensordot(turn.T, weights, (1, k)), 0, k)
        slots = np.linalg.solve(roots[k].T, turn)
        axes.append([_Axis(factor, mix, bases[k] @ mix) for mix in slots.T])
    weights = weights.reshape(-1, len(covariance))
    sizes = np.einsum("ij,ij->i", weights @ covariance, weights)
    atoms = zip(product(*axes), weights, sizes, strict=True)
    return [_Atom(pair, features, weight, size) for pair, weight, size in atoms]
