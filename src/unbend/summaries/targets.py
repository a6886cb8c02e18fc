"""What a summary says of each kind of target: its scale and its noise."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from unbend.display.page import figures
from unbend.driver.correction import CORRECTION
from unbend.fitting.additive.model import AdditiveFit
from unbend.fitting.model import FittedModel
from unbend.likelihoods.binary import Binary
from unbend.likelihoods.binomial import Binomial
from unbend.likelihoods.categorical import Categorical
from unbend.likelihoods.censored import Censored
from unbend.likelihoods.continuous.family import Continuous
from unbend.likelihoods.continuous.spread import SPREAD
from unbend.likelihoods.count import Count
from unbend.likelihoods.hurdle import OCCURRENCE, SIZE, Hurdle
from unbend.likelihoods.ordinal import Ordinal
from unbend.solve.closest import scale_sentence
from unbend.tables.variable import Variable


class Scale(NamedTuple):
    """The scale on which a part's terms add up."""

    axis: str  # its name
    sentence: str
    ratio: str = ""  # what exp(f(a) - f(b)) is, if it is anything


def event(target: Variable) -> str:
    if target.labels:
        return f"{target.name} is {target.show(1)}"
    return "a trial succeeds"


def scale(model: AdditiveFit, part: str) -> Scale:
    target, name = model.schema.target, model.schema.target.name
    match family := model.family:
        case Continuous():
            forms = {1.0: "{}", 0.0: "log({})", 0.5: "sqrt({})", -1.0: "-1/{}"}
            form = forms.get(getattr(family.link.core, "power", np.nan), "transformed {}")
            axis = "log(sd)" if part == SPREAD else form.format(name)
            return Scale(axis, scale_sentence(name, family.link.closest))
        case Binary():
            doubles = (
                "The effects add up on the scale of log odds: a rise of 0.7 doubles the odds, "
                "which are the chance for over the chance against."
            )
            return Scale("log odds", doubles, "odds ratio")
        case Ordinal():
            order = " < ".join(map(target.show, range(len(target.labels))))
            doubles = (
                f"The classes are in the order {order}. The effects add up as log odds: a rise of "
                "0.7 doubles the odds of a higher class, at every step."
            )
            return Scale("log odds of a higher class", doubles, "odds ratio")
        case Categorical():
            doubles = (
                "Each class has its own effects, which add up as log odds: a rise of 0.7 doubles "
                "its odds against the average class."
            )
            return Scale(f"log odds of {model.title(part)}", doubles, "odds ratio")
        case Count():
            multiply = "The effects add up on a log scale, so they multiply the rate."
            return Scale("log rate", multiply, "rate ratio")
        case Hurdle():
            size = f"{name} - 1" if isinstance(family.size, Count) else name
            multiply = (
                f"The model has two parts. Effects on the {OCCURRENCE} multiply the odds that "
                f"{name} is above 0, and those on the {SIZE} multiply {size} where it is."
            )
            if part == OCCURRENCE:
                return Scale("log odds of any", multiply, "odds ratio")
            return Scale(f"log({size})", multiply, "ratio")
    if family.link.closest == "log":
        multiply = f"The effects add up on a log scale, so they multiply {name}."
        ratio = "time ratio" if family.centre == "median" else "ratio"
        return Scale(f"log({name})", multiply, ratio)
    if family.link.closest == "identity":
        return Scale(name, f"The effects add up in the units of {name}.")
    return Scale(f"transformed {name}", scale_sentence(name, family.link.closest))


def noise(model: FittedModel) -> Iterator[str]:
    """Yield the sentences on the family's own parameters."""
    if model.family.correction and model.eta[CORRECTION].intercept_variance:
        yield (
            "The typical row does not tell the mean, as when there are rare large values. So the "
            "means, and the effects on them, are corrected to count every row."
        )
    match family := model.family:
        case Continuous():
            if SPREAD in model.eta:
                leading = max(model.eta[SPREAD].effects, key=lambda effect: effect.importance)
                fold = np.exp(np.ptp(family.noise.limits))
                yield (
                    f"The noise is not even: its spread varies {fold:.1f}-fold, most of all with "
                    f"{leading.term.name}. The intervals follow it."
                )
            if family.tail_dof <= 10:  # with more, t is hard to tell from the normal
                yield (
                    "The errors have heavy tails: a few rows miss by much more than the rest "
                    f"(Student's t with {family.tail_dof:g} degrees of freedom; fewer is heavier)."
                )
        case Binomial() if family.correlation:
            yield (
                "Rows differ more than chance allows: the trials of one row correlate by "
                f"{figures(family.correlation, 2)}. The bands and intervals allow for that."
            )
        case Count() if family.overdispersion:
            times = figures(1 + family.overdispersion * family.typical, 2)
            yield (
                f"At their mean, the counts have {times} times the variance that independent "
                "events would give (Poisson's)."
            )
        case Count():
            yield "The counts vary no more than independent events would (Poisson's)."
        case Censored() if family.bend:
            yield (
                "The hazard has a shape of its own: the risk of ending changes with age, as when "
                "some fail early and the rest late or never. A life of "
                f"{figures(family.bend.never)} or more stands for one that was not seen to end."
            )
        case Censored() if family.is_log:
            yield (
                "Rows that are alike still differ by chance. That noise is a generalised gamma, "
                f"with the scale {figures(family.sigma, 2)} (its width, in logs) and the shape "
                f"{family.noise.shape:.1f} (its lean: 0 is lognormal, and 1 is Weibull)."
            )
