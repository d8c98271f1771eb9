"""Answering a camera's request for a login: Basic, or Digest by RFC 7616, for HTTP and RTSP.

Headers are text of one character a byte, as `http.client` has them.
"""

import base64
import hashlib
import re
import secrets
from collections.abc import Iterable
from urllib.parse import SplitResult, unquote

from fedfire.watch.capture.errors import LoginRefused, WrongPassword

Challenge = dict[str, str]
"""Its parameters, and under "" its scheme."""

_PART = re.compile(r'([\w-]+)(\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^\s,]*)))?')
_HASHES = {"md5": "md5", "sha256": "sha256", "sha512256": "sha512_256"}


def challenges_in(headers: Iterable[str]) -> list[Challenge]:
    found: list[Challenge] = []
    for name, has_value, quoted, bare in _PART.findall(",".join(headers)):
        if not has_value:
            found.append({"": name.lower()})
        elif found:
            found[-1][name.lower()] = re.sub(r"\\(.)", r"\1", quoted) or bare
    return found


def hash_of(challenge: Challenge) -> str | None:
    """Its name in `hashlib`. None if this is no Digest challenge, or its hash is not known."""
    name = challenge.get("algorithm", "md5").lower().removesuffix("-sess").replace("-", "")
    return _HASHES.get(name) if challenge[""] == "digest" else None


class CameraLogin:
    def __init__(self, address: SplitResult) -> None:
        self._user = unquote(address.username or "", "latin-1")
        self._password = unquote(address.password or "", "latin-1")
        self._challenge: Challenge | None = None
        self._uses = self._tries = 0

    def challenged(self, offered: list[Challenge]) -> None:
        """Raises unless the request is worth sending again. A wrong password is sent just once."""
        if not self._user:
            raise LoginRefused("it asks for a user name and password")
        is_stale = any(each.get("stale", "").lower() == "true" for each in offered)
        if self._tries > is_stale:
            raise WrongPassword
        # Basic shows the password to the network, so it is never an answer to Digest.
        digests = [each for each in offered if each[""] == "digest"]
        usable = [each for each in digests if hash_of(each) and _has_usable_qop(each)]
        basics = [each for each in offered if each[""] == "basic" and not digests]
        if not (usable or basics):
            raise LoginRefused(
                "it asks for a kind of login that fedfire lacks; set it to Digest with MD5 or"
                " SHA-256"
            )
        self._challenge, self._uses, self._tries = (usable or basics)[0], 0, self._tries + 1

    def accepted(self) -> None:
        self._tries = 0

    def headers(self, method: str, target: str) -> dict[str, str]:
        if not self._challenge:
            return {}
        if self._challenge[""] == "digest":
            return {"Authorization": f"Digest {self._digest(self._challenge, method, target)}"}
        pair = f"{self._user}:{self._password}".encode("latin-1")
        return {"Authorization": f"Basic {base64.b64encode(pair).decode()}"}

    def _digest(self, challenge: Challenge, method: str, target: str) -> str:
        def hashed(*parts: str) -> str:
            text = ":".join(parts).encode("latin-1")
            return hashlib.new(hash_of(challenge) or "", text).hexdigest()

        self._uses += 1
        realm, nonce = challenge.get("realm", ""), challenge.get("nonce", "")
        count, own_nonce = f"{self._uses:08x}", secrets.token_hex(16)
        key = hashed(self._user, realm, self._password)
        if challenge.get("algorithm", "").lower().endswith("-sess"):
            key = hashed(key, nonce, own_nonce)
        counted = (count, own_nonce, "auth") if challenge.get("qop") else ()
        quoted = {"username": self._user, "realm": realm, "nonce": nonce, "uri": target}
        quoted["response"] = hashed(key, nonce, *counted, hashed(method, target))
        quoted |= {"opaque": challenge["opaque"]} if "opaque" in challenge else {}
        fields = [f'{name}="{_escaped(value)}"' for name, value in quoted.items()]
        if "algorithm" in challenge:
            fields.append(f"algorithm={challenge['algorithm']}")
        if counted:
            fields += ["qop=auth", f"nc={count}", f'cnonce="{own_nonce}"']
        return ", ".join(fields)


def _has_usable_qop(challenge: Challenge) -> bool:
    return "auth" in re.split(r"[\s,]+", challenge.get("qop") or "auth")


def _escaped(text: str) -> str:
    return re.sub(r'(["\\])', r"\\\1", re.sub(r"[\r\n]", "", text))
