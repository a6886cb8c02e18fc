"""How this folder was written, by unbend 0.1.0 (commit 5f0ecaa).

Run it with that release alone, and never again on existing files: they are the record that later
releases are held to. From tests/, with a checkout of the release at RELEASE:

    PYTHONPATH=RELEASE/src:. python released/0.1.0/write.py

The names below are those that the release's docs/reference.md and docs/sklearn.md call public.
"""

import json
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

from released import interface

import unbend

HERE, RELEASE = Path(__file__).resolve().parent, Path(unbend.__file__).parents[2]

RESULT = "n_rows n_dropped warnings remarks to_dict plot report _repr_html_"
PREDICTS = "predict predict_quantiles predict_dist outside evaluate update"
TERM = "__call__ band table importance closest name columns missing"
DISTRIBUTION = "mean std var median interval ppf isf cdf sf pdf logpdf rvs"
LINEAR = f"""{RESULT} save {PREDICTS} coef coef_sd coef_cov coef_names target alpha beta noise_sd
    dof chi2 log_evidence formula design_matrix sample sample_coef merge copy"""
CURVE = f"{LINEAR} degree degree_probabilities invert"
NAMES = {
    "unbend": " ".join(unbend.__all__),
    "unbend.sklearn": " ".join(interface.ESTIMATORS),
    "fit": f"""{RESULT} save {PREDICTS} target intercept terms response interactions spread tail_dof
        diagnostics transform""",
    "fit.response": "__call__ inverse closest",
    "fit.term": TERM,
    "fit.term of a pair": TERM,
    "fit.term of the spread": TERM,
    "fit.distribution": DISTRIBUTION,
    "ace": f"{RESULT} save target r2 r2_cv r2_modes response terms transform",
    "ace.response": "__call__ table closest",
    "ace.term": TERM,
    "fit_curve": CURVE,
    "fit_curve.distribution": DISTRIBUTION,
    "fit_curve.invert": f"{RESULT} estimate lower upper roots intervals level",
    "fit_linear": LINEAR,
    "curve_prior": CURVE,
    "linear_prior": LINEAR,
    "maximal_correlation": f"""{RESULT} save rho rho_adjusted pvalue interval spectrum f g x_levels
        y_levels px py x_vectors y_vectors b_matrix method converged history""",
    "maximal_correlation.history": "f g",
    "scan": f"{RESULT} columns target matrix pvalues pairs pearson_misses skipped",
    "AdditiveRegressor": "fit predict predict_quantiles model_",
    "BayesianRegressor": "fit partial_fit predict predict_quantiles model_ coef_ intercept_",
    "ACETransformer": "fit transform result_",
    "MaximalCorrelationSelector": "fit result_ scores_ pvalues_ qvalues_",
}
# scikit-learn supplies these, and their parameters are its own to change.
INHERITED = {
    "ACETransformer": "set_output get_feature_names_out",
    "MaximalCorrelationSelector": "transform get_support",
}

COLUMN_FLAGS = "features exclude categorical linear monotone periodic weights groups"
SHARED_FLAGS = """json sep encoding sheet na decimal dates header names skip-lines keep-lines ragged
    ignore-case threads scheduler"""
FLAGS = {
    "scan": "target features exclude categorical weights seed report",
    "corr": "x y counts modes categorical weights method start tol max-iter seed model report",
    "fit": f"""target {COLUMN_FLAGS} response interactions no-spread no-heavy-tails seed model
        report""",
    "ace": f"target {COLUMN_FLAGS} modes seed out model report",
    "curve": """x y degree basis no-intercept alpha beta sigma relative-sigma weights forgetting
        mean model report""",
    "predict": "level quantiles outside sigma out",
    "update": "weights sigma model report",
    "invert": "y by replicates sigma level out report",
}
SHAPES = """--features a,b,hour,kind --categorical kind --linear b --monotone b=+1
    --periodic hour=24 --weights count --groups well --seed 1"""
