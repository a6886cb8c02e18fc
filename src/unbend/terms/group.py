"""The random effect of a group, such as a well or a patient: a level, and slopes, of its own."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.linalg import block_diag

from unbend.arrays import Bools, Encoded, Floats, Ints, Record
from unbend.tables.variable import Variable
from unbend.terms.term import Common, Effect, MainEffect, RandomTerm


@dataclass(frozen=True, eq=False)
class GroupTerm(RandomTerm):
    """Group g adds Z b, with b ~ N(0, D). Z is 1, then each column with a slope, standardised."""

    kind = "group"

    covariance: Floats  # D, in units of the noise
    slopes: tuple[str, ...] = ()
    scaling: tuple[tuple[float, float], ...] = ()  # the mean and sd of each of those columns
    averaged: bool = False  # whether the likelihood is averaged over b, or taken at its mode

    @classmethod
    def of(cls, groups: Variable) -> Self:
        return cls((groups,), np.zeros((0, 0)), (), np.eye(1))

    def with_slope(self, name: str, mean: float, sd: float) -> Self:
        """Return the term with one more slope, whose variance starts at that of the noise."""
        covariance = block_diag(self.covariance, np.eye(1))
        slopes, scaling = (*self.slopes, name), (*self.scaling, (mean, sd))
        return replace(self, covariance=covariance, slopes=slopes, scaling=scaling)

    @property
    def is_guessed(self) -> bool:
        """Whether D is still as `of` made it."""
        return np.array_equal(self.covariance, np.eye(1))

    @property
    def n_groups(self) -> int:
        return len(self.variables[0].labels)

    def codes(self, x: Encoded) -> Ints:
        """Each row's group, or -1."""
        return x[self.name].astype(np.int64)

    def within(self, x: Encoded) -> Floats:
        """Return Z. A value that is missing or not given counts as the mean."""
        z = np.ones((len(x[self.name]), len(self.covariance)))
        for k, (name, (mean, sd)) in enumerate(zip(self.slopes, self.scaling, strict=True), 1):
            z[:, k] = np.nan_to_num((x.get(name, mean) - mean) / sd)
        return z

    def standard_deviations(self, noise: float) -> dict[str, float]:
        """Return the sd of the groups' levels where the slopes' columns are 0, and each slope's."""
        means, sds = np.reshape(self.scaling, (-1, 2)).T
        raw = np.diag(np.r_[1, 1 / sds])
        raw[0, 1:] = -means / sds
        sizes = np.linalg.norm(raw @ np.linalg.cholesky(noise * self.covariance), axis=1)
        names = ["intercept_" if name == "intercept" else name for name in self.slopes]
        return dict(zip(["intercept", *names], sizes.tolist(), strict=True))

    def describe(self, effect: Effect) -> str:
        slopes = f"; own slopes in {' and '.join(self.slopes)}" if self.slopes else ""
        return super().describe(effect) + slopes

    @property
    def factors(self) -> tuple[MainEffect, ...]:
        """It has none, since an export looks its effects up by level."""
        return ()

    def record(self) -> Record:
        slopes = {"slopes": self.slopes, "scaling": self.scaling, "averaged": self.averaged}
        return super().record() | {"covariance": self.covariance} | slopes

    @classmethod
    def restored(cls, record: Record, term: Callable[[Record], Any], common: Common) -> Self:
        scaling = tuple(map(tuple, record["scaling"]))
        slopes = tuple(record["slopes"])
        return cls(*common, record["covariance"], slopes, scaling, record["averaged"])


@dataclass(frozen=True, eq=False)
class GroupEffect(Effect):
    """Its `coefficients` are groups by Z's columns. A group that the fit never met has effect 0."""

    term: GroupTerm
    covariances: Callable[[Ints], Floats]  # the posterior covariance of b, for these groups
    new_covariance: Floats  # that of a new group's b, widened because D is only an estimate
    has_rows: Bools

    def among(self, codes: Ints) -> Ints:
        """Return these codes, with -1 for each group that the fit never met."""
        has_rows = np.append(self.has_rows, False)
        return np.where(has_rows[codes.clip(max=len(self.has_rows))], codes, -1)

    def met(self, x: Encoded) -> Ints:
        return self.among(self.term.codes(x))

    def __call__(self, x: Encoded) -> Floats:
        codes = self.met(x)
        effects = np.einsum("ik,ik->i", self.term.within(x), self.coefficients[codes])
        return np.where(codes >= 0, effects, 0.0)

    def unseen_variance(self, x: Encoded) -> Floats:
        z = self.term.within(x)
        return np.asarray(np.einsum("ik,ik->i", z @ self.new_covariance, z) * (self.met(x) < 0))

    @property
    def is_clear(self) -> bool:
        return bool(self.pvalue < 0.05)

    def moments(self, x: Encoded) -> Floats:
        z, codes = self.term.within(x), self.met(x)
        variance = np.einsum("ij,ijk,ik->i", z, self.covariances(codes), z)
        return np.array([self(x), variance * (codes >= 0)])
