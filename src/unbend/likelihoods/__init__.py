"""How the target arises from η. Each kind of target has one file or folder, and a place here."""

from unbend.driver.family import Family
from unbend.errors import InputError, listed
from unbend.likelihoods.binary import Binary
from unbend.likelihoods.binomial import Binomial
from unbend.likelihoods.categorical import Categorical
from unbend.likelihoods.censored import Censored
from unbend.likelihoods.continuous.family import Continuous
from unbend.likelihoods.count import Count
from unbend.likelihoods.gaussian import Gaussian
from unbend.likelihoods.hurdle import Hurdle
from unbend.likelihoods.ordinal import Ordinal

# `fit` takes the first of these that has the name that it was given.
FAMILIES: list[type[Family]] = [
    *(Binary, Binomial, Ordinal, Categorical, Count, Hurdle),
    *(Continuous, Censored, Gaussian),
]

_ARGUMENTS = {
    "trials": "`trials`",
    "exposure": "`exposure`",
    "censoring": "`event`, `below_limit` or cells such as <0.05",
}


def able_to_take(facts: frozenset[str], name: str | None) -> list[type[Family]]:
    """Return the families that allow for these facts of an `Observation`, and have this name."""
    able = [kind for kind in FAMILIES if {*kind.takes} >= (facts or {""})]
    given = " and ".join(_ARGUMENTS[fact] for fact in sorted(facts))
    if not able:
        raise InputError(f"No family takes both {given}. Leave one out.")
    if not (named := [kind for kind in able if name in (None, "auto", kind.name)]):
        others = listed(kind.name for kind in able)
        raise InputError(
            f"The family {name!r} does not take {given}. Give one that does: {others}."
        )
    return named
