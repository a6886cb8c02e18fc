"""Run an export for real: in Python, in three databases, and in LibreOffice."""

import csv
import datetime as dt
import io
import os
import runpy
import shutil
import sqlite3
import subprocess
import tempfile
import warnings
from contextlib import closing, contextmanager
from decimal import Decimal
from pathlib import Path

import duckdb
import numpy as np
import openpyxl
import pandas as pd
import pytest

import unbend


def records(frame):
    """Rows of Python's own values, with None for a missing one."""
    plain = frame.astype(object).where(frame.notna(), None)
    return [
        [k.to_pydatetime() if isinstance(k, pd.Timestamp) else k for k in row]
        for row in plain.to_numpy().tolist()
    ]


def in_python(path, frame, lenient=True):
    predict = runpy.run_path(str(path))["predict"]

    def predicted(row):
        try:
            return predict(dict(zip(frame, row, strict=True)))
        except ValueError as error:
            if not (lenient and " must be a " in str(error)):  # its refusal of a bad cell
                raise
            return {}

    return pd.DataFrame([*map(predicted, records(frame))])


def _script(frame, table):
    """Makes the table, with an `id` to sort by. The frame's `attrs` may give a column's type."""

    def literal(value):
        if isinstance(value, str | dt.date | Decimal):
            return "'" + str(value).replace("'", "''") + "'"
        return "NULL" if value is None else repr(value)

    def name(text):
        return '"' + text.replace('"', '""') + '"'

    kinds = {"f": "DOUBLE PRECISION", "i": "BIGINT", "b": "BOOLEAN", "M": "TIMESTAMP"}
    types = {k: kinds.get(frame[k].dtype.kind, "TEXT") for k in frame} | frame.attrs
    columns = ", ".join(f"{name(k)} {types[k]}" for k in frame)
    rows = (f"({k}, {', '.join(map(literal, row))})" for k, row in enumerate(records(frame)))
    return (
        f"CREATE TEMPORARY TABLE {name(table)} (id INTEGER, {columns});\n"
        f"INSERT INTO {name(table)} VALUES {', '.join(rows)};\n"
    )


def _added(header, rows, frame):
    assert header[: 1 + frame.shape[1]] == ["id", *frame]
    found = pd.DataFrame(sorted(rows, key=lambda row: int(row[0])), columns=header)
    return found.iloc[:, 1 + frame.shape[1] :]


def in_sqlite(path, frame, table="data"):
    with closing(sqlite3.connect(":memory:")) as database:
        database.executescript(_script(frame, table))
        cursor = database.execute(path.read_text("utf-8"))
        return _added([k[0] for k in cursor.description], cursor.fetchall(), frame)


def in_duckdb(path, frame, table="data"):
    with duckdb.connect() as database:
        database.execute(_script(frame, table))
        cursor = database.execute(path.read_text("utf-8"))
        return _added([k[0] for k in cursor.description], cursor.fetchall(), frame)


@contextmanager
def postgres():
    """A server of its own, which listens only on a socket in its own folder."""
    found = [shutil.which("initdb"), *Path("/usr/lib/postgresql").glob("*/bin/initdb")]
    if not any(found):
        pytest.skip("PostgreSQL is not installed")
    programs = Path(next(filter(None, found))).resolve().parent
    user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root

    with tempfile.TemporaryDirectory() as folder:

        def run(program, *args, **more):
            command, env = [programs / program, *args], {"PGCLIENTENCODING": "UTF8"}
            more |= {"user": user, "cwd": folder, "capture_output": True, "env": env}
            done = subprocess.run(command, check=False, **more)
            assert done.returncode == 0, done.stderr.decode()[:2000]
            return done.stdout.decode()

        def in_postgres(path, frame, table="data", settings=""):
            script = (_script(frame, table) + settings + path.read_text("utf-8") + ";").encode()
            flags = "-X", "-q", "--csv", "-v", "ON_ERROR_STOP=1", "-h", folder, "-U", "test"
            header, *rows = csv.reader(io.StringIO(run("psql", *flags, "postgres", input=script)))
            words = {"": None, "t": True, "f": False}
            return _added(header, [[words.get(k, k) for k in row] for row in rows], frame)

        if user:
            shutil.chown(folder, user)
        run("initdb", "-D", "db", "-U", "test", "-E", "UTF8", "--no-sync")
        options = f"-c listen_addresses= -c statement_timeout=30s -k {folder}"
        run("pg_ctl", "-D", "db", "-l", "log", "-w", "-o", options, "start")
        try:
            yield in_postgres
        finally:
            run("pg_ctl", "-D", "db", "-m", "immediate", "stop")


