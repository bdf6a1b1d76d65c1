"""Makes arrays with the stand-in for CuPy, and workspaces that have the sizes of arrays."""

import importlib
import sys
import threading

core = importlib.import_module("cupy._core.core")
memory = importlib.import_module("cupy.cuda.memory")
memory.set_allocator(memory.MemoryPool().malloc)


class ndarray(core._ndarray_base):
    def __new__(cls):
        return super().__new__(cls)


def dtype(name):
    return type("dtype", (), {"type": type(name, (), {})})()


float32 = dtype("float32")
kept = [ndarray()._init((2, 3), float32, 24), core.workspace(24)]
kept += [ndarray()._init((), dtype("bool_"), 1), ndarray()._init((2,), dtype("void"), 2)]
view = ndarray()._init((3,), float32, kept[1])
kept.append(core.workspace(12))
ndarray()._init((4,), float32, None)
kept.append(core.workspace(16))
try:
    ndarray()._init((1 << 20,), float32, 4 << 20)
    sys.exit("the request was not refused")
except memory.OutOfMemoryError:
    pass

# Another thread begins an array of the same size, between the two steps of this one's.
ours = ndarray()
thread = threading.Thread(target=lambda: kept.append(ndarray()._init((5,), float32, None)))
thread.start()
thread.join()
ours._init((10,), dtype("float16"), 20)
