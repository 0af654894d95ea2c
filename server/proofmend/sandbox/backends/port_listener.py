"""A script that becomes a bubblewrap command, and listens in its empty network where the allowed services are expected.

A child process joins that network from outside, passes the listening sockets to the `PortForwarder`, and only then lets
the sandbox go on. So nothing that bubblewrap starts needs a capability, which an AppArmor profile may deny it.

Usage: port_listener.py FD ADDRESSES-AS-JSON BWRAP ARGUMENT...
"""

import ctypes
import fcntl
import json
import os
import signal
import socket
import struct
import sys

assert sys.platform == "linux"

_SET_ADDRESS, _SET_NETMASK, _GET_OWNING_NAMESPACE = 0x8916, 0x891C, 0xB701
_IP_FREEBIND = 15


def _join_network(pid: int) -> None:
    """Enter a process's network, and the user namespace that owns it, where its maker may use any address and port."""
    network, libc = os.open(f"/proc/{pid}/ns/net", os.O_RDONLY), ctypes.CDLL(None, use_errno=True)
    for namespace in (fcntl.ioctl(network, _GET_OWNING_NAMESPACE), network):
        if libc.setns(namespace, 0):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def _add_to_loopback(address: str, label: int) -> None:
    with socket.socket() as handle:
        for request, value in ((_SET_ADDRESS, address), (_SET_NETMASK, "255.255.255.255")):
            fields = (f"lo:{label}".encode(), socket.AF_INET, socket.inet_aton(value))
            fcntl.ioctl(handle, request, struct.pack("16sH2x4s16x", *fields))


def _listen(wanted: list[tuple[str, int]], forwarder: socket.socket) -> None:
    for label, address in enumerate({address for address, _ in wanted if not address.startswith(("127.", "::"))}):
        _add_to_loopback(address, label)
    for index, (address, port) in enumerate(wanted):
        family = socket.AF_INET6 if ":" in address else socket.AF_INET
        try:
            with socket.socket(family) as listener:
                listener.setsockopt(socket.SOL_IP, _IP_FREEBIND, 1)  # bubblewrap may not have set up loopback yet
                listener.bind((address, port))
                listener.listen()
                socket.send_fds(forwarder, [str(index).encode()], [listener.fileno()])
        except OSError:
            if family == socket.AF_INET:  # IPv6 may be switched off
                raise


def main() -> None:
    _, descriptor, addresses, program, *arguments = sys.argv
    forwarder = socket.socket(fileno=int(descriptor))
    (info_in, info_out), (block_in, block_out) = os.pipe(), os.pipe()
    if os.fork():
        forwarder.close()
        os.set_inheritable(info_out, True)
        os.set_inheritable(block_in, True)
        os.execv(program, [program, "--info-fd", str(info_out), "--block-fd", str(block_in), *arguments])
    os.close(info_out)
    with open(info_in, "rb") as stream:
        if not (info := stream.read()):
            return  # bubblewrap has failed, and says why
    sandbox = json.loads(info)["child-pid"]
    try:
        _join_network(sandbox)
        _listen(json.loads(addresses), forwarder)
    except (FileNotFoundError, ProcessLookupError):
        return  # likewise
    except OSError as error:
        name = os.path.basename(program)
        print(f"{name}: cannot pass connections to the services that allowNetwork names: {error.strerror}", flush=True)
        os.kill(sandbox, signal.SIGKILL)
    else:
        os.write(block_out, b"\n")


if __name__ == "__main__":
    main()
