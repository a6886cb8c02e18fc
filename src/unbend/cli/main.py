"""The `unbend` program: its commands, and how warnings and errors reach the user."""

import sys
import warnings
from typing import Annotated, Any

import typer

from unbend import __version__
from unbend.cli import curves, dependence, models, shapes
from unbend.display.page import printable
from unbend.errors import DataWarning, InputError

app = typer.Typer(
    help="Find the curve in your data, and how sure you can be.",
    epilog="Example: unbend fit cars.csv --target mpg --report cars.html",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for command in (
    *(dependence.scan, dependence.corr, shapes.fit, models.predict, models.update),
    *(shapes.ace, curves.curve, curves.invert),
):
    app.command()(command)


def _version(asked: bool) -> None:
    if asked:
        print(f"unbend {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print(f"Warning: {printable(str(message))}", file=sys.stderr)


def main(args: list[str] | None = None) -> None:
    with warnings.catch_warnings():
        warnings.simplefilter("always", DataWarning)
        warnings.showwarning = _show_warning
        try:
            app(args, prog_name="unbend")
        except InputError as error:
            print(f"Error: {printable(str(error))}", file=sys.stderr)
            sys.exit(2)
