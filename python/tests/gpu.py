"""The simulated driver, for the suites that these tests run. Like a framework, it raises when a call fails."""

from ctypes import CDLL, POINTER, byref, c_size_t, c_uint, c_uint64, c_void_p, cast, pointer

driver = CDLL("libcuda.so.1")
KERNELS = b"""
.entry _Z4fillPjj(.param .u64 word, .param .u32 value)
.entry _Z4spinPKj(.param .u64 flag)
.entry _Z4pokePcm(.param .u64 pointer, .param .u64 offset)
.entry fault()
"""
context, module = c_void_p(), c_void_p()


def check(status):
    if status:
        raise RuntimeError(f"CUDA error {status}")


def start():
    if not context:
        check(driver.cuInit(0))
        check(driver.cuDevicePrimaryCtxRetain(byref(context), 0))
    check(driver.cuCtxSetCurrent(context))


def allocate(size=4):
    start()
    address = c_uint64()
    check(driver.cuMemAlloc_v2(byref(address), c_size_t(size)))
    return address


def free(address):
    check(driver.cuMemFree_v2(address))


def stream():
    start()
    made = c_void_p()
    check(driver.cuStreamCreate(byref(made), 1))
    return made


def launch(name, *arguments, on=None):
    start()
    if not module:
        check(driver.cuModuleLoadData(byref(module), KERNELS))
    kernel = c_void_p()
    check(driver.cuModuleGetFunction(byref(kernel), module, name.encode()))
    pointers = (c_void_p * len(arguments))(*(cast(pointer(it), c_void_p) for it in arguments))
    check(driver.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, on, pointers, None))


def wait():
    check(driver.cuCtxSynchronize())


def start_spinning():
    """Launches a kernel that runs until the flag that this returns is set."""
    start()
    flag = POINTER(c_uint)()
    check(driver.cuMemHostAlloc(byref(flag), c_size_t(4), 2))
    flag[0] = 0
    launch("_Z4spinPKj", flag, on=stream())
    return flag


def work():
    address = allocate()
    launch("_Z4fillPjj", address, c_uint(7))
    wait()
    free(address)


def free_twice():
    address = allocate()
    free(address)
    driver.cuMemFree_v2(address)
