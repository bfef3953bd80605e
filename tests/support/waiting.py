"""Wait for a condition, and find a port to listen on."""

import secrets
import socket
import time

_given_out = set()


def wait_until(condition, timeout=60):
    """Return the first true value of `condition()`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"{getattr(condition, '__qualname__', condition)} was false for {timeout} s")
        time.sleep(0.05)
    return value


def free_port():
    """A port below the ephemeral range, so that no outgoing connection takes it while its server restarts."""
    while True:
        port = 20_000 + secrets.randbelow(12_000)
        if port in _given_out:
            continue
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
        _given_out.add(port)
        return port
