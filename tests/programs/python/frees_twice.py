"""Frees a pointer twice through ctypes, which releases the GIL, on a worker thread and below a callback from C."""

import functools
import threading

import wrapper


class Buffer:
    def __init__(self) -> None:
        self.pointer = wrapper.allocate(4096)

    def libère(self, *_: object) -> None:
        wrapper.free(self.pointer)


def steps(buffer: Buffer):
    buffer.libère()
    yield
    functools.reduce(buffer.libère, [1, 2])


def work() -> None:
    kept = [wrapper.allocate(1000) for _ in range(3)]
    for _ in steps(Buffer()):
        assert all(kept)


thread = threading.Thread(target=work)
thread.start()
thread.join()
