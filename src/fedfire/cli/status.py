"""`fedfire status`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fedfire.cli.consortium import Dir
from fedfire.cli.options import Json
from fedfire.cli.terminal import end_on_signals, say, show_messages

if TYPE_CHECKING:
    from fedfire.consortium.party_status import PartyStatus

_WORDS = {True: "yes", False: "no", None: "unknown"}


def status(
    folder: Dir,
    data: Annotated[
        list[Path] | None, typer.Argument(help="At a site, its pictures.", show_default=False)
    ] = None,
    wait: Annotated[
        float,
        typer.Option(
            metavar="S", min=1, max=10**7, help="Coordinator: seconds to await the sites."
        ),
    ] = 12,
    as_json: Json = False,
) -> None:
    """Show who has accepted the roster, who is connected, and whether a run could start."""
    from fedfire.consortium.party_status import party_status

    end_on_signals()
    show_messages()
    found = party_status(folder, data or [], wait)
    if as_json:
        print(json.dumps(found.model_dump(mode="json")))
    else:
        _print(found, folder)


def _print(found: "PartyStatus", folder: Path) -> None:
    if found.fingerprint:
        say(f"Fingerprint: {found.fingerprint}")
    for site in found.sites:
        state = "is ready" if site.ready else f"is not ready ({site.why_not})"
        if not site.ready and site.why_not == "it is not known":
            state = "may or may not be ready"
        old = " It has not upgraded fedfire." * (site.upgraded is False)
        say(
            f"  {site.name} {state}. Roster accepted: {_WORDS[site.accepted]}. Connected:"
            f" {_WORDS[None if found.can_start is None else site.connected]}.{old}"
        )
    if found.quorum and found.can_start is not None:
        ready = sum(site.ready for site in found.sites)
        verdict = "A run could start" if found.can_start else "A run cannot start yet"
        say(f"{verdict}: it needs {found.quorum} ready sites, and has {ready}.")
    if found.model:
        say(f"The model in use has the id {found.model}.")
    if found.held:
        say(f"A new model is held. {' '.join(found.held)} To use it, run: fedfire accept {folder}")
    for note in found.notes:
        say(note)
