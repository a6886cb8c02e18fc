import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from support import seeds

import unbend
from unbend import InputError


@given(seed=seeds, forgetting=st.sampled_from([1, 0.9]), offset=st.sampled_from([0, 2000]))
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("kind", ["curve", "linear"])
def test_every_route_agrees(kind, intercept, seed, forgetting, offset):
    rng = np.random.default_rng(seed)
    options = {
        "alpha": 0.3,
        "beta": 2,
        "mean": 0.5,
        "forgetting": forgetting,
        "intercept": intercept,
    }
    x, y = offset + rng.normal(size=30 if kind == "curve" else (30, 3)), rng.normal(size=30)

    def fit(rows):
        if kind == "curve":
            return unbend.fit_curve(x[rows], y[rows], degree=3, **options)
        return unbend.fit_linear(x[rows], y[rows], **options)

    singly = getattr(unbend, f"{kind}_prior")(3, **options)
    chunked, whole = singly.copy(), fit(slice(None))
    for row, target in zip(x, y, strict=True):
        singly.update(row, target)
    for rows in np.split(np.arange(30), [1, 8, 20]):
        chunked.update(x[rows], y[rows])
    for other in (singly, chunked, fit(slice(11)).merge(fit(slice(11, None)))):
        assert other.n_rows == 30
        assert_allclose(
            other.predict_dist(x).interval(), whole.predict_dist(x).interval(), atol=1e-7
        )
        assert_allclose(other.log_evidence, whole.log_evidence, rtol=1e-8)


def test_an_update_chooses_the_degree_and_prior_again(small_chunks):
    rng = np.random.default_rng(0)
    x = np.sort(rng.random(300))
    y = np.sin(6 * x) + rng.normal(0, 0.1, 300)
    whole, curve = unbend.fit_curve(x, y), unbend.fit_curve(x[:20], y[:20])
    for row in zip(x[20:], y[20:], strict=True):
        curve.update(*row)
    small_chunks()
    for other in (curve, unbend.fit_curve(x, y)):
        assert_allclose(other.degree_probabilities, whole.degree_probabilities, atol=1e-8)
        assert_allclose(other.coef, whole.coef, rtol=1e-7)


@given(seed=seeds)
@pytest.mark.filterwarnings("ignore:Column .* is outside the range")
def test_an_update_is_the_rank_one_change_and_never_widens(seed):
    rng = np.random.default_rng(seed)
    curve, grid = unbend.curve_prior(3, alpha=0.5, beta=4), np.linspace(-2, 2, 9)
    for x in rng.uniform(-1, 1, 6):
        before, phi, variance = curve.coef_cov, x ** np.arange(4), curve.predict_dist(grid).var()
        curve.update(x, rng.normal())
        growth = 1 + 4 * phi @ before @ phi
        assert_allclose(
            curve.coef_cov, before - 4 * np.outer(before @ phi, before @ phi) / growth, atol=1e-10
        )
        assert_allclose(np.linalg.det(before) / np.linalg.det(curve.coef_cov), growth)
        assert np.all(curve.predict_dist(grid).var() <= variance * (1 + 1e-10))
        assert np.all(curve.predict_dist(grid).var() >= 1 / 4)


@given(seed=seeds, forgetting=st.sampled_from([1, 0.95]))
def test_whole_weights_equal_repeated_rows(seed, forgetting):
    rng = np.random.default_rng(seed)
    x, y, weights = *rng.normal(size=(2, 25)), rng.integers(0, 4, 25)
    weighted = unbend.fit_curve(x, y, degree=2, weights=weights, forgetting=forgetting)
    repeated = unbend.fit_curve(
        x.repeat(weights), y.repeat(weights), degree=2, forgetting=forgetting
    )
    assert_allclose(weighted.coef_cov, repeated.coef_cov, rtol=1e-7)
    assert_allclose(weighted.log_evidence, repeated.log_evidence)


def test_a_million_single_rows_in_calendar_years():
    x = np.linspace(1970, 2025, 1_000_000)
    y = 1e-4 * (x - 1990) ** 3 + np.random.default_rng(0).normal(size=len(x))
    curve = unbend.curve_prior(3, alpha=1e-12, beta=1)
    for row in zip(x.tolist(), y.tolist(), strict=True):
        curve.update(*row)
    batch = unbend.fit_curve(x, y, degree=3, alpha=1e-12, beta=1)
    assert_allclose(curve.predict(x[::1000]), batch.predict(x[::1000]), rtol=0, atol=1e-8)


