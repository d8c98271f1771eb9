"""Flower's SuperLink as a child process: on loopback, with its state in memory, running no app.

Its one port also serves Flower's control routes, which have no login, so sites never reach it.
"""

import os
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import httpx

from fedfire.errors import RunError
from fedfire.network import QUIET, flower
from fedfire.storage.atomic import PRIVATE, write_atomically
from fedfire.web.address import Address
from fedfire.web.certificates import Authority, trusting

_START_S = 120
_CALL_S = 60
_HEARTBEAT_S = 10


class SuperLinkDown(RunError):
    pass


class SuperLink:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._log = folder / "superlink.log"
        self._authority = Authority.generate()
        self._process: subprocess.Popen[bytes] | None = None
        self._stopped = threading.Event()
        self.tls = trusting(self._authority.public_pem)
        self.url = ""
        self._http = httpx.Client(verify=self.tls, timeout=_CALL_S, trust_env=False)

    def start(self) -> flower.Runtime:
        """A new process with a new run. Whatever an earlier one held is gone."""
        self.stop()
        with socket.create_server(("127.0.0.1", 0)) as probe:
            address = Address(*probe.getsockname())
        self.url, self._stopped = f"https://{address}", threading.Event()
        self._launch(address)
        deadline = time.monotonic() + _START_S
        while not self._answers():
            if not self.is_running or time.monotonic() > deadline:
                raise RunError(f"Flower's SuperLink did not start. See {self._log}.")
            time.sleep(0.1)
        runtime = flower.Runtime(self._post)
        threading.Thread(target=self._beat, args=[runtime, self._stopped], daemon=True).start()
        return runtime

    @property
    def is_running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def stop(self) -> None:
        """It holds nothing that is worth a gentle end."""
        self._stopped.set()
        if self._process:
            with self._process:
                self._process.kill()
            self._process = None

    def _launch(self, address: Address) -> None:
        self._folder.mkdir(mode=0o700, exist_ok=True)
        authority, server = self._folder / "authority.crt", self._folder / "superlink.pem"
        write_atomically(authority, self._authority.public_pem.encode())
        write_atomically(server, self._authority.issue(address), PRIVATE)
        options = {
            "--host": address.host,
            "--port": address.port,
            "--ssl-ca-certfile": authority,
            "--ssl-certfile": server,
            "--ssl-keyfile": server,
            "--isolation": "process",  # It then starts nothing that could run an app.
        }
        command = [sys.executable, "-P", "-m", __name__, *(f"{k}={v}" for k, v in options.items())]
        command += ["--enable-supernode-auth", "--disable-runtime-dependency-installation"]
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("FLWR_", "OTEL_"))}
        own = {"FLWR_HOME": str(self._folder), "FLWR_LOG_LEVEL": "WARNING", **QUIET}
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                env=inherited | own,
                start_new_session=True,
            )

    def _answers(self) -> bool:
        with suppress(httpx.TransportError):
            return bool(self._http.get(f"{self.url}/health"))
        return False

    def _post(self, route: str, body: bytes, headers: Mapping[str, str]) -> bytes:
        try:
            response = self._http.post(self.url + route, content=body, headers=headers)
            return response.raise_for_status().content
        except httpx.HTTPError as error:
            raise SuperLinkDown(
                f"Flower's SuperLink failed at {route} ({type(error).__name__}). See {self._log}."
            ) from error

    @staticmethod
    def _beat(runtime: flower.Runtime, stopped: threading.Event) -> None:
        while not stopped.wait(_HEARTBEAT_S):
            with suppress(SuperLinkDown):  # The link meets the same fault, and mends it.
                runtime.stay_alive()


def _end_with_parent() -> None:
    """The pipe closes however the parent ends, even under SIGKILL."""
    os.read(0, 1)
    os._exit(0)


if __name__ == "__main__":
    threading.Thread(target=_end_with_parent, daemon=True).start()
    flower.run_superlink()
