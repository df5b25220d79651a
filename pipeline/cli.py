"""The command line. A user's mistake ends in one message and exit status 2."""

import atexit
import gc
import os
import sys
from typing import Annotated

import typer

from signbeam.errors import SignbeamError
from signbeam.interruption import interrupted, watch_for_interruption
from signbeam.pipeline.commands.classify import classify
from signbeam.pipeline.commands.demo import demo
from signbeam.pipeline.commands.evaluate import evaluate
from signbeam.pipeline.commands.importing import download, import_data
from signbeam.pipeline.commands.inventory import inventory, yearly
from signbeam.pipeline.commands.review import review
from signbeam.pipeline.commands.train import train
from signbeam.pipeline.commands.update import update
from signbeam.pipeline.runner import quieten_beam

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
_WITH_BEAM_FLAGS = {"ignore_unknown_options": True}

app.command()(demo)
app.command("import")(import_data)
app.command()(download)
app.command(context_settings=_WITH_BEAM_FLAGS)(train)
app.command(context_settings=_WITH_BEAM_FLAGS)(classify)
app.command(context_settings=_WITH_BEAM_FLAGS)(update)
app.command(context_settings=_WITH_BEAM_FLAGS)(evaluate)
app.command()(review)
app.command(context_settings=_WITH_BEAM_FLAGS)(inventory)
app.command(context_settings=_WITH_BEAM_FLAGS)(yearly)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(version("signbeam"))
        raise typer.Exit


@app.callback()
def _signbeam(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    """Classify traffic-sign detections, on a laptop or on any Beam runner."""


def main() -> None:
    quieten_beam()
    # Libraries read these as they load. Beam's workers already fill the cores.
    for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ.setdefault(variable, "1")
    # Arrow's allocator would reserve 1 GB of address space at once, which counts against `ulimit -v`.
    os.environ.setdefault("MIMALLOC_ARENA_RESERVE", "64MiB")
    # The libraries leave many lasting objects, which the collector would go through again and again, and at exit.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    watch_for_interruption()
    try:
        app(prog_name="signbeam")
    except (Exception, SystemExit) as error:
        if interrupted() and getattr(error, "code", None) != 0:
            print("Interrupted. Finished work is kept; run the same command again to go on.", file=sys.stderr)
            sys.stdout.flush()
            # Python would wait for the workers' threads, and outputs are safe to drop at any moment.
            os._exit(130)
        if isinstance(error, SystemExit):
            raise
        from signbeam.storage import explain

        if not (message := str(error) if isinstance(error, SignbeamError) else explain(error)):
            raise
        print(f"Error: {message}", file=sys.stderr)
        sys.exit(2)
