"""Whether a host name means this machine, or one on the open internet."""

import ipaddress
import socket


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def is_public(host: str) -> bool:
    """Whether it has an address outside the private ranges. A name that cannot be looked up has none."""
    try:
        addresses = [ipaddress.ip_address(host)]
    except ValueError:
        try:
            addresses = [ipaddress.ip_address(found[4][0]) for found in socket.getaddrinfo(host, None)]
        except (OSError, UnicodeError):
            return False
    # A machine at home may have a global IPv6 address beside its private IPv4 one.
    return all(address.is_global for address in [one for one in addresses if one.version == 4] or addresses)
