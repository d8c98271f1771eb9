"""The coordinator's folder, and making it."""

from pathlib import Path

from fedfire.consortium import enrolment
from fedfire.consortium.enrolment import Invitation
from fedfire.consortium.party_folder import RSA_BITS, PartyFolder
from fedfire.consortium.run_history import RunHistory
from fedfire.consortium.settings import COORDINATOR_FILE, CoordinatorSettings
from fedfire.errors import ModelError, UsageError
from fedfire.federation.coordinator.receipts import Receipts
from fedfire.privacy.keys import Keys
from fedfire.privacy.roster import COORDINATOR, Party
from fedfire.privacy.schemes.registry import RemoteSchemeName
from fedfire.progress import log
from fedfire.storage.atomic import PRIVATE, write_atomically
from fedfire.storage.records import store_record
from fedfire.web.address import Address
from fedfire.web.certificates import Authority


class CoordinatorFolder(PartyFolder):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.settings_file = path / "coordinator.toml"
        self.flower = path / "flower"
        self.runs = RunHistory(path / "runs")
        self.receipts = Receipts(path / "receipts")
        self.standings_file = path / "board.json"

    def party(self) -> Party:
        if not self.roster_file.exists():
            raise UsageError(
                f"There is no roster yet. Run: fedfire consortium roster {self.path} REQUEST..."
            )
        return Party(enrolment.read_roster(self.roster_file), COORDINATOR, self.keys)

    def use_latest_model(self) -> None:
        if run := self.runs.latest_finished():
            write_atomically(self.model, run.folder.model.read_bytes())
        else:
            self.model.unlink(missing_ok=True)

    def authority(self) -> Authority:
        try:
            return Authority.from_pem(self.authority_file.read_bytes())
        except ValueError as error:
            raise ModelError(f"{self.authority_file} is damaged. Restore it.") from error


def create_consortium(
    path: Path, address: str, listen: str | None, scheme: RemoteSchemeName
) -> Path:
    """Returns the invitation. Runs that are in the folder stay, so that lost keys lose no sums."""
    party_folder = CoordinatorFolder(path)
    if party_folder.keys_file.exists():
        raise UsageError(f"{path} holds a party's keys already. Name a new folder.")
    public_address = Address.parse(address)
    settings = CoordinatorSettings(address=public_address, listen=listen or "127.0.0.1")
    listening = settings.listening
    party_folder.make()
    keys, authority = Keys.generate(RSA_BITS), Authority.generate()
    if not party_folder.settings_file.exists():
        own = str(listening) if listening.port != public_address.port else listening.host
        write_atomically(
            party_folder.settings_file,
            COORDINATOR_FILE.format(address=public_address, listen=own).encode(),
        )
    invitation = Invitation(
        address=str(public_address),
        scheme=scheme,
        authority=authority.public_pem,
        coordinator=keys.public,
    )
    store_record(party_folder.invitation_file, invitation)
    write_atomically(party_folder.authority_file, authority.to_pem(), PRIVATE)
    party_folder.roster_file.unlink(missing_ok=True)
    party_folder.store(keys)
    warn_if_loopback_only(settings, party_folder.settings_file)
    return party_folder.invitation_file


def warn_if_loopback_only(settings: CoordinatorSettings, file: Path) -> None:
    if settings.listening.is_loopback and not settings.address.is_loopback:
        log.warning(
            'Only this machine can reach the port. To let sites in, set listen = "0.0.0.0" in %s.',
            file,
        )
