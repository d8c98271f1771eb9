"""`fedfire serve`."""

import signal
import sys
import threading
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fedfire.cli.console import HostNames, Port, Tls
from fedfire.cli.options import Backbone
from fedfire.cli.terminal import Later, background_output, say, show_messages
from fedfire.errors import needs_extra
from fedfire.progress import log

if TYPE_CHECKING:
    from fedfire.appliance.serve_settings import ServeSettings

CHILD = [sys.executable, "-P", "-m", "fedfire.cli.serve_child"]


# fmt: off
def serve(
    state: Annotated[Path, typer.Option(
        metavar="DIR", help="Keep the set-up, the events and the pictures here.")],
    port: Port = 8700,
    listen: Annotated[str, typer.Option(
        metavar="HOST", help="The address to serve on. 0.0.0.0 lets other machines in, by TLS.")
    ] = "127.0.0.1",
    name: HostNames = None,
    tls: Tls = None,
    config: Annotated[Path | None, typer.Option(
        metavar="FILE", help="More cameras and settings (watch.toml in DIR, or beside it).")
    ] = None,
    site: Annotated[Path | None, typer.Option(
        metavar="DIR", help="Show this site of a consortium, and watch with its model.")] = None,
    backbone: Backbone = None,
) -> None:
    """Run the watch and its console, and set cameras and alarms up in the browser."""
    show_messages()
    with needs_extra("console"):
        from fedfire.web.listener import bind
    from fedfire.appliance.serve_settings import ServeSettings
    from fedfire.storage.lock import lock_folder
    from fedfire.watch.config.config_file import config_file_of, read_tables
    from fedfire.watch.status import LIVE_FOLDER
    from fedfire.web.address import Address

    address, file = Address(listen.strip("[] "), port), config or config_file_of(state)
    state.mkdir(mode=0o700, parents=True, exist_ok=True)
    with ExitStack() as stack:
        with suppress(OSError):  # A disk that cannot be written is the watch's fault to report.
            (own := state / LIVE_FOLDER / "serve").parent.mkdir(mode=0o700, exist_ok=True)
            own.mkdir(exist_ok=True)
            stack.enter_context(lock_folder(own, state))
        if not port:
            with bind(address) as free:
                port = free.getsockname()[1]
        _run(ServeSettings(
            state=state, host=address.host, port=port, names=tuple(name or ()), tls=tls, site=site,
            config_file=file, config_tables=read_tables(file) if file else {}, backbone=backbone))
# fmt: on


def _run(settings: "ServeSettings") -> None:
    from fedfire.appliance.supervisor import SupervisedProcess, supervise
    from fedfire.appliance.watchdog import Watchdog

    settings.watch_config()  # A slip in the file is refused here, and at once.
    if settings.config_file:
        log.info("Using the cameras and settings in %s.", settings.config_file)
    greetings = [partial(_greet, settings)]
    watchdog, stopped = Watchdog(), threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stopped.set())
    watch, console = (
        SupervisedProcess(part, [*CHILD, part], settings.model_dump_json())
        for part in ("watch", "console")
    )

    def on_tick(later: Later) -> None:
        watchdog.notify("WATCHDOG=1")
        if greetings and console.has_answered:
            later(greetings.pop())

    with background_output() as later:
        watchdog.notify("READY=1")
        supervise([watch, console], stopped, lambda: on_tick(later))


def _greet(settings: "ServeSettings") -> None:
    """The code is a secret, so it goes to a terminal and never to a log."""
    from fedfire.console.accounts import CLAIM_FILE

    say(f"The console is at {settings.url}")
    if (file := settings.state / CLAIM_FILE).exists():
        code = file.read_text().strip() if sys.stdout.isatty() else f"in {file}"
        say(f"The code for the first login is {code}")
