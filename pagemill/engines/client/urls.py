"""Servers' addresses."""

import ipaddress
import re
import urllib.request
from urllib.parse import urlsplit


def root_url(url: str) -> str:
    return re.sub(r"/v1(/(chat/)?completions)?$", "", url.rstrip("/"))


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")


def proxy_for(url: str) -> str | None:
    """The proxy that the environment names for this URL. This machine is never behind one."""
    parts = urlsplit(url)
    host = parts.hostname or ""
    if is_loopback(host) or host in ("0.0.0.0", "::") or urllib.request.proxy_bypass(parts.netloc):
        return None
    return urllib.request.getproxies().get(parts.scheme)
