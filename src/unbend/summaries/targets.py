"""What a summary says of each kind of target: its headline, its scale and its noise."""

from collections.abc import Iterator
from functools import singledispatch
from typing import NamedTuple

import numpy as np

from unbend.display.page import figures
from unbend.driver.family import Family
from unbend.fitting.additive.model import AdditiveFit
from unbend.fitting.checks.checks import Checks
from unbend.fitting.model import FittedModel
from unbend.likelihoods.amounts import Amounts
from unbend.likelihoods.binary import Binary
from unbend.likelihoods.binomial import Binomial
from unbend.likelihoods.categorical import Categorical
from unbend.likelihoods.censored import Censored
from unbend.likelihoods.continuous.family import Continuous
from unbend.likelihoods.continuous.spread import SPREAD
from unbend.likelihoods.count import Count
from unbend.likelihoods.hurdle import OCCURRENCE, SIZE, Hurdle
from unbend.likelihoods.ordinal import Ordinal
from unbend.predictive.scores import LEVEL
from unbend.solve.closest import scale_sentence
from unbend.tables.variable import Variable


class Scale(NamedTuple):
    """That on which a part's terms add up."""

    axis: str  # its name
    sentence: str
    ratio: str = ""  # what exp(f(a) - f(b)) is, if it is anything


def scope(checks: Checks) -> str:
    scopes = {"new group": f"held-out groups of {checks.groups}", "future": "later rows"}
    return scopes.get(checks.question, "held-out rows")


def event(target: Variable) -> str:
    return (
        f"{target.name} is {target.show(1)}"
        if target.labels
        else f"a trial counts in {target.name}"
    )


@singledispatch
def headline(family: Family, target: Variable, checks: Checks) -> str:
    """Return the sentences on how the model did on held-out rows."""
    r2, error, rival = checks.scores["r2"], checks.scores["rmse"], ", no better than its mean does"
    if r2 >= 1 - 1e-12:
        rival = ""
    elif r2 >= 0.005:
        rival = f", against {figures(error / np.sqrt(1 - r2))} for guessing its mean"
    return (
        f"On {scope(checks)} the model predicts {target.name} with a typical error (RMSE) of "
        f"{figures(error)}{rival}. Its {LEVEL:.0%} intervals hold {checks.scores['coverage']:.0%} "
        "of those rows."
    )


@headline.register
def _of_trials(family: Binary, target: Variable, checks: Checks) -> str:
    scores, share, unit = checks.scores, checks.scores["share"], "row" if target.labels else "trial"
    guessing = -sum(p * np.log(p) for p in (share, 1 - share) if p)
    return (
        f"The model gives the probability that {event(target)}, true of {100 * share:.3g}% of "
        f"{unit}s. On {scope(checks)} it ranks such a {unit} above another {scores['auc']:.0%} of "
        f"the time (AUC), and its log loss is {figures(scores['log_loss'])}, against "
        f"{figures(guessing)} for that rate alone."
    )


@headline.register
def _of_classes(family: Categorical | Ordinal, target: Variable, checks: Checks) -> str:
    scores, shares = checks.scores, checks.scores["share"]
    guessing = -sum(p * np.log(p) for p in shares if p)
    return (
        f"The model gives the probability of each of the {len(shares)} classes of {target.name}. "
        f"On {scope(checks)} its log loss is {figures(scores['log_loss'])}, against "
        f"{figures(guessing)} for their shares alone. The likeliest class is right in "
        f"{scores['accuracy']:.0%} of rows, against {shares.max():.0%} for the commonest."
    )


@headline.register
def _of_amounts(family: Amounts, target: Variable, checks: Checks) -> str:
    scores, total, zeros = checks.scores, checks.scores["total"], checks.scores["zeros"]
    return (
        f"On {scope(checks)} the predictions of {target.name} add up to "
        f"{figures(total['predicted'])}, against a real {figures(total['actual'])}, and expect 0 in "
        f"{zeros['predicted']:.1%} of rows, against {zeros['actual']:.1%}. The typical error (RMSE) "
        f"is {figures(scores['rmse'])}, and the {LEVEL:.0%} intervals hold "
        f"{scores['coverage']:.0%} of those rows."
    )


@headline.register
def _of_bounds(family: Censored, target: Variable, checks: Checks) -> str:
    scores = checks.scores
    at, predicted, actual = (line[len(line) * 3 // 4] for line in scores["survival"].values())
    return (
        f"{target.name} is only a bound in {scores['censored']:.0%} of rows, and the model predicts "
        f"its true value. On {scope(checks)} it puts {scores['concordance']:.0%} of pairs in the "
        f"right order (concordance). It expects {predicted:.0%} of rows to pass "
        f"{target.show(at, 3)}, where Kaplan-Meier gives {actual:.0%}."
    )


def scale(model: AdditiveFit, part: str) -> Scale:
    target, name = model.schema.target, model.schema.target.name
    match family := model.family:
        case Continuous():
            forms = {1.0: "{}", 0.0: "log({})", 0.5: "sqrt({})", -1.0: "-1/{}"}
            axis = forms.get(getattr(family.link.core, "power", np.nan), "transformed {}").format(
                name
            )
            return Scale(
                "log(sd)" if part == SPREAD else axis, scale_sentence(name, family.link.closest)
            )
        case Binary():
            doubles = "The effects add up on the scale of log odds: a rise of 0.7 doubles the odds."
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
                f"The model has two parts. Effects on the {OCCURRENCE} multiply the odds that {name} "
                f"is above 0, and those on the {SIZE} multiply {size} where it is."
            )
            if part == OCCURRENCE:
                return Scale("log odds of any", multiply, "odds ratio")
            return Scale(f"log({size})", multiply, "ratio")
    if family.link.closest == "log":
        multiply = f"The effects add up on a log scale, so they multiply {name}."
        return Scale(
            f"log({name})", multiply, "time ratio" if family.centre == "median" else "ratio"
        )
    if family.link.closest == "identity":
        return Scale(name, f"The effects add up in the units of {name}.")
    return Scale(f"transformed {name}", scale_sentence(name, family.link.closest))


def noise(model: FittedModel) -> Iterator[str]:
    """Yield the sentences on the family's own parameters."""
    match family := model.family:
        case Continuous():
            if SPREAD in model.eta:
                leading = max(model.eta[SPREAD].effects, key=lambda effect: effect.importance)
                yield (
                    f"The noise is not even: its spread varies {np.exp(np.ptp(family.noise.limits)):.1f}"
                    f"-fold, most of all with {leading.term.name}. The intervals follow it."
                )
            if family.tail_dof <= 10:  # with more, t is hard to tell from the normal
                yield (
                    f"The errors have heavy tails (t with {family.tail_dof:g} degrees of freedom): "
                    "a few rows miss by much more than the rest."
                )
        case Binomial() if family.correlation:
            yield (
                "Rows differ more than chance allows: the trials of one row correlate by "
                f"{figures(family.correlation, 2)}. The bands and intervals allow for that."
            )
        case Count() if family.overdispersion:
            times = figures(1 + family.overdispersion * family.typical, 2)
            yield f"At their mean, the counts have {times} times the variance of Poisson's."
        case Count():
            yield "The counts vary no more than Poisson's would."
        case Censored() if family.is_log:
            yield (
                f"The noise is a generalised gamma, with the scale {figures(family.sigma, 2)} and the "
                f"shape {family.noise.shape:.2f}. The shape 0 is lognormal, and 1 is Weibull."
            )
