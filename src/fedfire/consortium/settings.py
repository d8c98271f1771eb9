"""`coordinator.toml` and `site.toml`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BeforeValidator, Field, ValidationError

from fedfire.data.labels import CLASSES, Label
from fedfire.errors import UsageError
from fedfire.model.model_file import Classes, RecipeName
from fedfire.recipes.plan import PICTURE_BITS, Count
from fedfire.runs.settings import Folder, Settings, flag, read_config
from fedfire.storage.records import Record, did_you_mean, what_is_wanted
from fedfire.web.address import Address

R = TypeVar("R", bound=Record)


def _words(value: Any) -> Any:
    """A list, however it is typed: ["a", "b"], "a, b" or "A"."""
    listed = value.replace(",", " ").split() if isinstance(value, str) else value
    return [str(word).strip().lower() for word in listed] if isinstance(listed, list) else listed


def _in_order(value: Any) -> Any:
    words: list[Label] = _words(value)
    known = isinstance(words, list) and set(words) <= set(CLASSES)
    return [label for label in CLASSES if label in words] if known else words


Words = BeforeValidator(_words)
Seconds = Annotated[float, Field(ge=10, le=10**7)]
AnAddress = Annotated[Address, BeforeValidator(lambda text: Address.parse(str(text)))]


class CoordinatorSettings(Record):
    address: AnAddress
    listen: str = "127.0.0.1"
    wait: Seconds = 600
    deadline: Seconds = 7200
    starter: bool = True
    classes: Annotated[Classes, BeforeValidator(_in_order)] = CLASSES
    max_pictures: int = Field(default=4096, ge=1, le=2**PICTURE_BITS)

    @property
    def listening(self) -> Address:
        """`listen` may name a port of its own, for a gateway behind a port forward."""
        if self.listen.count(":") == 1 or "]:" in self.listen:
            return Address.parse(self.listen)
        return Address(self.listen.strip("[] "), self.address.port)


class SiteSettings(Record):
    address: AnAddress
    wait: Seconds = 3600
    recipes: Annotated[frozenset[RecipeName], Words] = frozenset({"solve"})
    networks: Annotated[frozenset[str], Words] = frozenset({"resnet18"})
    max_rounds: Count = 100
    max_local_epochs: Count = 10
    max_batch_size: Count = 256
    max_size_px: Count = 512
    min_pictures: Count = 100
    min_per_class: Count = 10
    max_epsilon: float = Field(default=8, gt=0)
    epsilon_budget: float | None = Field(default=None, gt=0)
    allow_repeat: bool = False
    class_map: str | None = None
    backbone: Folder | None = None
    network_weights: Folder | None = None
    device: Annotated[Literal["auto", "cpu", "cuda"], BeforeValidator(lambda t: str(t).lower())] = (
        "auto"
    )
    threads: int | None = Field(default=None, ge=1, le=1024)


_RUN_SETTINGS = Settings.model_fields.keys() - {
    *("scheme", "quorum", "colluders", "aes_bits", "rsa_bits", "paillier_bits"),
    *("insecure_paper_parameters", "preset", "sites", "partition", "alpha", "dropout"),
    *("base", "class_map", "device", "threads"),
}
"""Those of `fedfire train` that are the coordinator's to choose. The roster fixes the scheme."""

COORDINATOR_FILE = """\
# The coordinator's settings. A flag of `fedfire coordinator` overrides the line of the same name.
address = "{address}"  # What the sites dial.
listen = "{listen}"  # 0.0.0.0 opens the port to other machines.
# wait = 600  # Seconds that a site may be silent before a phase goes on without it.
# deadline = 7200  # The most seconds that a phase may take.
# starter = true  # The first solve begins from the starter model's sums.
# classes = ["fire", "smoke", "neutral"]
# max_pictures = 4096  # Under fedavg, the most training pictures at one site.

# Training settings have the names of the flags of `fedfire train`.
# recipe = "solve"
# target_fpr = 0.01
# epsilon = 4
"""

SITE_FILE = """\
# This site's settings. The coordinator cannot change them, and they never leave the site.
address = "{address}"  # The coordinator.
# wait = 3600  # Seconds to keep dialling before giving up. --forever never does.

# What the site will take part in.
recipes = {recipes}
# networks = ["resnet18"]  # For fedavg.
# max_rounds = 100
# max_local_epochs = 10
# max_batch_size = 256
# max_size_px = 512
# min_pictures = 100  # With fewer new training pictures the site sits out.
# min_per_class = 10  # A class with fewer waits for a later run.
# max_epsilon = 8  # In a run with noise, this holds in place of those two floors.
# epsilon_budget = 8  # Then nothing leaves without noise, and no picture spends more in all.
# allow_repeat = false  # Send old pictures to a run that starts afresh. Sums can be subtracted.

# This machine.
# class_map = "other=neutral"
# backbone = "dinov2-small"  # A folder with model.safetensors, in place of the hub.
# network_weights = "resnet18"  # The same, for fedavg.
# device = "auto"
# threads = 4
"""


def coordinator_settings(
    file: Path, flags: Mapping[str, Any]
) -> tuple[CoordinatorSettings, dict[str, Any]]:
    """The consortium's own, and those that describe the training."""
    values = _read(file, {*CoordinatorSettings.model_fields, *_RUN_SETTINGS}) | dict(flags)
    training = {name: values.pop(name) for name in _RUN_SETTINGS & values.keys()}
    return _checked(CoordinatorSettings, values, file, flags), training


def site_settings(file: Path, flags: Mapping[str, Any]) -> SiteSettings:
    values = _read(file, set(SiteSettings.model_fields))
    if isinstance(folder := values.get("network_weights"), str):
        values["network_weights"] = file.parent / Path(folder).expanduser()
    return _checked(SiteSettings, values | dict(flags), file, flags)


def _read(file: Path, known: set[str]) -> dict[str, Any]:
    if not file.exists():
        raise UsageError(f"{file} is missing. Restore it: it holds this party's own rules.")
    values = read_config(file)
    for name in values.keys() - known:
        hint = did_you_mean(name, known, "Remove the line.")
        raise UsageError(f"{file} cannot set {name!r}. {hint}")
    return values


def _checked(kind: type[R], values: Mapping[str, Any], file: Path, flags: Mapping[str, Any]) -> R:
    try:
        return kind(**values)
    except ValidationError as error:
        name, why = what_is_wanted(error)
        if name not in values:
            raise UsageError(f"{file} sets no {name}. Add that line.") from error
        where = flag(name) if name in flags else f"In {file}, {name}"
        raise UsageError(f"{where} cannot be {values[name]!r}: {why}.") from error
