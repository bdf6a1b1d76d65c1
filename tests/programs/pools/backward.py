"""Uses the stand-in for autograd. Each node clears another number of bytes, and the last one clears too many."""

import ctypes
import threading

torch = ctypes.CDLL("./libtorch_python.so")
for make in (torch.native_node, torch.python_node, torch.failing_node, torch.unknown_node):
    make.restype = ctypes.c_void_p
torch.backward.argtypes = [ctypes.c_void_p]
torch.work(1)


def layer(size):
    return torch.native_node(size)


@ctypes.CFUNCTYPE(None)
def custom_backward():
    torch.work(5)


nodes = [layer(2)]
nodes.append(layer(3))
thread = threading.Thread(target=lambda: nodes.append(torch.native_node(4)))
thread.start()
thread.join()
nodes.append(torch.python_node(custom_backward))
nodes.append(torch.failing_node(6))
nodes.append(torch.unknown_node(7))
nodes.append(torch.native_node(68))
assert [torch.backward(node) for node in nodes] == [0, 0, 0, 0, 1, 0, 0]