def in_libreoffice(jobs):
    """Each job is a workbook and the rows to type on its first sheets. It gets their outputs."""
    if shutil.which("soffice") is None:
        pytest.skip("LibreOffice is not installed")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for k, (path, *frames) in enumerate(jobs):
            book = openpyxl.load_workbook(path)
            for sheet, frame in zip(book.worksheets, frames, strict=False):
                header = [cell.value for cell in sheet[1]]
                for i, row in enumerate(records(frame), 2):
                    for column, value in zip(frame, row, strict=True):
                        if column in header:
                            cell = sheet.cell(i, header.index(column) + 1, value)
                            cell.data_type = "s" if isinstance(value, str) else cell.data_type
            book.save(folder / f"{k}.xlsx")
        command = ["soffice", f"-env:UserInstallation={(folder / 'profile').as_uri()}"]
        command += ["--headless", "--convert-to", "xlsx", "--outdir", folder / "out"]
        subprocess.run([*command, *folder.glob("*.xlsx")], check=True, capture_output=True)
        found = []
        for k, (_, *frames) in enumerate(jobs):
            path = folder / "out" / f"{k}.xlsx"
            with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book:
                for sheet, frame in zip(book.worksheets, frames, strict=False):
                    header, *rows = sheet.iter_rows(max_row=len(frame) + 1, values_only=True)
                    found.append(pd.DataFrame(rows, columns=header).replace({"": None}))
        return found


ALL = {"python": "py", "sqlite": "sql", "duckdb": "sql", "postgres": "sql", "libreoffice": "xlsx"}
EACH = [pytest.param(name, marks=pytest.mark.slow if name == "libreoffice" else ()) for name in ALL]


def run(engine, jobs):
    """Each job is a folder with an export named m, and the rows to predict."""
    jobs = [(folder / f"m.{ALL[engine]}", frame) for folder, frame in jobs]
    if engine == "libreoffice":
        return in_libreoffice(jobs)
    if engine == "postgres":
        with postgres() as in_postgres:
            return [in_postgres(*job) for job in jobs]
    return [globals()[f"in_{engine}"](*job) for job in jobs]


def assert_agrees(model, new, out, level, case):
    """Medians to a thousandth of the interval's width; the rest to 3% on nine rows in ten."""
    with warnings.catch_warnings(action="ignore", category=unbend.DataWarning):
        predicted = model.predict_dist(new)
    tail = (1 - level) / 2
    true = predicted.summary({"median": 0.5, "lower": tail, "upper": 1 - tail})
    true |= predicted.columns() | {"outside": model.outside(new)}
    out = out.rename(columns=lambda name: str(name).removeprefix(f"{model.target}_"))
    width = true["upper"] - true["lower"] if "mean" in true else 1.0
    for name, values in true.items():
        if values.dtype.kind != "f":
            same = out[name].astype(values.dtype).to_numpy() == values
            assert same.mean() >= (1 if name == "outside" else 0.97), (case, name)
            continue
        found = out[name].to_numpy(float)
        assert np.array_equal(np.isnan(found), np.isnan(values)), (case, name)
        # An interval that is one value has no width, so there the mean itself is the measure.
        scale = 1 if name[0] == "p" else np.where(width, width, true["mean"] + 1e-9)
        errors = (np.abs(found - values) / scale)[~np.isnan(values)]
        if name == "median":
            jumps = np.all(values % 1 == 0)  # a count at the edge of a jump may be off by one
            assert np.mean(errors < 1e-3) >= (0.97 if jumps else 1), (case, name)
        assert np.quantile(errors, 0.9) < (0.002 if name[0] == "p" else 0.03), (case, name)
