"""How the target arises from η. Each kind of target has one file or folder, and a place here."""

from unbend.arrays import Floats
from unbend.errors import InputError
from unbend.gam.family import Family
from unbend.likelihoods.binary import Binary
from unbend.likelihoods.continuous.family import Continuous
from unbend.tables.variable import Variable

# "auto" takes the first that suits the target.
FAMILIES: dict[str, type[Family]] = {kind.name: kind for kind in (Binary, Continuous)}


def chosen(name: str | None, target: Variable, y: Floats) -> tuple[type[Family], str, list[str]]:
    """The family for this `family` argument; why, if it was chosen; and any warning."""
    if name in FAMILIES:
        return FAMILIES[name], "", []
    reasons = ((kind, kind.suits(target, y)) for kind in FAMILIES.values())
    best, reason = next(((kind, why) for kind, why in reasons if why), (None, ""))
    if best is None:
        holds = "dates" if target.kind == "date" else "text or levels, of more than two values"
        raise InputError(
            f"The target {target.name!r} holds {holds}, and `fit` predicts numbers or two classes. "
            "Give it as those, or use `ace`, which takes any target."
        )
    if name or target.kind != "number":
        return best, f"The family is {best.name}, since {target.name} {reason}.", []
    # Programs that were written before there was a choice go on getting a continuous model.
    warning = (
        f"The target {target.name!r} {reason}, and the model takes it for a measurement. Give "
        f"family={best.name!r}, which suits it, or family='continuous' to keep this model."
    )
    return Continuous, "", [warning] * (best is not Continuous)
