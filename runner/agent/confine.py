"""Run a command without the network, or with a /dev/shm of a given size, in Linux namespaces.

Usage: python confine.py offline|online SHM_BYTES|- COMMAND...
It stands alone, because only a process with one thread may enter a user namespace.
"""

import ctypes
import fcntl
import os
import signal
import socket
import struct
import sys
from pathlib import Path

_NEW_MOUNTS, _NEW_USER, _NEW_NETWORK = 0x20000, 0x10000000, 0x40000000
_RECURSIVE_SLAVE = 0x4000 | 0x80000
_SET_INTERFACE_FLAGS, _UP = 0x8914, 1

_libc = ctypes.CDLL(None, use_errno=True)


def _check(result: int) -> None:
    if result:
        sys.exit(os.strerror(ctypes.get_errno()))


def _unshare(namespaces: int) -> None:
    if _libc.unshare(namespaces) == 0:
        return
    user, group = os.getuid(), os.getgid()
    _check(_libc.unshare(namespaces | _NEW_USER))
    Path("/proc/self/setgroups").write_text("deny")
    Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
    Path("/proc/self/gid_map").write_text(f"{group} {group} 1")


def main(network: str, shm: str, *command: str) -> None:
    _unshare((_NEW_NETWORK if network == "offline" else 0) | (_NEW_MOUNTS if shm != "-" else 0))
    if network == "offline":
        with socket.socket() as control:  # as in a container, loopback still works
            fcntl.ioctl(control, _SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", _UP))
    if shm != "-":
        _check(_libc.mount(b"none", b"/", None, ctypes.c_ulong(_RECURSIVE_SLAVE), None))
        _check(_libc.mount(b"shm", b"/dev/shm", b"tmpfs", ctypes.c_ulong(0), f"size={shm}".encode()))
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execvp(command[0], command)


if __name__ == "__main__":
    main(*sys.argv[1:])
