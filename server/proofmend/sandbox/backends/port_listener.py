"""A script that runs in a sandbox's empty network. It listens where the allowed services are expected,
passes the listening sockets out to the `PortForwarder`, and then becomes the command.

Usage: port_listener.py FD ADDRESSES-AS-JSON COMMAND...
"""

import fcntl
import json
import os
import socket
import struct
import sys

assert sys.platform == "linux"

_SET_ADDRESS, _SET_NETMASK = 0x8916, 0x891C


def _add_to_loopback(address: str, label: int) -> None:
    with socket.socket() as handle:
        for request, value in ((_SET_ADDRESS, address), (_SET_NETMASK, "255.255.255.255")):
            fields = (f"lo:{label}".encode(), socket.AF_INET, socket.inet_aton(value))
            fcntl.ioctl(handle, request, struct.pack("16sH2x4s16x", *fields))


def main() -> None:
    _, descriptor, addresses, *command = sys.argv
    wanted: list[tuple[str, int]] = json.loads(addresses)
    for label, address in enumerate({address for address, _ in wanted if not address.startswith(("127.", "::"))}):
        _add_to_loopback(address, label)
    with socket.socket(fileno=int(descriptor)) as forwarder:
        for index, (address, port) in enumerate(wanted):
            family = socket.AF_INET6 if ":" in address else socket.AF_INET
            try:
                listener = socket.create_server((address, port), family=family)
            except OSError:
                if family == socket.AF_INET:  # IPv6 may be switched off
                    raise
                continue
            with listener:
                socket.send_fds(forwarder, [str(index).encode()], [listener.fileno()])
    os.execv(command[0], command)


if __name__ == "__main__":
    main()
