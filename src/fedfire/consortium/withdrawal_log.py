"""The withdrawals that a party knows of."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AwareDatetime, Field

from fedfire.storage.records import Record, load_record, store_record


class Withdrawal(Record):
    site: Annotated[str, Field(max_length=64)]
    sums: tuple[Annotated[str, Field(pattern=r"^[0-9a-f]{32}-\d{1,19}$")], ...]
    """The ids of those from which its updates were taken out."""
    utc: AwareDatetime

    @property
    def sentence(self) -> str:
        return f"{self.site} withdrew its pictures on {self.utc:%Y-%m-%d}."


class _WithdrawalsFile(Record):
    format: Literal["withdrawals"] = "withdrawals"
    version: Literal[1] = 1
    withdrawals: tuple[Withdrawal, ...]


class WithdrawalLog:
    def __init__(self, file: Path) -> None:
        self._file = file

    def all(self) -> tuple[Withdrawal, ...]:
        if not self._file.exists():
            return ()
        return load_record(_WithdrawalsFile, self._file, "Restore it from a backup.").withdrawals

    def add(self, withdrawals: Iterable[Withdrawal]) -> list[Withdrawal]:
        """Returns those that are new."""
        known = self.all()
        if new := [each for each in withdrawals if each not in known]:
            store_record(self._file, _WithdrawalsFile(withdrawals=(*known, *new)))
        return new

    def gone_from(self, sum_id: str) -> set[str]:
        return {each.site for each in self.all() if sum_id in each.sums}
