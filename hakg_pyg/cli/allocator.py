"""Settings of the whole process's memory. Only a program's own entry point may make them."""

import atexit
import ctypes
import gc
import mmap
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from hakg_pyg.memory import available_memory

_M_TRIM_THRESHOLD = -1
_M_MMAP_MAX = -4
_MADV_HUGEPAGE = 14


@contextmanager
def lasting_objects() -> Iterator[None]:
    """Keep the garbage collector off all that exists by the end of this block.

    Importing torch makes objects that never die, and looking through them takes a fifth of the
    time of a short command.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
        # Triton reports as a leak each of its objects that is still frozen at exit.
        if "triton" in sys.modules:
            atexit.register(gc.unfreeze)


def keep_freed_memory() -> None:
    """From now on, have glibc keep freed blocks for the next step. Elsewhere it does nothing.

    By default glibc maps each large tensor afresh, and the page faults slow training down.
    """
    if platform.libc_ver()[0] != "glibc":
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_MMAP_MAX, 0)
    libc.mallopt(_M_TRIM_THRESHOLD, -1)

    # Reserve address space for the heap, and ask for huge pages there. Otherwise gathering rows
    # waits on walks of the page table.
    libc.malloc.restype = ctypes.c_void_p
    size = ctypes.c_size_t(max(available_memory(), 0) // 2)
    if block := libc.malloc(size):
        libc.madvise(ctypes.c_void_p(block - block % mmap.PAGESIZE), size, _MADV_HUGEPAGE)
        libc.free(ctypes.c_void_p(block))
