"""How the target arises from η. Each kind of target has one file or folder, and a place here."""

from unbend.driver.family import Family
from unbend.likelihoods.binary import Binary
from unbend.likelihoods.binomial import Binomial
from unbend.likelihoods.categorical import Categorical
from unbend.likelihoods.censored import Censored
from unbend.likelihoods.continuous.family import Continuous
from unbend.likelihoods.continuous.remainder import Remainder
from unbend.likelihoods.count import Count
from unbend.likelihoods.hurdle import Hurdle
from unbend.likelihoods.ordinal import Ordinal

_EACH = Binary, Binomial, Ordinal, Categorical, Count, Hurdle, Continuous, Censored, Remainder
# By their kinds in the model file. "auto" takes the first that suits the target.
FAMILIES: dict[str, type[Family]] = {each.kind or each.name: each for each in _EACH}
