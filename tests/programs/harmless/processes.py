"""Calls CUDA in workers of the start method that the argument names, and in subprocesses."""

import ctypes
import multiprocessing
import signal
import subprocess
import sys


def use_cuda(number: int) -> int:
    return ctypes.CDLL("libcuda.so.1").cuInit(0) + number * number


def die() -> None:
    use_cuda(0)
    signal.raise_signal(signal.SIGTERM)


if __name__ == "__main__":
    context = multiprocessing.get_context(sys.argv[1])
    pool = context.Pool(1)
    print(pool.map(use_cuda, range(4)))
    pool.close()
    pool.join()
    process = context.Process(target=die)
    process.start()
    process.join()
    print(process.exitcode, use_cuda(3))
    print(subprocess.run(["./app", "copy"], input=b"line\n", stdout=subprocess.PIPE, check=True).stdout)
    print(subprocess.run(["./app", "raise", "15"], start_new_session=True, check=False).returncode)
    sys.exit(5)
