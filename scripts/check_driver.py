"""check_driver.py INDEX VARIABLE: whether the wheels for CUDA 13 can use that GPU.

If not, it prints why, and exits with 1, or with 3 if there is no driver or no GPU at all. VARIABLE
is the one that names a build of the user's own. It asks the driver, as LibTorch and XLA will, so
CUDA_VISIBLE_DEVICES and containers count.
"""

import ctypes
import os
import sys

# What the wheel of environments/libtorch-2.14-cuda.txt needs.
OLDEST_CUDA, OLDEST_DRIVER, OLDEST_CAPABILITY = (13, 0), 580, (7, 5)
# From cuda.h.
STUB_LIBRARY, NO_DEVICE = 34, 100
CAPABILITY_MAJOR, CAPABILITY_MINOR = 75, 76


class Unfit(Exception):
    status = 1


class Absent(Unfit):
    status = 3


class Driver:
    def __init__(self) -> None:
        root = os.environ.get("FIRESTEEL_TEST_ROOT", "")
        try:
            self.library = ctypes.CDLL(os.path.join(root, "libcuda.so.1"))
            status = self.library.cuInit(0)
        except OSError:
            status = STUB_LIBRARY
        if status == STUB_LIBRARY:
            raise Absent(
                "there is no NVIDIA driver (libcuda.so.1). If this machine has a GPU, install a "
                f"driver of version {OLDEST_DRIVER} or later; start a container with --gpus all"
            )
        if status == NO_DEVICE:
            raise Absent(f"NVIDIA's driver finds no GPU{visible_gpus()}")
        self.check("cuInit", status)

    def check(self, function: str, status: int) -> None:
        if status != 0:
            text = ctypes.c_char_p()
            self.library.cuGetErrorString(status, ctypes.byref(text))
            raise Unfit(
                f"NVIDIA's driver does not work: {function} gave error {status}, "
                f"{(text.value or b'unknown').decode()}. See what nvidia-smi says; "
                "a driver that was just updated needs a restart of the machine"
            )

    def number(self, function: str, *arguments: int) -> int:
        result = ctypes.c_int()
        self.check(function, getattr(self.library, function)(ctypes.byref(result), *arguments))
        return result.value

    def name(self, gpu: int) -> str:
        text = ctypes.create_string_buffer(256)
        self.check("cuDeviceGetName", self.library.cuDeviceGetName(text, len(text), gpu))
        return text.value.decode()


def visible_gpus() -> str:
    chosen = os.environ.get("CUDA_VISIBLE_DEVICES")
    return "" if chosen is None else f", with CUDA_VISIBLE_DEVICES='{chosen}'"


def check_gpu(index: int, variable: str) -> None:
    own_build = f"set {variable} to a build for CUDA 12 (docs/gpu.md#an-older-gpu-or-driver)"
    driver = Driver()
    count = driver.number("cuDeviceGetCount")
    if index >= count:
        raise Unfit(f"expected an index below {count}, the number of GPUs{visible_gpus()}")
    gpu = driver.number("cuDeviceGet", index)
    major = driver.number("cuDeviceGetAttribute", CAPABILITY_MAJOR, gpu)
    minor = driver.number("cuDeviceGetAttribute", CAPABILITY_MINOR, gpu)
    # First, since a newer driver would not help.
    if (major, minor) < OLDEST_CAPABILITY:
        raise Unfit(
            f"the {driver.name(gpu)} has compute capability {major}.{minor}, and the wheels need "
            f"{OLDEST_CAPABILITY[0]}.{OLDEST_CAPABILITY[1]}. Use a newer GPU, or {own_build}"
        )
    major, minor = divmod(driver.number("cuDriverGetVersion") // 10, 100)
    if (major, minor) < OLDEST_CUDA:
        raise Unfit(
            f"NVIDIA's driver is for CUDA {major}.{minor}, and the wheels need {OLDEST_CUDA[0]}. "
            f"Update the driver to version {OLDEST_DRIVER} or later, or {own_build}"
        )


if __name__ == "__main__":
    try:
        check_gpu(int(sys.argv[1]), sys.argv[2])
    except Unfit as cause:
        print(cause)
        sys.exit(cause.status)
