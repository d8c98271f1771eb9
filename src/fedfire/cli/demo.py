"""`fedfire demo`."""

import shlex
import shutil
import sys
from pathlib import Path
from typing import Annotated

import typer

from fedfire.cli.options import Backbone, ClassMap, Json, Verbose
from fedfire.cli.terminal import say, show_messages
from fedfire.cli.train import print_result
from fedfire.progress import log

_DRAWN = (
    "These were drawn scenes. They show how fedfire works, but not how accurate it is. To see"
    " that, pass real pictures as DATA."
)


def demo(
    data: Annotated[
        Path | None, typer.Argument(help="A folder or a manifest. Without it, scenes are drawn.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="RUN", help="The run folder (runs/demo).")
    ] = None,
    preset: Annotated[
        str | None, typer.Option(metavar="paper", help="Run the paper's system, small.")
    ] = None,
    class_map: ClassMap = None,
    backbone: Backbone = None,
    as_json: Json = False,
    verbose: Verbose = False,
) -> None:
    """Train on a few hundred pictures, to see how it all works."""
    from fedfire.simulation import demo as demos

    show_messages(verbose)
    given = {"preset": preset, "class_map": class_map, "backbone": backbone}
    shown = demos.demo(data, out, **{name: value for name, value in given.items() if value})
    print_result(shown.result, as_json)
    tell = log.info if as_json else say
    if data is None:
        tell(_DRAWN)
    if shown.from_starter:
        tell("The run began from the starter, so its model works on real photos too.")
    command = [*_program(), "detect", shown.example, "--model", shown.result.model.parent]
    command += ["--backbone", backbone] if backbone and not preset else []
    tell(f"Next:   {shlex.join(map(str, command))}")


def _program() -> list[str]:
    """How the user can call fedfire from the shell that they are in."""
    called = Path(sys.argv[0])
    if called.suffix == ".py":
        return [sys.executable, "-m", "fedfire"]
    found = shutil.which("fedfire")
    return ["fedfire" if found and Path(found).resolve() == called.resolve() else str(called)]
