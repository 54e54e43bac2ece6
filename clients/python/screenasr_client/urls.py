"""Server URLs."""

import ipaddress
from urllib.parse import urlsplit


def is_local_url(url: str) -> bool:
    """True if `url` names this machine, so that a connection to it must not go through a proxy."""
    host = (urlsplit(url).hostname or "").removesuffix(".")
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host.rpartition(".")[2] == "localhost"
    return address.is_loopback or address.is_unspecified
