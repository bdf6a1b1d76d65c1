"""Frees twice in a constructor that has been called so often that the interpreter has specialized the call."""

import wrapper


class Buffer:
    def __init__(self, is_faulty: bool) -> None:
        if is_faulty:
            pointer = wrapper.allocate(64)
            wrapper.free(pointer)
            wrapper.free(pointer)


def work() -> None:
    for step in range(200):
        Buffer(step == 199)


work()
