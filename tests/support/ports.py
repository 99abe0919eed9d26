"""Ports for the servers that tests start."""

import random
import socket


def free_port():
    """A free loopback port below the ephemeral range, so no outgoing connection takes it while its server restarts."""
    while True:
        port = random.SystemRandom().randrange(15_000, 32_000)
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
        return port
