"""Waits for the work that a test has left running, so that a fault in it cannot be put down to the next test."""

from ctypes import CDLL, c_void_p
from threading import Thread

# A kernel may be meant to run until a later test or a fixture stops it.
_PATIENCE_SECONDS = 5


def wait_for_the_kernels_of_the_test(contexts: list[int]) -> None:
    """Findings show this function's name. The calls are traced like any others, so the collector sees a fault."""
    driver = CDLL("libcuda.so.1")
    for context in contexts:
        driver.cuCtxSetCurrent(c_void_p(context))
        driver.cuCtxSynchronize()
    driver.cuCtxSetCurrent(None)


class Waiter:
    """Waits on a thread of its own, so that the test's current context stays as it is and the wait can be given up."""

    def __init__(self) -> None:
        self._thread: Thread | None = None

    def is_free(self) -> bool:
        return self._thread is None or not self._thread.is_alive()

    def wait(self, contexts: list[int]) -> None:
        self._thread = Thread(target=wait_for_the_kernels_of_the_test, args=[contexts], name="cutrace", daemon=True)
        self._thread.start()
        self._thread.join(_PATIENCE_SECONDS)
