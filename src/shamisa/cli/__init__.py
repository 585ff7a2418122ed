"""The command line. Commands import torch only when they run, which keeps ``--help`` instant."""

import io
import logging
import os
import sys
import warnings
from typing import Annotated

import typer

from shamisa.cli.benchmark import benchmark
from shamisa.cli.compare import compare
from shamisa.cli.distort import distort
from shamisa.cli.evaluate import evaluate
from shamisa.cli.export import export
from shamisa.cli.fit import fit
from shamisa.cli.learn import learn
from shamisa.cli.map import map_quality
from shamisa.cli.pretrain import pretrain
from shamisa.cli.score import score
from shamisa.cli.strict_command import StrictCommand
from shamisa.cli.terminal import WarningPrinter, in_our_terms, tell
from shamisa.errors import ShamisaError
from shamisa.version import __version__

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
app.command(cls=StrictCommand)(score)
app.command("map", cls=StrictCommand)(map_quality)
for command in (compare, fit, learn, evaluate, benchmark, pretrain, distort, export):
    app.command(cls=StrictCommand)(command)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"shamisa {__version__}")
        raise typer.Exit


@app.callback()
def _before_any_command(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Judge image quality with no reference, and learn to do so from unlabelled photos."""


def main(arguments: list[str] | None = None) -> None:
    """Run a command. What the user can mend ends in a message and status 1."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A name may have letters that the output's encoding lacks, as on Windows.
        sys.stdout.reconfigure(errors="backslashreplace")
    printer = WarningPrinter()
    logging.getLogger("shamisa").addHandler(printer)
    # On Linux, torch then asks for huge pages. Without them, page faults take a third of a training step on the CPU.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    # The reader reports what matters about a file, by name.
    warnings.filterwarnings("ignore", module="PIL")
    try:
        app(arguments, prog_name="shamisa")
    except (ShamisaError, OSError) as error:
        for line in f"error: {in_our_terms(error)}".split("\n"):
            tell(line)
        sys.exit(1)
    finally:
        logging.getLogger("shamisa").removeHandler(printer)
