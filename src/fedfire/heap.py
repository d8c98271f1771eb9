"""Giving freed memory back to the system."""

import ctypes
import platform


def release_freed_memory() -> None:
    """Opening a graph or encoding a clip frees tens of MB, which glibc keeps for that thread."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
