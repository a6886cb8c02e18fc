"""New rows may lack their group or their time, but not through a slip in the column's name."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import PLAIN, unchecked

import unbend
from unbend import DataWarning


@unchecked
@pytest.mark.parametrize(
    ("role", "instead"), [("groups", "of a new group"), ("time", "in the far future")]
)
def test_a_column_spelt_nearly_as_an_absent_one_is_named(role, instead):
    rng, batch = np.random.default_rng(0), np.arange(120) // 6
    size = rng.uniform(size=120)
    y = size + rng.normal(size=20)[batch] + rng.normal(0, 0.3, 120)
    table = {"batch": batch, "batch size": size, "y": y}
    model = unbend.fit(table, "y", features=["batch size"], **{role: "batch"}, **PLAIN)

    new = {"batch size": [0.5]}  # spelt alike, but the model has another use for it
    without = model.predict(new | {"operator": [3]})
    model.predict(new | {"batch": [3], "Batch ": [3]})
    with pytest.warns(DataWarning, match=f"no column 'batch'.* {instead}. If 'Batch ' is"):
        assert_array_equal(model.predict(new | {"Batch ": [3]}), without)


@unchecked
def test_the_command_line_says_so_once(run, saved, tmp_path):
    rows = "".join(f"{k // 6},{k % 7},{k // 6 % 5 + k % 7 + np.sin(k * k)}\n" for k in range(120))
    unbend.fit(saved("batch,x,y\n" + rows), "y", groups="batch", **PLAIN).save(tmp_path / "m")
    new = saved("Batch,x\n3,2\n4,5\n", "new.csv")
    code, _, err = run("predict", tmp_path / "m", new, "--explain", "--outside")
    assert (code, err.count("no column 'batch'")) == (0, 1)
