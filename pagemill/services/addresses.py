"""Hosts and ports for the local servers."""

import errno
import random
import socket
from collections.abc import Sequence

from pagemill.core.errors import OutageError, SettingsError

LOOPBACK = "127.0.0.1"
EVERY_IPV4_ADDRESS = "0.0.0.0"
SPARE_PORTS = range(20000, 30000)
"""Below the range that the kernel lends to outgoing connections, so a remembered one stays free."""


def resolve(host: str) -> str:
    """The address of this machine that `host` names."""
    try:
        found = socket.getaddrinfo(host, 0, type=socket.SOCK_STREAM)
        family, _, _, _, address = min(found, key=lambda entry: entry[0] != socket.AF_INET)
        with socket.socket(family) as probe:
            probe.bind(address)
    except (OSError, UnicodeError) as error:
        raise SettingsError(
            f"Cannot listen on {host!r}: {error}. Give a name or an address of this machine."
        ) from error
    return str(address[0])


def url_host(host: str) -> str:
    """How other machines write this host in a URL."""
    if host in (EVERY_IPV4_ADDRESS, "::"):
        return socket.gethostname()
    return f"[{host}]" if ":" in host else host


def open_port(addresses: Sequence[str], preferred: int | None) -> list[socket.socket]:
    """Listen on one port at all the addresses: the preferred port if it is free."""
    spare = random.SystemRandom().sample(SPARE_PORTS, 50)
    for port in [preferred, *spare] if preferred else spare:
        listeners: list[socket.socket] = []
        try:
            for address in addresses:
                family = socket.AF_INET6 if ":" in address else socket.AF_INET
                listeners.append(socket.create_server((address, port), family=family))
        except OSError as error:
            for listener in listeners:
                listener.close()
            if error.errno != errno.EADDRINUSE:
                raise OutageError(
                    f"Cannot listen on {address}: {error}. Check this machine's network set-up."
                ) from error
        else:
            return listeners
    raise OutageError(f"No port is free on {', '.join(addresses)}. Close some servers.")
