"""The withdrawals that a party knows of, and the sums that need none."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AwareDatetime, Field

from fedfire.storage.records import Record, load_record, store_record

SumId = Annotated[str, Field(pattern=r"^[0-9a-f]{32}-\d{1,19}$")]


class Withdrawal(Record):
    site: Annotated[str, Field(max_length=64)]
    sums: tuple[SumId, ...]
    """The ids of those from which its updates were taken out."""
    utc: AwareDatetime

    @property
    def sentence(self) -> str:
        return f"{self.site} withdrew its pictures on {self.utc:%Y-%m-%d}."


class _WithdrawalsFile(Record):
    format: Literal["withdrawals"] = "withdrawals"
    version: Literal[1] = 1
    withdrawals: tuple[Withdrawal, ...] = ()
    unused_sums: frozenset[str] = frozenset()
    """Those that this site sent to, and that are in the consortium's model no more."""


class WithdrawalLog:
    def __init__(self, file: Path) -> None:
        self._file = file

    def all(self) -> tuple[Withdrawal, ...]:
        return self._read().withdrawals

    def add(self, withdrawals: Iterable[Withdrawal]) -> list[Withdrawal]:
        """Returns those that are new."""
        known = self.all()
        if new := [each for each in withdrawals if each not in known]:
            store_record(
                self._file, self._read().model_copy(update={"withdrawals": (*known, *new)})
            )
        return new

    def gone_from(self, sum_id: str) -> set[str]:
        return {each.site for each in self.all() if sum_id in each.sums}

    def unused_sums(self) -> frozenset[str]:
        return self._read().unused_sums

    def note_unused_sums(self, sums: frozenset[str]) -> None:
        if sums != self.unused_sums():
            store_record(self._file, self._read().model_copy(update={"unused_sums": sums}))

    def _read(self) -> _WithdrawalsFile:
        if not self._file.exists():
            return _WithdrawalsFile()
        return load_record(_WithdrawalsFile, self._file, "Restore it from a backup.")
