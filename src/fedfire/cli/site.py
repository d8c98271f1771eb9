"""`fedfire site`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from fedfire.cli.consortium import Dir
from fedfire.cli.options import Backbone, ClassMap, Json, TrustLabels, Verbose
from fedfire.cli.terminal import end_on_signals, say, show_messages
from fedfire.errors import needs_extra
from fedfire.progress import log


def site(
    folder: Dir,
    data: Annotated[list[Path], typer.Argument(help="This site's own labelled pictures.")],
    forever: Annotated[
        bool, typer.Option("--forever", help="Stay for every later run, as a service does.")
    ] = False,
    wait: Annotated[
        float | None, typer.Option(metavar="S", help="Seconds to keep trying to connect (3600).")
    ] = None,
    trust_labels: TrustLabels = False,
    class_map: ClassMap = None,
    backbone: Backbone = None,
    as_json: Json = False,
    verbose: Verbose = False,
) -> None:
    """Take part in the consortium's next run, and keep its model. DIR/site.toml has the rules."""
    end_on_signals()
    with needs_extra("network"):
        from fedfire.consortium.site_service import take_part
    from fedfire.cli.tables import print_comparison
    from fedfire.runs.report.overview import too_few

    show_messages(verbose)
    given = {"wait": wait, "class_map": class_map, "backbone": backbone}
    flags = {name: value for name, value in given.items() if value is not None}
    for scores in take_part(folder, data, flags, forever, trust_labels):
        if as_json:
            print(
                json.dumps(scores.model_dump(mode="json", exclude={"format", "version"})),
                flush=True,
            )
        else:
            say()
            print_comparison(scores.by_model)
            say(f"Model:  {scores.model}")
            say(f"Report: {folder / 'report.html'}")
        if caution := too_few(scores.test.pictures):
            log.warning(caution)
        if scores.held:
            log.warning(
                "The new model is held, so this site does not use it. %s To use the new"
                " one all the same, run: fedfire accept %s",
                " ".join(scores.held),
                folder,
            )
            if not forever:
                raise typer.Exit(1)
