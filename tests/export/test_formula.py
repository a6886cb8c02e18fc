import re

import numpy as np
import pytest
from support import allowing

import unbend

X = np.arange(12.0)


class Cell(str):
    """Text as a spreadsheet's = compares it."""

    def __eq__(self, other):
        return self.casefold() == other.casefold()

    __hash__ = None


@pytest.mark.parametrize(
    ("name", "written"),
    [
        ("a-b", "[@[a-b]]"),
        ("SUM(1)", "[@[SUM(1)]]"),
        ("2020", "[@[2020]]"),
        ("true", "[@[true]]"),
        ("CO2", "[@[CO2]]"),
        ("pm10", "[@[pm10]]"),
        ("dose2", "dose2"),
        ("dose mg", "[@[dose mg]]"),
        ("x]]+A1+[#'@", "[@[x']']+A1+'['#'''@]]"),
        ("Sepal.Length", "Sepal.Length"),
        ("größe_2", "größe_2"),
    ],
)
def test_a_name_stays_a_name(name, written):
    line = unbend.fit_linear({name: X}, 1 + 2 * X + np.sin(X))
    assert re.fullmatch(r"=[\d.]+\+[\d.]+\*(.*)", line.formula())[1] == written
    assert line.formula("Sheet1!A2").endswith("*Sheet1!A2")


@pytest.mark.parametrize("levels", [["a", "A", "b"], ["A", "b", "a"], ["a", "b", "c"]])
@allowing("differ only in")
def test_each_level_gets_its_own_effect(levels):
    line = unbend.fit_linear({"k": levels * 4}, 10 * (X % 3) + X // 3, alpha=0)
    cells = [{"k": Cell(level), "EXACT": str.__eq__} for level in levels]
    found = [eval(line.formula()[1:].replace("=", "=="), cell) for cell in cells]
    assert found == pytest.approx([1.5, 11.5, 21.5])
