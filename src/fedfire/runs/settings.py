"""A run's settings: defaults, then a preset, then a config file, then flags."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, ValidationError

from fedfire.errors import UsageError
from fedfire.model.model_file import RecipeName
from fedfire.privacy.quorum import MAX_SITES
from fedfire.privacy.roster import SECURE_MODULUS_BITS, AesBits, ModulusBits, SchemeName
from fedfire.recipes.plan import Augment, Count, Epsilon, Optimiser, Rate, Schedule, Seed, SizePx
from fedfire.storage.records import Record, did_you_mean, what_is_wanted
from fedfire.storage.settings_file import read_toml

_MAX_CONFIG_BYTES = 2**16

Sites = Annotated[int, Field(ge=1, le=MAX_SITES)]
Folder = Annotated[Path, AfterValidator(lambda path: path.expanduser().resolve())]


class _FedavgSettings(Record):
    network: str = "resnet18"
    pretrained: bool = True
    freeze_backbone: bool = False
    rounds: Count = 20
    sites_per_round: Sites | None = None
    local_epochs: Count = 1
    batch_size: Count = 32
    size: SizePx = 224
    optimiser: Optimiser = "adamw"
    lr: Rate = 0.001
    schedule: Schedule = "cosine"
    final_lr: Rate | None = None
    decay_rounds: Count | None = None
    augment: Augment = "flip"
    device: Literal["auto", "cpu", "cuda"] = "auto"
    threads: int | None = Field(default=None, ge=1, le=1024)


class Settings(_FedavgSettings):
    preset: Literal["paper"] | None = None
    recipe: RecipeName = "solve"
    scheme: SchemeName = "masked"
    quorum: Sites | None = None
    colluders: int | None = Field(default=None, ge=0)
    sites: Sites | None = None
    partition: Literal["iid", "dirichlet"] = "iid"
    alpha: float = Field(default=0.5, ge=0.01, le=1000)
    class_map: str | None = None
    base: Literal["starter"] | Folder | None = Field(default=None, union_mode="left_to_right")
    epsilon: Epsilon | None = None
    dropout: float = Field(default=0.0, ge=0, le=1)
    seed: Seed = 0
    target_fpr: float = Field(default=0.01, gt=0, lt=1)
    backbone: Folder | None = None
    aes_bits: AesBits = 128
    rsa_bits: ModulusBits = 3072
    paillier_bits: ModulusBits = 2048
    insecure_paper_parameters: bool = False

    @property
    def insecure(self) -> bool:
        paillier = self.scheme == "paillier" and self.paillier_bits < SECURE_MODULUS_BITS
        return paillier or self.rsa_bits < SECURE_MODULUS_BITS


PAPER: dict[str, Any] = {
    "recipe": "fedavg",
    "network": "resnet18",
    "sites": 10,
    "sites_per_round": 6,
    "rounds": 20,
    "local_epochs": 3,
    "batch_size": 32,
    "optimiser": "momentum",
    "lr": 0.001,
    "schedule": "constant",
    "scheme": "threshold",
    "aes_bits": 128,
    "rsa_bits": 1024,
    "insecure_paper_parameters": True,
}
_MAY_CHANGE_ON_RESUME = frozenset({"dropout", "backbone", "device"})


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _is_path(name: str, value: object) -> bool:
    """A folder that is called starter can be named as ./starter."""
    if not isinstance(value, str):
        return False
    return name == "backbone" or (name == "base" and value.strip().lower() != "starter")


def read_config(file: Path) -> dict[str, Any]:
    """Keys are the flags' names, and paths start from the file's own folder."""
    given = {}
    for key, value in read_toml(file, _MAX_CONFIG_BYTES).items():
        name = key.lower().replace("-", "_")
        if name in given:
            raise UsageError(f"{file} sets {name} twice. Remove one.")
        if isinstance(value, dict):
            raise UsageError(f"{file} has a table [{key}]. Put every setting at the top level.")
        given[name] = file.parent / Path(value).expanduser() if _is_path(name, value) else value
    return given


def resolve(given: Mapping[str, Any]) -> Settings:
    asked = _parse(given)
    values = asked.model_dump(include=set(given))
    if asked.preset:
        values = PAPER | values
        if "sites_per_round" not in given:
            values["sites_per_round"] = min(values["sites_per_round"], values["sites"])
        if "schedule" not in given and given.keys() & {"final_lr", "decay_rounds"}:
            values["schedule"] = "linear"
    settings = Settings(**values)
    _check(settings, set(given))
    return settings


def for_resuming(stored: Settings, given: Mapping[str, Any]) -> Settings:
    asked = _parse(given)
    for name in sorted(given.keys() - _MAY_CHANGE_ON_RESUME):
        if getattr(asked, name) != getattr(stored, name):
            raise UsageError(
                f"This run was started with another {flag(name)}, which --resume cannot change."
                " Leave it out, or start a new run."
            )
    return stored.model_copy(update=asked.model_dump(include=given.keys() & _MAY_CHANGE_ON_RESUME))


def _parse(given: Mapping[str, Any]) -> Settings:
    for name in given.keys() - Settings.model_fields.keys():
        if name in ("data", "out", "resume", "overwrite", "config", "json", "verbose"):
            raise UsageError(f"{name} belongs on the command line, not in a config file.")
        hint = did_you_mean(name, Settings.model_fields, "See fedfire train --help.")
        raise UsageError(f"There is no setting {name!r}. {hint}")
    words = {
        k: v.strip().lower() for k, v in given.items() if isinstance(v, str) and not _is_path(k, v)
    }
    try:
        return Settings(**{**given, **words})
    except ValidationError as error:
        name, why = what_is_wanted(error)
        raise UsageError(f"{flag(name)} cannot be {given[name]!r}: {why}.") from error


def _check(settings: Settings, given: set[str]) -> None:
    s, fedavg = settings, settings.recipe == "fedavg"
    only_fedavg = sorted(given & _FedavgSettings.model_fields.keys())
    if only_fedavg and not fedavg:
        raise UsageError(
            f"{flag(only_fedavg[0])} belongs to --recipe fedavg. Add that, or leave it out."
        )
    problems = {
        "--epsilon needs --recipe solve. Under fedavg a picture sways every weight in every round,"
        " and noise that hid it would leave no model.": fedavg and s.epsilon,
        "--base adds to the sums of a solve, and fedavg has none. Use --recipe solve.": fedavg
        and s.base,
        "--partition says how --sites N deals out the pictures. Add --sites.": "partition" in given
        and not s.sites,
        "--alpha sets the skew of --partition dirichlet. Add that.": "alpha" in given
        and s.partition == "iid",
        "A constant --schedule has no --final-lr or --decay-rounds. Choose linear or cosine.": (
            s.schedule == "constant" and (s.final_lr or s.decay_rounds)
        ),
        "--backbone holds pretrained weights, which --no-pretrained turns down. Drop one.": (
            s.backbone and not s.pretrained
        ),
        "1024-bit keys can be broken. Use 2048 bits or more, or add --insecure-paper-parameters.": (
            s.insecure and not s.insecure_paper_parameters
        ),
    }
    for message, present in problems.items():
        if present:
            raise UsageError(message)
