"""A formula is read as mathematics reads it, and is never run as code."""

import json
import math
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import unbend
from unbend import InputError
from unbend.bases.expression import FUNCTIONS
from unbend.laws.law import Law

X = np.array([0.2, 0.5, 0.7])


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("-x^2*a", -(X**2) * 3),
        ("a^x^2", 3 ** (X**2)),
        ("2**-x*a", 3 / 2**X),
        ("y = a - x - 1", 2 - X),
        ("a/x/2e-1", 15 / X),
        ("lambda*LN(x) + pi", 3 * np.log(X) + np.pi),
        ("max(x, .4)×τ − min(τ, 1)", 3 * X.clip(0.4) - 1),
    ],
)
def test_values(text, wanted):
    assert_allclose(Law.of(text).at(X, np.array([[3.0]]))[0][0], wanted)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_each_function_and_its_slopes(name):
    law, point = Law.of(f"{name}(a*x)^b/(b - x)"), np.array([[1.3, 2.0]])
    value, slopes = law.at(X, point, [0])
    function = getattr(math, name, abs)
    assert_allclose(value[0], [function(1.3 * x) ** 2 / (2 - x) for x in X])
    ends = law.at(X, point + np.array([[1e-6, 0], [-1e-6, 0]]))[0]
    assert_allclose(slopes[0][0], (ends[0] - ends[1]) / 2e-6, rtol=1e-6)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a*exp(-x/tau", r"ends at character 13.*'\)'"),
        ("2x + a", r"'x' at character 2.*operator.*2 >>> x"),
        ("a*np.exp(x)", r"'\.' at character 5"),
        ("a*expp(x)", "'expp' at character 3, where a function"),
        ("a*exp*x", "Put its argument in brackets"),
        ("__import__('os').system('true') + x", "at character 1"),
        ("a*x if x else 0", "'if' at character 5"),
        ("[a for a in x]", r"'\[' at character 1"),
        ("a*t", "has no x"),
        ("2*x", "has 0 coefficients"),
        ("gausian", "Did you mean 'gaussian'"),
        ("a*x" + "+1" * 500, "1,003 characters, and the limit is 1,000"),
        ("(" * 200 + "a*x" + ")" * 200, "limit of 100 operations in depth"),
        ("-" * 900 + "a*x", "limit of 100 operations in depth"),
        ("x" + "".join(f"+a{k}" for k in range(31)), "31 coefficients"),
        (np.exp, "must be text"),
    ],
    ids=lambda each: str(each)[:20],
)
def test_a_bad_formula_is_refused_at_its_place(text, message):
    with pytest.raises(InputError, match=message):
        unbend.fit_curve(np.arange(9), np.arange(9) ** 2, law=text)


@pytest.mark.filterwarnings("ignore::unbend.DataWarning")
@given(
    st.recursive(
        st.sampled_from(["x", "a", "b", "0", "2", "9e99"]),
        lambda own: (
            st.builds("({}{}{})".format, own, st.sampled_from("+-*/^"), own)
            | st.builds("{}({})".format, st.sampled_from([*FUNCTIONS]), own)
        ),
        max_leaves=6,
    ),
    st.sampled_from(["x*a+", "a*", "b/x^"]),
)
def test_any_formula_gives_a_curve_or_an_input_error(text, first):
    try:
        curve = unbend.fit_curve(np.arange(9), [3, 1, 4, 1, 5, 9, 2, 6, 5], law=first + text)
    except InputError:
        return
    assert np.isfinite(curve.predict(np.arange(9))).all()
    assert json.dumps(curve.to_dict(), allow_nan=False)


def test_a_model_files_formula_is_not_run(tmp_path):
    unbend.fit_curve([1, 2, 3, 4], [2.1, 3.9, 6.2, 7.9], law="a*x").save(tmp_path / "good")
    code = f"open({str(tmp_path / 'ran')!r}, 'w')*x"
    with zipfile.ZipFile(tmp_path / "good") as good, zipfile.ZipFile(tmp_path / "bad", "w") as bad:
        for name in good.namelist():
            bad.writestr(name, good.read(name).replace(b'"a*x"', json.dumps(code).encode()))
    with pytest.raises(InputError, match="The formula has 'open'"):
        unbend.load(tmp_path / "bad")
    assert not (tmp_path / "ran").exists()
