"""Find the curve in your data, and how sure you can be.

Only the names in `__all__` are public. Each is imported at first use, to keep start-up quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from unbend import forks  # noqa: F401  (it must be listening before a fork)
from unbend.errors import DataWarning, InputError

if TYPE_CHECKING:
    from unbend.models.dependence.correlation import maximal_correlation
    from unbend.models.dependence.scanning import scan
    from unbend.models.fit import ace, fit
    from unbend.models.linear.fitting import curve_prior, fit_curve, fit_linear, linear_prior
    from unbend.models.loading import load
    from unbend.models.suggest import suggest
    from unbend.passes.threads import set_threads
    from unbend.reader.opening import open_file, read_table

__version__ = "0.1.0"
__all__ = [
    "DataWarning",
    "InputError",
    "ace",
    "curve_prior",
    "fit",
    "fit_curve",
    "fit_linear",
    "linear_prior",
    "load",
    "maximal_correlation",
    "open_file",
    "read_table",
    "scan",
    "set_threads",
    "suggest",
]

_MODULES = {
    "models.dependence.correlation": ["maximal_correlation"],
    "models.dependence.scanning": ["scan"],
    "models.fit": ["ace", "fit"],
    "models.linear.fitting": ["curve_prior", "fit_curve", "fit_linear", "linear_prior"],
    "models.loading": ["load"],
    "models.suggest": ["suggest"],
    "passes.threads": ["set_threads"],
    "reader.opening": ["open_file", "read_table"],
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for module, names in _MODULES.items():
            if name in names:
                globals()[name] = getattr(import_module(f"unbend.{module}"), name)
                return globals()[name]
        raise AttributeError(f"module 'unbend' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
