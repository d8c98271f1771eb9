"""One sum over the real link, beside the same sum in one process: python benchmarks/link.py.

The sites are threads of a second process, each with its own TLS line. CPU and memory are the
coordinator's. It needs Linux.
"""

import multiprocessing
import socket
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

import rig

from fedfire.network import credentials
from fedfire.network.client import Client
from fedfire.network.flower_link import open_link
from fedfire.network.presence import Timeouts
from fedfire.privacy.roster import COORDINATOR, Roster
from fedfire.simulation.parties import SimulatedParties, link_to
from fedfire.web.address import Address
from fedfire.web.certificates import Authority

CASES = [
    ("0.6 MB", 10, "int", 75_460),
    ("0.6 MB", 100, "int", 75_460),
    ("ResNet-18", 10, "real", rig.RESNET18_VALUES),
]


def found(folder, count):
    rig.found(folder, "masked", count, rsa_bits=2048)
    old = SimulatedParties(folder).roster
    links = {
        name: credentials.as_hex(credentials.link_key(site.party.keys).public_key())
        for name, site in rig.sites_in(folder, None).items()
    }
    keys = {site.name: site.keys for site in old.sites}
    roster = Roster.draw_up(old.terms, old.keys_of(COORDINATOR), keys, link_keys=links)
    (folder / "roster.json").write_bytes(roster.content)
    return SimulatedParties(folder)


def serve(folder, recipe, address, authority_pem):
    def one(site):
        client = Client(site.party, address, authority_pem, 600)
        with client.present(), suppress(Exception):
            client.greet()
            while True:
                client.serve_one(site.reply)

    threads = [
        threading.Thread(target=one, args=[s]) for s in rig.sites_in(folder, recipe).values()
    ]
    for thread in threads:
        thread.start()
    thread.join()


def measure(kind, values, count):
    recipe = rig.MadeUp(kind, values, rig.made_up_values(kind, values))
    model = {"values": recipe.values} if kind == "real" else {}
    with tempfile.TemporaryDirectory() as name:
        folder, authority = Path(name, "apart"), Authority.generate()
        consortium = found(folder, count)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            address = Address(*probe.getsockname())
        timeouts = Timeouts(600, 3600)
        with open_link(
            consortium.roster, authority, address, address, folder / "f", timeouts
        ) as link:
            arguments = (folder, recipe, address, authority.public_pem)
            sites = multiprocessing.get_context("spawn").Process(target=serve, args=arguments)
            sites.start()
            while not all(connection.wake for connection in link.connections.values()):
                time.sleep(0.2)
            idle_from = time.process_time()
            time.sleep(20)
            before, began = time.process_time(), time.monotonic()
            outcome, exchange = rig.one_round(consortium, link, recipe, model, folder / "spool")
            wall_s, apart_s = time.monotonic() - began, time.process_time() - before
            assert len(outcome.sites) == count
            peak_mb = rig.memory_bytes("VmHWM") / 1e6
            sites.kill()
        together, at_sites = found(Path(name, "together"), count), rig.Stopwatch()
        local = rig.sites_in(Path(name, "together"), recipe)
        for site in local.values():
            site.reply = at_sites.wrap(site.reply)
        began = time.process_time()
        rig.one_round(together, link_to(local), recipe, model, Path(name, "spool"))
        together_s = time.process_time() - began - at_sites.seconds
    up_mb, down_mb = exchange.bytes_up / count / 1e6, exchange.bytes_down / count / 1e6
    return (
        f"{up_mb:.1f} MB up and {down_mb:.1f} down a site; {wall_s:.1f} s; {apart_s:.1f} CPU s,"
        f" {apart_s / together_s:.1f} times the {together_s:.2f} with no link;"
        f" {peak_mb:.0f} MB at most; idle, {(before - idle_from) / 20:.1%} of a core"
    )


if __name__ == "__main__":
    for title, count, kind, values in CASES:
        print(
            f"{title}, {count} sites:",
            rig.in_new_process(measure, kind, values, count),
            flush=True,
        )
