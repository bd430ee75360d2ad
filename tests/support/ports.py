"""Loopback ports that stay ours, even while the server on them is down."""

import random
import socket

HOST = "127.0.0.1"

# Below the range from which the kernel gives ports to outgoing connections.
_CANDIDATES = range(12_000, 32_000)
_random = random.SystemRandom()  # Tests that seed `random` must not all draw the same port.
_reservations: list[socket.socket] = []


def free_port() -> int:
    """Reserve a TCP port until `release_port` or the end of this process.

    The reservation is the UDP port of the same number, which parallel test processes cannot bind twice.
    """
    while True:
        address = (HOST, _random.choice(_CANDIDATES))
        reservation = socket.socket(type=socket.SOCK_DGRAM)
        try:
            reservation.bind(address)
            socket.create_server(address).close()
        except OSError:
            reservation.close()
        else:
            _reservations.append(reservation)
            return address[1]


def release_port(port: int) -> None:
    for reservation in [held for held in _reservations if held.getsockname()[1] == port]:
        _reservations.remove(reservation)
        reservation.close()
