"""The settings of a watch, its cameras and its destinations, as read from its TOML file."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import quote

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    FilePath,
    SecretStr,
    ValidationInfo,
    field_validator,
)

from fedfire.errors import UsageError
from fedfire.model.onnx.runtime import Device
from fedfire.model.starter import is_starter
from fedfire.storage.records import R, Record
from fedfire.storage.settings_file import (
    normalised,
    read_toml,
    refuse_unknown,
    setting_name,
    validated,
)
from fedfire.watch.config.masks import MASK_KINDS, Polygon, polygons
from fedfire.watch.config.source import CameraSource

MAX_CAMERAS = 256
_MAX_BYTES = 2**20
_VARIABLE = re.compile(r"\$\{(\w+)\}")
_PATHS = ("model", "backbone", "state", "path", "ca_file")
_ADDRESSES = ("source", "large_source", "url")
_PLURALS = {"cameras": "camera", "webhooks": "webhook"} | {kind[:-1]: kind for kind in MASK_KINDS}


def _printable(name: str) -> str:
    if not name.isprintable():
        raise ValueError("it must be one line of plain text")
    return name


def _web(url: SecretStr) -> SecretStr:
    if not re.fullmatch(r"https?://[^\s/?#]+\S*", url.get_secret_value(), re.IGNORECASE):
        raise ValueError("it must be an address that begins with http:// or https://")
    return url


def _long_enough(secret: SecretStr) -> SecretStr:
    if len(secret) < 16:
        raise ValueError("it must have at least 16 characters")
    return secret


def _bare_host(host: str) -> str:
    if not re.fullmatch(r"[\w.-]+|[0-9a-fA-F]*(:[0-9a-fA-F]*){2,}", host):
        raise ValueError("it must be a name or an IP address alone; port is a setting of its own")
    return host


def _mqtt_version(written: object) -> str:
    text = str(written).strip().lower().removeprefix("v")
    return {"5.0": "5", "311": "3.1.1"}.get(text, text)


def _sha256(text: object) -> str:
    """As a browser or `openssl x509 -fingerprint -sha256` shows it."""
    digits = re.sub(r"^sha-?256[^=:]*[=:]|[\s:-]", "", str(text).strip().lower())
    if not re.fullmatch("[0-9a-f]{64}", digits):
        raise ValueError("it must be a certificate's SHA-256 fingerprint, of 64 hexadecimal digits")
    return digits


def _lower(text: object) -> str:
    return str(text).lower()


Name = Annotated[
    str, BeforeValidator(str), Field(min_length=1, max_length=64), AfterValidator(_printable)
]
Sensitivity = Annotated[float, Field(ge=-5, le=3)]
Masks = Annotated[tuple[Polygon, ...], BeforeValidator(polygons)]
WebAddress = Annotated[SecretStr, AfterValidator(_web)]


class CameraConfig(Record):
    name: Name
    source: CameraSource
    large_source: CameraSource | None = None
    """The same view with more pixels, for close-ups and snapshots."""
    sensitivity: Sensitivity | None = None
    """Added to the logit of each score. None leaves it to a calibration, or else at 0."""
    night_sensitivity: Sensitivity | None = None
    rate: float = Field(default=1, ge=0.2, le=30)
    masks: Masks = ()
    flame_masks: Masks = ()
    smoke_masks: Masks = ()
    persist_s: float = Field(default=2, ge=0.5, le=600)
    clear_s: float = Field(default=15, ge=1, le=3600)
    repeat_s: float = Field(default=300, ge=5)
    frozen_s: float = Field(default=18, ge=5)
    moves: bool = False
    """The camera pans, tilts or patrols, so a changed view is no fault."""
    ca_file: FilePath | None = None
    fingerprint: Annotated[str, BeforeValidator(_sha256)] | None = None
    """Of the one certificate that is accepted, whatever its name, issuer and dates."""
    transport: Annotated[Literal["auto", "tcp", "udp"], BeforeValidator(_lower)] = "auto"
    fps: float | None = Field(default=None, ge=0.01, le=1000)
    """Of a file that has no timestamps, or the rate to ask of a USB camera."""

    @field_validator("fingerprint", "transport")
    @classmethod
    def _suits_the_source(cls, value: str | None, known: ValidationInfo) -> str | None:
        source: CameraSource | None = known.data.get("source")
        if source and source.is_live:
            if known.field_name == "fingerprint" and value and not source.is_secure:
                raise ValueError("it needs a source that begins with https:// or rtsps://")
            if value == "udp" and (source.kind != "rtsp" or source.is_secure):
                raise ValueError("udp is not encrypted, and works only with rtsp:// sources")
        return value


class JsonLinesConfig(Record):
    kind: Literal["jsonl"] = "jsonl"
    name: Name
    path: Path


class WebhookConfig(Record):
    kind: Literal["webhook"] = "webhook"
    name: Name
    url: WebAddress
    secret: Annotated[SecretStr, AfterValidator(_long_enough)]
    ca_file: FilePath | None = None


class MqttConfig(Record):
    kind: Literal["mqtt"] = "mqtt"
    name: Name
    host: Annotated[str, AfterValidator(_bare_host)]
    port: int | None = Field(default=None, ge=1, le=65535)
    tls: bool = False
    ca_file: FilePath | None = None
    username: str | None = None
    password: SecretStr | None = None
    topic: str = Field(default="fedfire", pattern=r"^[\w-]+(/[\w-]+)*$")
    discovery: str = Field(default="homeassistant", pattern=r"^([\w-]+(/[\w-]+)*)?$")
    version: Annotated[Literal["5", "3.1.1"], BeforeValidator(_mqtt_version)] = "5"
    """Never chosen by trial, since a 3.1.1 broker drops a message that it refuses in silence."""
    retain: bool = True


class AppriseConfig(Record):
    kind: Literal["apprise"] = "apprise"
    name: Name
    url: SecretStr
    snapshot: bool = False


DestinationConfig = JsonLinesConfig | WebhookConfig | MqttConfig | AppriseConfig
_DESTINATIONS: dict[str, type[DestinationConfig]] = {
    "jsonl": JsonLinesConfig,
    "webhook": WebhookConfig,
    "mqtt": MqttConfig,
    "apprise": AppriseConfig,
}


class WatchConfig(Record):
    cameras: tuple[CameraConfig, ...] = Field(default=(), max_length=MAX_CAMERAS)
    destinations: tuple[DestinationConfig, ...] = ()
    model: Path | None = None
    backbone: Path | None = None
    device: Device = "auto"
    state: Path | None = None
    quota_mb: int = Field(default=2000, ge=10)
    heartbeat: WebAddress | None = None
    heartbeat_s: float = Field(default=60, ge=1)
    metrics: Annotated[str, BeforeValidator(str)] | None = None


def read_watch_config(file: Path) -> WatchConfig:
    top = _table(read_toml(file, _MAX_BYTES), str(file), file.parent)
    cameras: list[CameraConfig] = []
    for where, table in _tables(top, "camera", file):
        if not isinstance(text := table.pop("source", None), str):
            raise UsageError(f'{where} has no source. Add a line such as source = "rtsp://...".')
        password = table.pop("password", None)
        try:
            source = CameraSource.parse(
                text, file.parent, None if password is None else str(password)
            )
            if (large := table.pop("large_source", None)) is not None:
                table["large_source"] = _large_source(str(large), source, password)
        except UsageError as error:
            raise UsageError(f"{where}: {error}") from error
        if password is not None and "@" not in text:
            raise UsageError(f"{where} has a password and no user name. Write rtsp://user@host/...")
        cameras.append(camera_of(source, table, cameras, where))
    destinations = [
        checked(form, {"name": kind if at == 1 else f"{kind}-{at}", **table}, where)
        for kind, form in _DESTINATIONS.items()
        for at, (where, table) in enumerate(_tables(top, kind, file), 1)
    ]
    if len({destination.name for destination in destinations}) < len(destinations):
        raise UsageError(f"{file} gives two destinations one name. Rename one.")
    top.setdefault("state", file.parent / "state")
    return checked(
        WatchConfig, {**top, "cameras": cameras, "destinations": destinations}, str(file)
    )


def _large_source(text: str, small: CameraSource, password: object) -> CameraSource:
    large = CameraSource.parse(text, password=None if password is None else str(password))
    if large.kind not in ("rtsp", "http"):
        raise UsageError("large_source must begin with rtsp, rtsps, http or https.")
    if small.is_secure and not large.is_secure:
        raise UsageError("source is encrypted, so large_source must begin with rtsps or https.")
    return large.with_login_of(small)


def camera_of(
    source: CameraSource, values: Mapping[str, Any], others: list[CameraConfig], where: str
) -> CameraConfig:
    taken = {camera.name.casefold() for camera in others}
    stem = "".join(filter(str.isprintable, source.name))[:56] or "camera"
    names = (stem if number == 1 else f"{stem}-{number}" for number in range(1, len(taken) + 2))
    unused = next(name for name in names if name.casefold() not in taken)
    camera = checked(CameraConfig, {"name": unused, **values, "source": source}, where)
    if camera.name.casefold() in taken:
        raise UsageError(f"{where}: there is a camera named {camera.name!r} already. Rename one.")
    return camera


def checked(form: type[R], values: Mapping[str, Any], where: str) -> R:
    """The message never quotes a value, which may be a secret."""
    known = [*form.model_fields, *(["camera", *_DESTINATIONS] if form is WatchConfig else [])]
    refuse_unknown(values, known, where, "See the manual's page on watching.")
    return validated(form, values, lambda name: f"{where}: {name}", holds_secrets=True)


def _tables(top: dict[str, Any], kind: str, file: Path) -> list[tuple[str, dict[str, Any]]]:
    found = top.pop(kind, [])
    listed = found if isinstance(found, list) else [found]
    if not all(isinstance(table, dict) for table in listed):
        raise UsageError(f"In {file}, {kind} must be a table. Put its lines under [[{kind}]].")
    places = (f"{file}, {kind} {number}" for number in range(1, len(listed) + 1))
    return [(at, _table(table, at, file.parent)) for at, table in zip(places, listed, strict=True)]


def _table(table: Mapping[str, Any], where: str, folder: Path) -> dict[str, Any]:
    """Keys in any case, `${NAME}` from the environment, and paths from the file's own folder."""
    expanded = {
        key: _expanded(value, where, in_address=setting_name(key) in _ADDRESSES)
        for key, value in table.items()
        if isinstance(value, str)
    }
    return normalised({**table, **expanded}, where, folder, _is_path, _PLURALS)


def _is_path(name: str, value: str) -> bool:
    return name in _PATHS and not (name == "model" and is_starter(value))


def _expanded(text: str, where: str, in_address: bool) -> str:
    def value(found: re.Match[str]) -> str:
        if not (held := os.environ.get(found[1])):
            raise UsageError(f"{where} needs the environment variable {found[1]}. Set it.")
        in_login = in_address and "://" in text[: found.start()] and "@" in text[found.end() :]
        return quote(held, safe="") if in_login else held

    return _VARIABLE.sub(value, text)
