"""Which proxy a server is reached through, by the rules of kubectl and other Go programs."""

import os
from contextlib import suppress
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_network

from yarl import URL

SOCKS = ("socks5", "socks5h")


def proxy_for(server: URL, given: str = "") -> URL | None:
    """The one that is `given`, or else the environment's. Raises ValueError."""
    if not given and _is_direct(server):
        return None
    if not (address := given or _variable(f"{server.scheme}_proxy")):
        return None
    proxy = URL(address if "://" in address else f"http://{address}")
    if proxy.scheme not in ("http", "https", *SOCKS) or not proxy.host:
        raise ValueError("not an HTTP, HTTPS or SOCKS5 proxy")
    return proxy


def _variable(name: str) -> str:
    return os.environ.get(name.upper()) or os.environ.get(name, "")


def _is_direct(server: URL) -> bool:
    entries = ["127.0.0.0/8", "::1", *_variable("no_proxy").lower().split(",")]
    return server.host == "localhost" or any(_covers(entry.strip(), server) for entry in entries)


def _covers(entry: str, server: URL) -> bool:
    if entry == "*":
        return True
    with suppress(ValueError):
        return _is_in(ip_network(entry, strict=False), server)
    with suppress(ValueError):  # A malformed entry is passed over.
        is_below_only = entry.startswith(("*.", "."))
        named = URL("//" + entry.removeprefix("*.").removeprefix("."))
        if not named.host or "/" in entry or named.explicit_port not in (None, server.port):
            return False
        if _is_address(named.host) or _is_address(server.host or ""):
            return _is_in(ip_network(named.host), server)
        return (server.host or "").endswith(f".{named.host}") or (server.host == named.host and not is_below_only)
    return False


def _is_in(network: IPv4Network | IPv6Network, server: URL) -> bool:
    return _is_address(host := server.host or "") and ip_address(host) in network


def _is_address(host: str) -> bool:
    try:
        ip_address(host)
    except ValueError:
        return False
    return True
