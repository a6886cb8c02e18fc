"""How columns make the linear predictor η = Σ fⱼ. Each kind of effect has one file."""

from unbend.terms.drift import DriftTerm
from unbend.terms.group import GroupTerm
from unbend.terms.group_levels import GroupLevels
from unbend.terms.levels import LevelsTerm
from unbend.terms.line import LineTerm
from unbend.terms.pair import PairTerm
from unbend.terms.periodic import PeriodicTerm
from unbend.terms.spline import SplineTerm
from unbend.terms.term import Covariate, MainEffect, Term

# A column gets the first of these that suits it.
MAIN_EFFECTS: tuple[type[MainEffect], ...] = LevelsTerm, PeriodicTerm, SplineTerm
KINDS: tuple[type[Term], ...] = *MAIN_EFFECTS, LineTerm, PairTerm, GroupTerm, GroupLevels, DriftTerm


def term_for(column: Covariate, intervals: int, main: bool = True) -> MainEffect:
    """Return a column's term. Only a `main` effect can be monotone, or go on past the data."""
    return next(kind for kind in MAIN_EFFECTS if kind.suits(column)).of(column, intervals, main)
