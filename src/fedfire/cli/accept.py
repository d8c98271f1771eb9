"""`fedfire accept`."""

from pathlib import Path
from typing import Annotated

import typer

from fedfire.cli.terminal import say, show_messages


def accept(
    folder: Annotated[
        Path,
        typer.Argument(
            metavar="DIR", help="A coordinator's or a site's folder, or a state folder."
        ),
    ],
) -> None:
    """Put to use a new model that was held because it seems worse than the one before."""
    from fedfire.consortium.party_folder import PartyFolder

    show_messages()
    if PartyFolder(folder).is_coordinators:
        from fedfire.consortium.coordinator_folder import CoordinatorFolder
        from fedfire.consortium.decisions import accept_run

        run = accept_run(CoordinatorFolder(folder))
        say(f"Run {run.number} is accepted, and later runs will build on it.")
        say(f"To send its model to the sites, run:  fedfire coordinator {folder} --hand-out")
    elif PartyFolder(folder).keys_file.exists():
        from fedfire.consortium.site_models import SiteModels

        say(f"The held model is now {SiteModels(folder).accept()}.")
    else:
        from fedfire.watch.client import WatchClient

        say(f"The watch will now take up the model {WatchClient(folder).accept_held_model()[:8]}.")
