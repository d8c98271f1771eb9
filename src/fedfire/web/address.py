"""Where a coordinator can be reached."""

import ipaddress
import re
from dataclasses import dataclass
from typing import Self
from urllib.parse import urlsplit

from fedfire.errors import UsageError


@dataclass(frozen=True)
class Address:
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> Self:
        try:
            parts = urlsplit("//" + text.strip().lower().removeprefix("https://").rstrip("/"))
            host, port = (parts.hostname or "").encode("idna").decode(), parts.port
            if not (port and re.fullmatch(r"[\w.:-]+", host)) or parts.path or parts.username:
                raise ValueError
        except ValueError as error:
            raise UsageError(
                f"{text!r} is not an address. Write a host and a port, such as"
                " fire.example.org:8443."
            ) from error
        return cls(host, port)

    @property
    def ip(self) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
        try:
            return ipaddress.ip_address(self.host)
        except ValueError:
            return None

    @property
    def is_loopback(self) -> bool:
        return self.ip.is_loopback if self.ip else self.host == "localhost"

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"
