"""`fedfire consortium`: setting up, and going back."""

import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from fedfire.cli.terminal import say, show_messages
from fedfire.errors import UsageError

consortium = typer.Typer(no_args_is_help=True, help="Set up training across machines.")

Dir = Annotated[Path, typer.Argument(metavar="DIR", help="This party's own folder.")]

_BEFORE_YOU_JOIN = (
    "Before you send it, you should know two things. First, if yours is the only site with fire"
    " pictures, the coordinator can see an average of their features. The same goes for smoke."
    " Second, what your site adds to the model stays in it if your site leaves, unless you"
    " withdraw it, which shows it to the coordinator."
)


@consortium.command()
def init(
    folder: Dir,
    address: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="The address that the sites will connect to.")
    ] = "127.0.0.1:8443",
    listen: Annotated[
        str | None,
        typer.Option(metavar="HOST", help="0.0.0.0 lets other machines in (127.0.0.1)."),
    ] = None,
    scheme: Annotated[str, typer.Option(metavar="NAME", help="masked or threshold.")] = "masked",
) -> None:
    """At the coordinator: make its keys, its certificates and an invitation."""
    from fedfire.consortium.coordinator_folder import create_consortium
    from fedfire.privacy.schemes.registry import REMOTE_SCHEMES

    show_messages()
    if (name := scheme.strip().lower()) not in REMOTE_SCHEMES:
        raise UsageError(
            f"--scheme cannot be {scheme!r}. Between machines, use {' or '.join(REMOTE_SCHEMES)}."
        )
    invitation = create_consortium(folder, address, listen, name)
    say(f"Send {invitation} to each site. It holds no secret.")
    say("Each site then runs:  fedfire consortium enrol DIR invitation.json --name NAME")


@consortium.command()
def enrol(
    folder: Dir,
    invitation: Annotated[Path, typer.Argument(help="The coordinator's invitation.json.")],
    name: Annotated[
        str | None,
        typer.Option(
            "--name",
            metavar="NAME",
            help="The site's name, as the others will see it (the name of DIR).",
        ),
    ] = None,
    allow_fedavg: Annotated[
        bool, typer.Option("--allow-fedavg", help="Take part in fedavg too. It needs PyTorch.")
    ] = False,
    dealer: Annotated[
        bool, typer.Option("--dealer", help="Enrol as the dealer of the threshold scheme.")
    ] = False,
) -> None:
    """At a site: make its keys, and a request to join."""
    from fedfire.consortium import member_folder
    from fedfire.privacy.schemes.registry import SCHEMES

    name = folder.resolve().name if name is None else name
    recipes = ["solve", *["fedavg"] * allow_fedavg]
    party_folder = member_folder.MemberFolder(folder)
    has_rules = party_folder.settings_file.exists()
    request = member_folder.enrol(folder, invitation, name, dealer, recipes)
    say(f"Send {request} to the coordinator. It holds no secret.")
    if not dealer:
        say(_BEFORE_YOU_JOIN)
        if warning := SCHEMES[party_folder.invitation.scheme].warning:
            say(warning)
        say(
            "If your site has taken part before, put its ledger.sqlite in this folder now. Without"
            " it, the same pictures could be sent a second time."
        )
        say(f"The rules for what this site will take part in are in {party_folder.settings_file}.")
        if has_rules:
            fedavg = ", and that it lists fedavg under recipes" * allow_fedavg
            say(f"That file is kept as it was. Check that its address is right{fedavg}.")


@consortium.command()
def roster(
    folder: Dir,
    files: Annotated[
        list[Path] | None,
        typer.Argument(help="At the coordinator, requests. At a site, roster.json, or none."),
    ] = None,
    remove: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Coordinator: drop this site.")
    ] = None,
    quorum: Annotated[
        int | None, typer.Option(metavar="T", help="Coordinator: sites needed to open a sum.")
    ] = None,
    colluders: Annotated[
        int | None,
        typer.Option(metavar="C", min=0, help="Coordinator: sites that may side with it."),
    ] = None,
    renew: Annotated[
        bool, typer.Option("--renew", help="Coordinator: a new roster, even of the same sites.")
    ] = False,
    fingerprint: Annotated[
        str | None,
        typer.Option(
            metavar="TEXT",
            help="Site: accept the roster, if this is the fingerprint that the other sites read"
            " out.",
        ),
    ] = None,
) -> None:
    """At the coordinator, join requests into a roster. At a site, show or accept it."""
    from fedfire.consortium.party_folder import PartyFolder

    if not PartyFolder(folder).is_coordinators:
        if remove or renew or quorum is not None or colluders is not None or len(files or []) > 1:
            raise UsageError(
                f"Only the coordinator can change the roster, and {folder} is not its folder."
            )
        _review(folder, files[0] if files else None, fingerprint)
        return
    if fingerprint:
        raise UsageError("--fingerprint is for a site or the dealer. Leave it out.")

    from fedfire.consortium import rosters
    from fedfire.consortium.coordinator_folder import CoordinatorFolder
    from fedfire.privacy.quorum import default_quorum

    party_folder = CoordinatorFolder(folder)
    party_folder.expect(coordinators=True)
    before = party_folder.party().roster if party_folder.roster_file.exists() else None
    drawn = rosters.update_roster(party_folder, files or [], remove or [], quorum, colluders, renew)
    for line in rosters.describe(drawn, before):
        say(line)
    terms = drawn.terms
    if quorum is None and terms.quorum > (
        usual := default_quorum(len(drawn.sites), terms.colluders)
    ):
        say(f"The quorum is still that of an earlier roster. To lower it, add --quorum {usual}.")
    if not before or before.digest != drawn.digest:
        say(f"To let the sites fetch it, open the port with:  fedfire status {folder} --wait 3600")
        say("Each site then runs:  fedfire consortium roster DIR")
        say(
            f"Send {party_folder.roster_file} to {'the dealer, and to ' * bool(drawn.dealer)}any"
            " site whose fedfire is too old to fetch it."
        )