COMMANDS = [
    "scan t.csv --features a,line,bowl,same --json",
    "scan t.csv --target line --exclude y,s --categorical well --weights count --seed 1 --json",
    "corr t.csv --x a --y well --categorical well --modes 2 --weights count --seed 1 --json",
    "corr counts.csv --counts --method ace --start 1,-1 --tol 1e-9 --max-iter 99 --model p --json",
    f"fit t.csv --target y {SHAPES} --interactions 0 --no-spread --no-heavy-tails --json",
    """fit t.csv --target y --features a,b,hour,kind --response identity --interactions b:kind
        --model fit --json""",
    "predict fit t.csv",
    "predict fit t.csv --level 0.9 --quantiles 0.025,0.1,0.9 --outside --out rows.csv --json",
    "update fit t.csv --weights count --model updated --json",
    f"ace t.csv --target y {SHAPES} --out rows.csv --model ace --json",
    "ace t.csv --target y --features a,b,kind --modes 2 --out rows.csv",
    """curve t.csv --x a --y line --degree 1 --alpha 0 --sigma s --relative-sigma --model line
        --json""",
    "curve t.csv --x a --y y --basis spline --weights count --json",
    """curve t.csv --x a --y bowl --degree 2 --no-intercept --alpha 1 --beta 4 --mean 0,1
        --forgetting 0.99 --json""",
    """curve log.csv --x depth --y load --degree 1 --sep ';' --encoding utf-8 --na=-999 --decimal ,
        --dates dmy --header 2 --names depth,load,day --skip-lines 8 --keep-lines 9 --ragged fill
        --ignore-case --json""",
    "predict line t.csv --sigma s --quantiles 0.1 --outside --out rows.csv --json",
    "update line t.csv --sigma s --json",
    "invert line readings.csv --y line --sigma 0.1",
    "invert line readings.csv --y line --sigma 0.1 --replicates 2 --level 0.9 --json",
    "invert line readings.csv --y line --sigma 0.1 --by sample --out rows.csv --json",
]


def run(*words):
    done = subprocess.run(
        [sys.executable, "-m", "unbend", *words], capture_output=True, text=True, check=False
    )
    return done.returncode, done.stdout, done.stderr


def settled(keys):
    """Without the choice of terms for the spread, which is a finding and no promise."""
    return {k: v for k, v in keys.items() if not re.match(r"\./spread(?!/a(/|$))", k)}


def observed():
    things = interface.specimens()
    names = {
        f"{owner}: {name}": interface.described(getattr(things[owner], name))
        for owner, listed in NAMES.items()
        for name in listed.split()
    }
    names |= {f"{k}: {name}": "anything" for k, v in INHERITED.items() for name in v.split()}
    flags = {k: [f"--{name}" for name in f"{v} {SHARED_FLAGS}".split()] for k, v in FLAGS.items()}
    keys = {k: settled(interface.keys_in(v)) for k, v in interface.dictionaries(things).items()}
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        interface.write_inputs()
        commands = [" ".join(["unbend", *command.split()]) for command in COMMANDS]
        outputs = {command: settled(interface.output_of(command, run)) for command in commands}
    return {"names": names, "flags": flags, "keys": keys, "outputs": outputs}


def laid_out(value, indent=""):
    """JSON with each list on one line."""
    if not isinstance(value, dict):
        return json.dumps(value)
    inner = indent + "  "
    lines = [f"{inner}{json.dumps(key)}: {laid_out(item, inner)}" for key, item in value.items()]
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}"


def copy_programs():
    shutil.copytree(RELEASE / "examples", HERE / "examples", ignore=lambda *_: ["__pycache__"])
    (HERE / "manual").mkdir()
    for page in RELEASE / "README.md", *(RELEASE / "docs").glob("*.md"):
        blocks = re.finditer(r"^```(\w*)\n(.*?)^```\n", page.read_text("utf-8"), re.S | re.M)
        kept = [b[0] for b in blocks if b[1] == "python" or b[2].startswith("unbend ")]
        if kept:
            (HERE / "manual" / page.name).write_text("\n".join(kept), "utf-8")


if __name__ == "__main__":
    text = laid_out(observed()) + "\n"
    with (HERE / "interface.json").open("x") as file:
        file.write(text)
    copy_programs()
