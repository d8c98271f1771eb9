import threading
from contextlib import contextmanager, suppress
from types import SimpleNamespace

import pytest

from fedfire.errors import RunError
from fedfire.network import credentials
from fedfire.network.client import Client, CoordinatorRestarted
from fedfire.network.flower_link import open_link
from fedfire.network.presence import Timeouts
from fedfire.privacy.roster import COORDINATOR, Roster, RosterTerms
from fedfire.web.address import Address
from fedfire.web.certificates import Authority
from tests.support.parties import keys_of, party
from tests.support.services import free_port


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    """A real SuperLink and gateway, with two sites enrolled: a and b."""
    keys = {"a": keys_of(1), "b": keys_of(2)}
    roster = Roster.draw_up(
        RosterTerms(
            scheme="masked", quorum=2, colluders=0, rsa_bits=1024, insecure_paper_parameters=True
        ),
        keys_of(COORDINATOR).public,
        {name: own.public for name, own in keys.items()},
        link_keys={
            n: credentials.as_hex(credentials.link_key(k).public_key()) for n, k in keys.items()
        },
    )
    authority, address = Authority.generate(), Address("127.0.0.1", free_port())
    folder = tmp_path_factory.mktemp("flower")

    def client(index=1, **changes):
        usual = {"address": address, "authority_pem": authority.public_pem, "wait_s": 30}
        return Client(**{"party": party(roster, index), **usual, **changes})

    @contextmanager
    def answering(reply_to, own_client=None):
        own_client, done = own_client or client(), threading.Event()

        def serve():
            while not done.is_set():
                # Closing the line under it is how this site is stopped.
                with suppress(CoordinatorRestarted, RuntimeError, RunError):
                    own_client.greet()
                    while not done.is_set():
                        own_client.serve_one(reply_to)

        with own_client.present():
            threading.Thread(target=serve, daemon=True).start()
            try:
                yield
            finally:
                done.set()

    with open_link(roster, authority, address, address, folder, Timeouts(600, 120)) as link:
        yield SimpleNamespace(**locals())
