"""The names are found under any titles, and over any units or notes."""

import pytest

import unbend

ROWS = [(k, k * k % 7 + 0.5, k % 5 + 0.25) for k in range(12)]
BODY = "".join(f"{a},{b},{c}\n" for a, b, c in ROWS)
STATION = ["TOA5", "North field", "CR1000", "1234", "CR1000.Std.32", "CPU:met.CR1", "5678", "Hour"]


@pytest.mark.parametrize(
    ("head", "names", "remark"),
    [
        ("x-axis,1,2\nsecond,Volt,Volt\n", "x-axis,1,2", "line 2"),
        ("x-axis,1,2\nwhen,level,level\ns,V,V\n", "x-axis,1,2", "lines 2 to 3"),
        ("t,a,b\ns,m,kg\n,Avg,Max\nprobe,probe,probe\n", "t,a,b", "lines 2 to 4"),
        ("t,a,b\ncalibrated on Monday\ns,m,kg\n", "t,a,b", "lines 2 to 3"),
        ("t,a,b\ns,m,kg\n\ncalibrated on Monday,,\n", "t,a,b", "lines 2 to 4"),
        ("t,a,b\ncalibrated on Monday\n", "t,a,b", "line 2"),
        ("t,a,b\ns,m,\nraw,mean,mean\n", "t,a,b", "lines 2 to 3"),
        (",a,b\ns,m,kg\n", "x0,a,b", "line 2"),
        ("t,a,b,comment,flag\n", "t,a,b", "'comment', 'flag'"),
        ("X,CH1,CH2,Start,Increment\nSequence,Volt,Volt,-6e-3,1e-5\n", "X,CH1,CH2", "'Start'"),
    ],
)
def test_instruments(head, names, remark, saved):
    table = unbend.open_file(saved(head + BODY))
    assert (table.collect().rows(), table.names) == (ROWS, names.split(","))
    assert remark in " ".join(table.remarks)


@pytest.mark.parametrize("padded", [False, True])
@pytest.mark.parametrize("n_rows", [3, 20])
@pytest.mark.parametrize("n_sensors", [1, 2, 6, 9])
def test_a_loggers_four_lines(n_sensors, n_rows, padded, saved):
    names = ["TIMESTAMP", "RECORD", *(f"probe{k}" for k in range(n_sensors))]
    units = ["TS", "RN", "Deg C", *[""] * (n_sensors - 1)]
    rows = [STATION, names, units, ["", "", *["Avg"] * n_sensors]]
    rows += [[f"2024-03-01 {k:02}:00:00", k, *[k % 3 + 0.5] * n_sensors] for k in range(n_rows)]
    rows = [row + [""] * (len(STATION) - len(row)) * padded for row in rows]
    frame = unbend.read_table(saved("\n".join(",".join(map(str, row)) for row in rows)))
    assert (frame.columns, frame["RECORD"].to_list()) == (names, [*range(n_rows)])


def test_words_that_may_be_data_are_left_out_with_a_warning(saved):
    path = saved("t,a,b\nND,ND,ND\nND,ND,ND\n" + BODY)
    with pytest.warns(unbend.DataWarning, match="lines 2 to 3.*--keep-lines"):
        assert unbend.read_table(path, header=1).rows() == ROWS


def test_notes_that_may_be_the_names_are_left_out_with_a_warning(saved):
    path = saved("t,a,b\ns,m,kg\nprobe,left,right\n" + BODY)
    with pytest.warns(unbend.DataWarning, match="lines 2 to 3.*--header"):
        assert unbend.read_table(path).rows() == ROWS


@pytest.mark.parametrize("row", ["red,broken", "green,<0.5"])
def test_a_first_row_with_a_known_level_or_a_bound_is_data(row, saved):
    path = saved(f"kind,y\n{row}\n" + "red,1\nblue,2\n" * 5)
    with pytest.raises(unbend.InputError, match="at line 2"):
        unbend.fit_linear(path, "y")


def test_first_rows_of_missing_values_are_data(saved):
    assert len(unbend.read_table(saved("id,a,b\np,NA,\nq,#DIV/0!,#REF!\nr,1,2\ns,3,5\n"))) == 4


@pytest.mark.parametrize("padded", [False, True])
@pytest.mark.parametrize("n_wells", [1, 2, 96])
def test_a_plate_readers_settings(n_wells, padded, saved):
    names = ["", "Time", "Temp", *(f"A{k + 1}" for k in range(n_wells))]
    settings = [["Reader:", "H1"], ["Date", "03/25/2022"], ["Time", "2:10:05 PM"], []]
    rows = [*settings, names, *(["", f"0:{k:02}:00", 37, *[k / 8] * n_wells] for k in range(20))]
    rows = [row + [""] * (len(names) - len(row)) * padded for row in rows]
    frame = unbend.read_table(saved("\n".join(",".join(map(str, row)) for row in rows)))
    assert (frame.columns[1:], frame.row(2)[1:4]) == (names[1:], (120, 37, 0.25))


def test_an_index_with_no_heading_is_no_predictor(saved):
    model = unbend.fit_linear(saved(",a,b\n" + BODY), "b")
    assert model.coef_names == ["intercept", "a"]
    assert "--features" in model.remarks[0]


def test_a_name_that_was_cut_in_two_is_refused(saved):
    with pytest.raises(unbend.InputError, match=r"longer than its rows.*--names"):
        unbend.read_table(saved("t (s) a b\n" + BODY.replace(",", " ")))


def test_a_long_header_can_be_filled_or_replaced(saved):
    path = saved("t,a,b,comment\n" + BODY)
    assert unbend.read_table(path, ragged="fill")["comment"].null_count() == len(ROWS)
    assert unbend.read_table(path, names=["p", "q", "r"]).rows() == ROWS


@pytest.mark.parametrize("end", ["\n", "\r\n"])
@pytest.mark.parametrize("under", ["", 's,"mg\n/l",kg\n'])
@pytest.mark.parametrize("above", ["", '"A title\non two lines"\n'])
@pytest.mark.parametrize("names", [["x", "dose\n(mg)", "y"], ["a\n\nb", "c", "d\n1"]])
def test_wrapped_names(names, above, under, end, saved):
    header = ",".join(f'"{name}"' if "\n" in name else name for name in names)
    frame = unbend.read_table(saved(f"{above}{header}\n{under}{BODY}".replace("\n", end)))
    assert (frame.columns, frame.rows()) == ([name.replace("\n", end) for name in names], ROWS)


@pytest.mark.parametrize("head", ['"dose\n(mg)",y', "Doses\ndose,y"])
def test_two_columns_of_whole_numbers_are_not_one_with_decimal_commas(head, saved):
    assert unbend.read_table(saved(f"{head}\n1,2\n3,5\n4,9\n")).rows() == [(1, 2), (3, 5), (4, 9)]
