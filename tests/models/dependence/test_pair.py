"""Maximal correlation against published figures, closed forms and a dense SVD."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from scipy.sparse import csr_array
from support import correlation, seeds

import unbend
from unbend import DataWarning, InputError, maximal_correlation
from unbend.storage import archive

ROUTES = ["svd", "power", "ace"]
CAITHNESS = [  # eye by hair colour, Fisher (1940)
    [326, 38, 241, 110, 3],
    [688, 116, 584, 188, 4],
    [343, 84, 909, 412, 26],
    [98, 48, 403, 681, 85],
]
SPARSE = csr_array(np.random.default_rng(0).poisson(0.2, (300, 280)))


def as_rows(table):
    cells = np.repeat(np.arange(np.size(table)), np.ravel(table))
    return np.divmod(cells, np.shape(table)[1])


def dense_spectrum(table):
    b = table / np.sqrt(np.outer(table.sum(axis=1), table.sum(axis=0)))
    return np.linalg.svd(b, compute_uv=False)[1:]


def curved(seed, n=300):
    x, e = np.random.default_rng(seed).normal(size=(2, n))
    return x, np.sin(2 * x) + 0.5 * e


@pytest.mark.parametrize("method", ROUTES)
def test_every_route_gives_fishers_spectrum_and_the_singular_vectors(method):
    pair = maximal_correlation(counts=CAITHNESS, modes=3, method=method)
    assert pair.spectrum == pytest.approx([0.4463684, 0.1734554, 0.0293169], abs=1e-7)
    assert pair.b_matrix @ pair.y_vectors == pytest.approx(pair.x_vectors * pair.spectrum, abs=1e-9)
    assert pair.f(range(4), 1) == pytest.approx(
        maximal_correlation(counts=CAITHNESS, modes=2).f(range(4), 1), abs=1e-8
    )
    assert pair.converged
    assert (len(pair.history) == 0) == (method == "svd")


@pytest.mark.parametrize("method", ROUTES)
@pytest.mark.parametrize(
    ("table", "rho"),
    [
        ([[0.4, 0.1], [0.1, 0.4]], 0.6),  # a bit flipped with p = 0.2
        ([[0.05, 0.45], [0.45, 0.05]], 0.8),
        ([[0.32, 0.18, 0], [0, 0.18, 0.32]], 0.8),  # erased with q = 0.36
        ([[30, 5, 20], [5, 80, 5], [20, 5, 30]], 0.797980),
        ([[30, 0, 5, 20], [0, 0, 0, 0], [5, 0, 80, 5], [20, 0, 5, 30]], 0.797980),
        ([[10, 20], [20, 40]], 0),
    ],
)
def test_closed_forms(table, rho, method):
    assert maximal_correlation(counts=table, method=method).rho == pytest.approx(rho, abs=1e-6)


@given(seeds)
def test_tables_rows_and_weights_agree_with_a_dense_svd(seed):
    table = np.random.default_rng(seed).integers(3, 30, (4, 5))
    x, y = np.indices(table.shape).reshape(2, -1)
    for pair in [
        maximal_correlation(counts=table, modes=3),
        maximal_correlation(counts=csr_array(table), modes=3),
        maximal_correlation(*as_rows(table), modes=3),
        maximal_correlation(x, y, weights=table.ravel(), categorical=True, modes=3),
    ]:
        assert pair.spectrum == pytest.approx(dense_spectrum(table))


@given(seeds)
def test_two_by_two_is_pearsons(seed):
    table = np.random.default_rng(seed).integers(3, 50, (2, 2))
    rho = abs(correlation(*as_rows(table)))
    assert maximal_correlation(counts=table).rho == pytest.approx(rho, abs=1e-12)


def test_continuous_answers():
    rng, n = np.random.default_rng(0), 100_000
    a, b = rng.normal(size=(2, n))
    for r in (0.3, -0.9):
        found = maximal_correlation(a, r * a + np.sqrt(1 - r**2) * b)
        assert found.rho == pytest.approx(abs(r), abs=0.015)
    u, v = rng.uniform(-1, 1, (2, n))
    disc = u**2 + v**2 < 1
    assert maximal_correlation(u[disc], v[disc]).rho == pytest.approx(1 / 3, abs=0.015)
    ends = maximal_correlation(np.minimum(u, v), np.maximum(u, v), modes=3)
    assert ends.spectrum == pytest.approx([1 / 2, 1 / 3, 1 / 4], abs=0.04)
    assert maximal_correlation(u, u**2).rho > 0.99


@given(seeds)
def test_only_ranks_matter_and_the_functions_are_standard(seed):
    x, y = curved(seed)
    pair, order = maximal_correlation(x, y), np.random.default_rng(seed).permutation(len(x))
    f, g = pair.f(x), pair.g(y)
    assert [f.mean(), g.mean(), f.var(), g.var()] == pytest.approx([0, 0, 1, 1], abs=1e-9)
    assert correlation(f, g) == pytest.approx(pair.rho)
    moved = maximal_correlation(x[order] + 1.7e9, np.exp(y[order]))
    assert moved.f(x + 1.7e9) == pytest.approx(f)
    for other in (moved, maximal_correlation(y, x)):
        assert (other.rho, other.rho_adjusted) == pytest.approx((pair.rho, pair.rho_adjusted))
        assert other.pvalue == pytest.approx(pair.pvalue, rel=1e-6, abs=0)


@given(seeds)
def test_renaming_changes_nothing_and_merging_never_raises_rho(seed):
    table = np.random.default_rng(seed).integers(2, 30, (4, 4))
    (x, y), names = as_rows(table), np.array(["q", "z", "a", "m"])
    pair, renamed = maximal_correlation(counts=table), maximal_correlation(names[x], names[y])
    assert renamed.f(names) == pytest.approx(pair.f(range(4)), abs=1e-8)
    assert maximal_correlation(counts=[table[0] + table[1], *table[2:]]).rho <= pair.rho + 1e-12


def test_a_large_sparse_table_finds_a_planted_mode():
    # Each level of x goes evenly to four levels in its own half of y, and to one in the other.
    rng, half = np.random.default_rng(0), 1500
    x = np.tile(np.arange(2 * half), 10)
    crossing = np.repeat(np.arange(10) >= 9, 2 * half)
    y = np.concatenate([rng.permutation(half) for _ in range(20)]) + half * ((x >= half) ^ crossing)
    pair = maximal_correlation(x, y, categorical=True)
    assert (pair.rho, pair.converged) == (pytest.approx(0.8), True)
    assert abs(pair.f([0, half])) == pytest.approx(1, abs=1e-5)


def test_labels_dates_and_gaps():
    table = pd.DataFrame(CAITHNESS, pd.Index(["blue", "light", "medium", "dark"], name="eye"))
    pair = maximal_correlation(counts=table)
    assert list(pair.x_levels) == ["blue", "light", "medium", "dark"]
    with pytest.warns(DataWarning, match="not seen.*green"):
        assert pair.f(["green"]) == 0
    days = np.arange(300.0)
    y = np.where(days % 10, np.sin(days / 30), np.nan)
    dated = maximal_correlation(np.datetime64("2020-01-01") + np.arange(300), y)
    kept = ~np.isnan(y)
    assert dated.rho == pytest.approx(maximal_correlation(days[kept], y[kept]).rho)
    assert (dated.n_rows, dated.n_dropped) == (270, 30)


def test_iterations_keep_their_history_and_own_up():
    pair = maximal_correlation(counts=CAITHNESS, method="ace")
    assert np.diff(pair.history.rho).min() > -1e-12
    assert pair.history.f[-1] == pytest.approx(pair.f(range(4)))
    with pytest.warns(DataWarning, match="not converged"):
        assert not maximal_correlation(counts=CAITHNESS, method="power", max_iter=2).converged
    table = [[30, 5, 20], [5, 80, 5], [20, 5, 30]]
    with pytest.warns(DataWarning, match="stalled at 0.181818"):
        pair = maximal_correlation(counts=table, method="power", start=[1, 0, -1])
    assert pair.rho == pytest.approx(0.797980, abs=1e-6)


def test_what_makes_rho_one_is_named():
    table = pd.DataFrame([[250, 250, 0], [250, 250, 0], [0, 0, 1]], ["a", "b", "stray"])
    with pytest.warns(DataWarning, match="rare level"), pytest.warns(DataWarning, match="blocks"):
        pair = maximal_correlation(counts=table)
    assert (pair.rho, pair.rho_adjusted) == (pytest.approx(1), 0)
    assert "1 rare level, with fewer than 5 rows: 'stray'" in pair.warnings[0]
    with pytest.warns(DataWarning, match="2 disconnected blocks"):
        assert maximal_correlation(counts=np.kron(np.eye(2), [[9, 7], [6, 8]])).rho > 1 - 1e-12
    with pytest.warns(DataWarning, match="identifier"):
        pair = maximal_correlation([f"id{k}" for k in range(300)], curved(0)[1])
    assert pair.rho_adjusted == 0


def test_noise_and_an_outlier_show_nothing():
    noise = np.random.default_rng(0).normal(size=(100, 2, 200))
    assert np.mean([maximal_correlation(*xy[:, :100]).rho_adjusted for xy in noise]) < 0.05
    noise[:, :, 0] = 20
    assert np.mean([maximal_correlation(*xy).rho_adjusted for xy in noise]) < 0.05


@pytest.mark.filterwarnings("ignore:.* rare levels?, with fewer than")
@pytest.mark.filterwarnings("ignore:The table falls into")
def test_one_shared_row_in_ten_has_a_chance_of_a_tenth():
    assert maximal_correlation(*[[1] + [0] * 9] * 2).pvalue == pytest.approx(0.1)


def test_probabilities_have_no_pvalue():
    pair = maximal_correlation(counts=[[0.4, 0.1], [0.1, 0.4]])
    for ask in (lambda: pair.pvalue, pair.interval):
        with pytest.raises(InputError, match="no sample size"):
            ask()


@pytest.mark.parametrize(
    "given",
    [
        {"counts": CAITHNESS, "method": "ace"},
        {"counts": [[0.4, 0.1], [0.1, 0.4]]},
        {"counts": SPARSE, "method": "power", "tol": 1e-3},
        {"x": curved(0)[0], "y": curved(0)[1]},
        {"x": curved(0)[0], "y": curved(0)[1].round().clip(-1, 1), "modes": 2},
        {"x": curved(0)[0], "y": np.where(curved(0)[1] > 0, "<b>", "$x$")},
    ],
)
def test_saves_loads_and_reports(given, tmp_path):
    pair = maximal_correlation(**given)
    pair.save(tmp_path / "pair")
    loaded = unbend.load(tmp_path / "pair")
    assert json.dumps(loaded.to_dict(), allow_nan=False) == json.dumps(pair.to_dict())
    assert str(loaded) == str(pair)
    assert np.array_equal(loaded.history.g, pair.history.g)
    assert np.array_equal(loaded.g(pair.y_levels), pair.g(pair.y_levels))
    loaded.report(tmp_path / "pair.html")
    html = (tmp_path / "pair.html").read_text(encoding="utf-8")
    width = np.ptp(pair.interval()) if pair.n_rows else 0  # two of its digits are shown
    decimals = 2 if width >= 0.1 else 3 if width >= 0.01 else 4
    assert f"is rho = {pair.rho:.{decimals}f}:" in html


def test_a_sparse_table_that_points_outside_itself_is_refused(tmp_path):
    record = maximal_correlation(counts=SPARSE).record(rows=True) | {"keeps_rows": True}
    record["counts"]["csr"][1][0] = 280
    archive.write(tmp_path / "pair", record)
    with pytest.raises(InputError, match=r"damaged.*indices"):
        unbend.load(tmp_path / "pair")


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"counts": [[1, -2], [3, 4]]}, "row 0, column 1 is negative"),
        ({"counts": [[1, 2], [3]]}, "rows of one length"),
        ({"x": [1, 1, 1], "y": [1, 2, 3]}, "'x' is constant"),
        ({"x": [1, 2], "y": [1, 2, 3]}, "lengths differ"),
        ({"x": [1, 2, np.inf], "y": [1, 2, 3]}, "infinity"),
        ({"counts": CAITHNESS, "modes": 4}, "only 3 modes"),
        ({"counts": CAITHNESS, "method": "qr"}, "method"),
        ({"x": [1, 2, 3]}, "two columns"),
    ],
)
def test_bad_input(given, cause):
    with pytest.raises(InputError, match=cause):
        maximal_correlation(**given)
