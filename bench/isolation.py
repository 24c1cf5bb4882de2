"""The namespaces that a benchmark runs in, and the processes inside them."""

import ctypes
import fcntl
import os
import resource
import socket
import struct
import sys
from contextlib import suppress
from pathlib import Path

SIOCSIFFLAGS, IFF_UP = 0x8914, 1
PR_CAP_AMBIENT, PR_CAP_AMBIENT_CLEAR_ALL = 47, 4


def isolate() -> None:
    """Becomes process 1 of namespaces with only loopback, as a user who is not root."""
    if os.getpid() != 1:
        user = ["--map-user=1000", "--map-group=1000", "--keep-caps"]
        spaces = ["--net", "--pid", "--mount-proc", "--kill-child"]
        os.execvp("unshare", ["unshare", *user, *spaces, sys.executable, *sys.orig_argv[1:]])
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    # We keep our capabilities, to read any process's figures. The agents get none.
    ctypes.CDLL(None).prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0)


def descendants() -> list[int]:
    assert os.getpid() == 1, "call isolate() first"
    return [int(name) for name in os.listdir("/proc") if name.isdigit() and name != "1"]


def end_descendants() -> None:
    while pids := descendants():
        for pid in pids:
            with suppress(ProcessLookupError, ChildProcessError):
                os.kill(pid, 9)
                os.waitpid(pid, 0)


def tree_mib() -> float:
    """The resident memory of all descendants, summed."""
    # A child between fork and exec reports its parent's pages, so each image counts once.
    images: dict[bytes, int] = {}
    for pid in descendants():
        with suppress(OSError):
            stat = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
            stack, pages = stat[25], int(stat[21])
            images[stack] = max(images.get(stack, 0), pages)
    return sum(images.values()) * resource.getpagesize() / 2**20


def tree_proportional_mib() -> float:
    """The memory of all descendants, in which a page that they share counts once."""
    kib = 0
    for pid in descendants():
        with suppress(OSError, IndexError):
            kib += int(Path(f"/proc/{pid}/smaps_rollup").read_text().split("Pss:")[1].split()[0])
    return kib / 1024


def high_water_mib(pid: int) -> float:
    """The most resident memory that one process has had, as the kernel counted it."""
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024
