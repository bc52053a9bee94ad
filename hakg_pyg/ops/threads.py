"""Runs work in parallel, on torch's own threads where that is possible.

This is the only module that calls GNU OpenMP. torch's OpenMP threads spin for milliseconds after
each operation, so a second pool would fight them for the cores, and torch has no public way to
hand them work. Without GNU OpenMP, as on macOS and Windows, Python's threads do the work.
"""

import ctypes
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch

_Worker = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
_SOFT_PAUSE = 1  # omp_pause_soft, which keeps OpenMP's settings


def _find_openmp() -> ctypes.CDLL | None:
    if sys.platform != "linux":
        return None
    try:
        # torch has loaded this library, and symbols resolve through its dependencies.
        library = ctypes.CDLL("libtorch_cpu.so", os.RTLD_NOLOAD)
        library.GOMP_parallel_start.argtypes = [_Worker, ctypes.c_void_p, ctypes.c_uint]
    except (AttributeError, OSError):
        return None
    return library


def _survive_forks(openmp: ctypes.CDLL) -> None:
    """A forked child inherits GNU OpenMP's list of workers, but not the workers.

    Its first parallel operation, ours or torch's, would wait for them for ever. So the idle workers
    are ended before a fork, and each process starts new ones when it needs them. A runtime older
    than OpenMP 5 cannot end them, so there the child keeps to one thread.
    """
    if hasattr(openmp, "omp_pause_resource_all"):
        os.register_at_fork(before=lambda: openmp.omp_pause_resource_all(_SOFT_PAUSE))
    else:
        os.register_at_fork(after_in_child=lambda: torch.set_num_threads(1))


_OPENMP = _find_openmp()
CAN_SPIN = _OPENMP is not None
if _OPENMP is not None:
    _survive_forks(_OPENMP)


@contextmanager
def sleeping_when_idle() -> Iterator[None]:
    """Within this block, all of GNU OpenMP's idle threads sleep instead of spinning.

    ``OMP_WAIT_POLICY`` is read only as torch loads. But OpenMP also stops spinning for as long as
    it has more threads than the machine has cores, so a thread is given a team that does nothing.
    """
    is_over = threading.Event()

    def keep_a_team() -> None:
        assert _OPENMP is not None
        _on_openmp_threads(lambda _=None: None, _OPENMP, (os.cpu_count() or 1) + 1)
        is_over.wait()  # the team ends with this thread

    keeper = threading.Thread(target=keep_a_team, daemon=True)
    keeper.start()
    try:
        yield
    finally:
        is_over.set()
        keeper.join()


def run_parts(task: Callable[[int], None], parts: int) -> None:
    """Calls ``task(0)`` to ``task(parts - 1)`` in parallel, and raises the first error.

    Args:
        task (callable): Does one part. It must release the GIL to gain anything, as kernels do.
        parts (int): The number of parts.
    """
    threads = min(torch.get_num_threads(), parts)
    if threads <= 1:
        for part in range(parts):
            task(part)
        return

    waiting = iter(range(parts))
    lock = threading.Lock()
    errors: list[BaseException] = []

    def drain(_: object = None) -> None:
        try:
            while not errors:
                with lock:
                    part = next(waiting, None)
                if part is None:
                    return
                task(part)
        except BaseException as error:  # nothing may unwind through OpenMP
            errors.append(error)

    if _OPENMP is None:
        _on_python_threads(drain, threads)
    else:
        # A smaller team would make OpenMP end the other threads.
        _on_openmp_threads(drain, _OPENMP, torch.get_num_threads())
    if errors:
        raise errors[0]


def _on_openmp_threads(work: Callable[..., None], openmp: ctypes.CDLL, team: int) -> None:
    worker = _Worker(work)
    try:
        openmp.GOMP_parallel_start(worker, None, team)
        work()
    finally:
        openmp.GOMP_parallel_end()


def _on_python_threads(work: Callable[..., None], threads: int) -> None:
    # Threads that last for one call leave no pool to share between callers or to lose in a fork.
    helpers = [threading.Thread(target=work) for _ in range(threads - 1)]
    for helper in helpers:
        helper.start()
    work()
    for helper in helpers:
        helper.join()
