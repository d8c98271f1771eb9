"""Proxies and authorities that the environment names. Every server here is on loopback."""

import hashlib

import pytest

from fedfire.data.download.host import DownloadHost
from fedfire.errors import UsageError
from fedfire.proxy import proxy_for
from fedfire.watch.notify.interface import Unavailable
from fedfire.watch.notify.web_client import WebClient
from tests.support.services import WebServer

PROXY = "http://127.0.0.1:9"
NOTHING = hashlib.sha256(b"").hexdigest()


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    return lambda **values: [monkeypatch.setenv(name, text) for name, text in values.items()]


@pytest.mark.parametrize(
    ("exempt", "host", "is_direct"),
    [
        ("", "a.example", False),
        ("fd00::/8, .example", "a.example", True),
        ("example", "bad-example", False),
        ("a.example:8443", "user:word@a.example:8443", True),
        ("a.example:8443", "a.example:443", False),
        ("https://a.example", "a.example", True),
        ("10.0.0.0/8", "10.1.2.3", True),
        ("10.0.0.0/8", "11.1.2.3", False),
        ("fd00::/8", "[fd00::1]:8443", True),
        ("[::1]", "[::1]", True),
        ("b.example,*", "a.example", True),
    ],
)
def test_no_proxy_takes_names_ports_and_networks(environment, exempt, host, is_direct):
    environment(HTTPS_PROXY="127.0.0.1:9", NO_PROXY=exempt)
    assert proxy_for(f"https://{host}/path") == (None if is_direct else PROXY)


@pytest.mark.parametrize(
    "values",
    [
        {"HTTP_PROXY": PROXY, "NO_PROXY": "127.0.0.0/8,fd00::/8,[::1]"},
        {"ALL_PROXY": "socks5://127.0.0.1:9", "NO_PROXY": "127.0.0.1"},
        {"REQUESTS_CA_BUNDLE": "missing.pem"},
    ],
)
def test_settings_for_other_hosts_stop_no_alarm_and_no_download(environment, values):
    environment(**values)
    with WebServer() as server:
        WebClient(f"http://{server.place}/alarm").call("POST")
        DownloadHost(f"http://{server.place}").read("file", NOTHING, 10)
    assert [request.path for request in server.seen] == ["/alarm", "/file"]


def test_alarms_and_downloads_go_through_the_proxy(environment):
    with WebServer() as proxy:
        environment(HTTP_PROXY=f"http://{proxy.place}")
        WebClient("http://127.0.0.1:9/alarm").call("POST")
        DownloadHost("http://127.0.0.1:9").read("file", NOTHING, 10)
    assert [request.path for request in proxy.seen] == [f"{PROXY}/alarm", f"{PROXY}/file"]


def test_a_proxy_or_an_authority_that_cannot_be_used_is_named_and_never_skipped(environment):
    environment(REQUESTS_CA_BUNDLE="missing.pem")
    with pytest.raises(UsageError, match=r"REQUESTS_CA_BUNDLE names missing\.pem"):
        DownloadHost("https://127.0.0.1:9").read("file", NOTHING, 10)
    environment(ALL_PROXY="socks5://127.0.0.1:9")
    with WebServer() as server, pytest.raises(Unavailable, match="socksio"):
        WebClient(f"http://{server.place}/").call("POST")
    assert not server.seen