@pytest.mark.slow
def test_forgetting_follows_a_long_drift():
    x = np.arange(200_000.0)
    y = np.sin(x / 100)
    options = {"alpha": 0, "beta": 1, "forgetting": 0.9}
    curve = unbend.curve_prior(3, **options)
    for row in zip(x.tolist(), y.tolist(), strict=True):
        curve.update(*row)
    recent = np.polyfit(x[-600:] - x[-1], y[-600:], 3, w=0.9 ** (np.arange(600)[::-1] / 2))
    for model in (curve, unbend.fit_curve(x, y, degree=3, **options)):
        assert_allclose(model.predict(x[-5:]), np.polyval(recent, x[-5:] - x[-1]), atol=1e-9)


def test_one_row_by_every_route():
    options = {"alpha": 100, "beta": 1, "intercept": False}
    models = [
        unbend.fit_linear([[1]], [1], **options),
        unbend.fit_curve([1], [1], degree=1, **options),
    ]
    for row in (1, [1.0], np.ones((1, 1)), {"x0": 1}):
        models.append(unbend.linear_prior(1, **options))
        models[-1].update(row, 1)
    assert_allclose([model.coef for model in models], 1 / 101)


@pytest.mark.filterwarnings("ignore:Column .* is outside the range")
def test_forgetting_leaves_the_prior_whole():
    line = unbend.linear_prior(2, alpha=1, beta=1, intercept=False, forgetting=0.9)
    for _ in range(10_000):
        line.update([1, 1], 1)
    assert_allclose(line.predict_dist([1, -1], noise=False).std(), np.sqrt(2))


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ((np.ones(2), np.nan), "'y' is missing"),
        ((np.array([1, np.nan]), 1.0), "'b' is missing"),
        ((np.array([1, np.inf]), 1.0), "infinity"),
        ((np.ones(3), 1.0), "takes 2 features"),
        ((np.ones((2, 2)), [1, np.nan]), "row 1"),
        (({"a": 1.0}, 1.0), "no column 'b'"),
        ((np.ones(2), 1e200), "overflow"),
    ],
)
def test_a_refused_update_changes_nothing(row, message):
    line = unbend.linear_prior(["a", "b"], alpha=1, beta=1)
    line.update([[1, 2], [3, 1]], [1, 2])
    before = line.to_dict()
    with pytest.raises(InputError, match=message):
        line.update(*row)
    assert line.to_dict() == before
    assert line.merge(unbend.linear_prior(["a", "b"], alpha=1, beta=1)).to_dict() == before


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"degree": 2}, "degree"),
        ({"alpha": 1}, "alpha"),
        ({"beta": 1}, "noise"),
        ({"intercept": False}, "intercept"),
    ],
)
def test_unlike_models_refuse_to_merge(other, message):
    x, y = np.random.default_rng(0).normal(size=(2, 20))
    with pytest.raises(InputError, match=message):
        unbend.fit_curve(x, y, degree=1).merge(unbend.fit_curve(x, y, **{"degree": 1} | other))


def test_splines_merge_only_on_the_same_knots():
    x, y = np.random.default_rng(0).normal(size=(2, 40))
    spline = unbend.fit_curve(x, y, basis="spline")
    assert spline.merge(spline).n_rows == 80
    with pytest.raises(InputError, match="different knots"):
        spline.merge(unbend.fit_curve(y, x, basis="spline"))


@pytest.mark.parametrize(
    "options", [{}, {"alpha": 0, "degree": 2}, {"basis": "spline"}, {"sigma": np.ones(40)}]
)
def test_a_saved_curve_goes_on_learning(options, tmp_path):
    x, y = np.random.default_rng(0).normal(size=(2, 40))
    curve = unbend.fit_curve(x, y + x, **options)
    curve.save(tmp_path / "m", rows=True)
    curve.save(tmp_path / "bare")
    loaded, bare = (unbend.load(tmp_path / name) for name in ("m", "bare"))
    more = {"sigma": 2} if "sigma" in options else {}
    for _ in range(2):
        assert loaded.to_dict() == curve.to_dict()
        assert_array_equal(loaded.predict(x), curve.predict(x))
        assert_array_equal(bare.predict_dist(x, **more).std(), curve.predict_dist(x, **more).std())
        for each in (curve, loaded, bare):
            each.update(0.1, 0.2, **more)


def test_a_model_that_waits_for_rows_says_so():
    curve = unbend.curve_prior(2, alpha=0, beta=1)
    assert "Too few rows" in str(curve)
    curve.update([1, 2, 3], [1, 4, 9])
    assert_allclose(curve.coef, [0, 0, 1], atol=1e-12)
