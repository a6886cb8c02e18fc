"""The `unbend` program: its commands, and how warnings and errors reach the user."""

import signal
import sys
import warnings
from contextlib import suppress
from typing import Annotated

import typer

from unbend import __version__
from unbend.cli import analyses, decisions, models
from unbend.cli.output import print_text
from unbend.cli.terminal import say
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
    *(analyses.scan, analyses.corr, analyses.fit, models.predict, models.update),
    *(models.estimate, models.simulate),
    *(analyses.ace, analyses.curve, models.invert, models.export),
    *(decisions.optimize, decisions.suggest),
):
    app.command()(command)
for command in (models.effect, models.derive, models.compare):  # -5 and -log10(ec50) are no flags
    app.command(context_settings={"ignore_unknown_options": True})(command)


def _version(asked: bool) -> None:
    if asked:
        print_text(f"unbend {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


def main(args: list[str] | None = None) -> None:
    if args is None:  # run as a program: a kill unwinds, as Ctrl-C does, and leaves no partial file
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    with warnings.catch_warnings():
        warnings.simplefilter("always", DataWarning)
        warnings.showwarning = lambda message, *_, **__: say("Warning", message)
        try:
            app(args, prog_name="unbend")
        except InputError as error:
            say("Error", error)
            sys.exit(2)
        except OSError as error:  # the system's refusal, as when Typer prints help to a full disk
            say("Error", error)
            if args is None:
                with suppress(OSError):
                    sys.stdout.close()  # or Python would try its buffer again at exit
            sys.exit(2)
