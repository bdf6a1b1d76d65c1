"""Compiles one function again and again, each time a line further down. The last frees twice, where the code of an earlier one was."""

import gc

import wrapper

for blank_lines in range(50):
    names = {"wrapper": wrapper}
    exec(compile("\n" * blank_lines + "def drop(block): wrapper.free(block)", "generated.txt", "exec"), names)  # noqa: S102
    for block in [wrapper.allocate(64)] * (2 if blank_lines == 49 else 1):
        names["drop"](block)
    del names
    gc.collect()
