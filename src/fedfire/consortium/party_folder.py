"""A party's folder: what the coordinator's, a site's and the dealer's have in common."""

from functools import cached_property
from pathlib import Path

from fedfire.consortium import enrolment
from fedfire.consortium.enrolment import Invitation
from fedfire.consortium.withdrawal_log import WithdrawalLog
from fedfire.errors import ModelError, UsageError
from fedfire.model import model_file
from fedfire.privacy.keys import Keys
from fedfire.privacy.refusals import Refusal
from fedfire.storage.atomic import PRIVATE, write_atomically
from fedfire.storage.records import load_record

RSA_BITS = 3072


class PartyFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.keys_file = path / "keys"
        """It is written last, so a folder that has it is wholly set up."""
        self.invitation_file = path / "invitation.json"
        self.roster_file = path / "roster.json"
        self.authority_file = path / "authority.pem"
        self.model = path / model_file.FILE_NAME
        self.withdrawals = WithdrawalLog(path / "withdrawals.json")
        self.restore_notice = path / "restored.txt"
        """Every backup holds one, and no run starts while it is there."""

    @property
    def is_coordinators(self) -> bool:
        return self.authority_file.exists()

    @cached_property
    def invitation(self) -> Invitation:
        return load_record(
            Invitation, self.invitation_file, "Copy the coordinator's again.", enrolment.MAX_BYTES
        )

    @cached_property
    def keys(self) -> Keys:
        try:
            return Keys.from_bytes(self.keys_file.read_bytes())
        except Refusal as error:
            raise ModelError(
                f"{self.keys_file} cannot be used: {error}. See 'A lost key or disk' in the manual."
            ) from error

    def expect(self, coordinators: bool) -> None:
        if not self.keys_file.is_file():
            if self.restore_notice.exists():
                raise UsageError(
                    f"{self.path} holds no keys, since it comes from a backup. Follow the steps in"
                    f" {self.restore_notice}."
                )
            command = "init" if coordinators else "enrol"
            raise UsageError(
                f"{self.path} holds no keys. Name the folder that consortium {command} made."
            )
        if self.is_coordinators != coordinators:
            whose = "is not" if coordinators else "is"
            raise UsageError(f"{self.path} {whose} a coordinator's folder. Check the path.")

    def make(self) -> None:
        if self.path.exists() and not self.path.is_dir():
            raise UsageError(f"{self.path} is a file. Name a new folder.")
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)

    def store(self, keys: Keys) -> None:
        write_atomically(self.keys_file, keys.to_bytes(), PRIVATE)