def _review(folder: Path, file: Path | None, fingerprint: str | None) -> None:
    from fedfire.consortium import enrolment, rosters
    from fedfire.consortium.member_folder import MemberFolder
    from fedfire.consortium.roster_offer import roster_to_review

    party_folder = MemberFolder(folder)
    party_folder.expect(coordinators=False)
    before = party_folder.roster_in_force()
    if file:
        offered = party_folder.place_in(enrolment.read_roster(file)).roster
    else:
        offered = roster_to_review(party_folder, is_accepting=fingerprint is not None)
    if fingerprint is not None:
        party_folder.accept(offered, fingerprint)
    for line in rosters.describe(offered, before):
        say(line)
    if party_folder.membership.accepted[-1:] == (offered.digest.hex(),):
        say("This roster is accepted.")
        return
    say(
        "Compare this fingerprint with the other sites' directly, not through the coordinator. If"
        " they all agree, run:"
    )
    again = shlex.join(["fedfire", "consortium", "roster", str(folder), *[str(file)] * bool(file)])
    say(f'  {again} --fingerprint "WHAT THEY READ OUT"')


@consortium.command()
def deal(
    folder: Dir,
    rounds: Annotated[
        int,
        typer.Option(
            metavar="N", min=1, max=10_000, help="Rounds to deal for. A solve run takes 2."
        ),
    ] = 24,
) -> None:
    """At the dealer of the threshold scheme: make the keys (tickets) for the coming rounds."""
    from fedfire.consortium import dealer

    file, dealt = dealer.deal(folder, rounds)
    say(
        f"Dealt rounds {dealt[0]} to {dealt[-1]}. Have {file} copied into the coordinator's folder."
    )


@consortium.command()
def undo(folder: Dir) -> None:
    """At the coordinator, drop the latest run. At a site, go back to the model before."""
    from fedfire.consortium.coordinator_folder import CoordinatorFolder
    from fedfire.consortium.decisions import undo_run
    from fedfire.consortium.site_models import SiteModels

    party_folder = CoordinatorFolder(folder)
    party_folder.expect(coordinators=party_folder.is_coordinators)
    if not party_folder.is_coordinators:
        say(f"{party_folder.model} is now {SiteModels(folder).roll_back()}. The newer one is held.")
        return
    dropped, had_failed, standing = undo_run(party_folder)
    if had_failed:
        say(f"Run {dropped.number} failed, and is in no model, so nothing has changed.")
        say("To drop the run before it as well, give this command again.")
        return
    say(f"Run {dropped.number} is dropped. The pictures that were sent for it stay spent.")
    if standing:
        say(f"The consortium's model is that of run {standing.number}.")
        say(f"To send it to the sites, run:  fedfire coordinator {folder} --hand-out")
    else:
        say("No earlier run has a model. Each site should run:  fedfire consortium undo DIR")


@consortium.command()
def withdraw(
    folder: Dir,
    file: Annotated[
        Path | None,
        typer.Argument(help="At the coordinator, a site's withdrawal. At that site, the receipt."),
    ] = None,
    yes: Annotated[
        bool, typer.Option("--yes", help="Site: consent to showing the coordinator its updates.")
    ] = False,
) -> None:
    """Take all that a site added to the sums out again. This shows it to the coordinator."""
    from fedfire.consortium import withdrawal_request
    from fedfire.consortium.member_folder import MemberFolder

    show_messages()
    party_folder = MemberFolder(folder)
    if party_folder.is_coordinators:
        _subtract(folder, file)
        return
    party_folder.expect(coordinators=False)
    if file:
        done = withdrawal_request.check_receipt(party_folder, file)
        say(f"The receipt bears the coordinator's signature. {done.sentence} Keep the file.")
        return
    request, cautions = withdrawal_request.prepare_withdrawal(party_folder)
    for caution in cautions:
        say(caution)
    if not yes and not (sys.stdin.isatty() and typer.confirm("Do you consent?")):
        raise UsageError("Nothing was withdrawn. To consent, add --yes.")
    written = withdrawal_request.write_withdrawal(party_folder, request)
    say(f"Send {written} to the coordinator. Nobody else can read it.")
    say(f"The coordinator then runs:  fedfire consortium withdraw HUB {shlex.quote(written.name)}")


def _subtract(folder: Path, file: Path | None) -> None:
    from fedfire.consortium.coordinator_folder import CoordinatorFolder
    from fedfire.consortium.withdrawal_subtraction import subtract_site

    if file is None:
        raise UsageError("Name the .withdrawal file that the site sent. Only a site can make one.")
    done, receipt = subtract_site(CoordinatorFolder(folder), file)
    say(
        f"The pictures of {done.site} are out of every sum and model that {folder} keeps for solve."
    )
    say(f"Delete {file} and every older backup of {folder}, and then send {receipt} to the site.")
    say(f"To tell the sites and send them the model, run:  fedfire coordinator {folder} --hand-out")
    say("Tell any site of the first release yourself. It cannot be told over the link.")
