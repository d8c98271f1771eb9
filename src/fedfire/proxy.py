"""Which HTTP proxy, if any, the environment names for an address.

httpx can read the same variables, but fails on ordinary values of NO_PROXY, such as `fd00::/8`.
"""

from contextlib import suppress
from importlib.util import find_spec
from ipaddress import ip_address, ip_network
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

from fedfire.errors import UsageError


def proxy_for(url: str) -> str | None:
    parts, proxies = urlsplit(url), getproxies()
    proxy, host = proxies.get(parts.scheme) or proxies.get("all"), parts.hostname or ""
    exempt = [entry.strip() for entry in proxies.get("no", "").split(",")]
    if not proxy or "*" in exempt or f"{parts.scheme}://{host}" in exempt:
        return None
    if proxy_bypass(parts.netloc.rpartition("@")[2]) or any(_is_in(host, each) for each in exempt):
        return None
    if proxy.lower().startswith("socks") and not find_spec("socksio"):
        raise UsageError(
            "The environment names a SOCKS proxy, which needs another package. Run pip install"
            " socksio, or add the host to NO_PROXY."
        )
    return proxy if "://" in proxy else f"http://{proxy}"


def _is_in(host: str, network: str) -> bool:
    with suppress(ValueError):
        return ip_address(host) in ip_network(network.strip("[]"), strict=False)
    return False
