"""The kernels for NEON, under an emulator, agree with those for AVX2 on the same seeded trials.

tests/cpu checks the latter against LibTorch in float64.
"""

import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
BUILD = Path(os.environ["FIRESTEEL_BUILD_DIR"])
TOOLS = ROOT / ".deps/arm/bin"
COMPILER, EMULATOR = TOOLS / "aarch64-conda-linux-gnu-g++", TOOLS / "qemu-execve-aarch64"
SYSROOT = TOOLS.parent / "aarch64-conda-linux-gnu/sysroot"
SEEDS = 40


def compile_for_arm(folder):
    """With the options of simd/CMakeLists.txt, and with each folder as one unit, as there."""
    cache = (BUILD / "CMakeCache.txt").read_text()
    highway = re.search(r"^FIRESTEEL_HIGHWAY_INCLUDE_DIR:PATH=(.*)", cache, re.M)[1]
    (folder / "hwy").symlink_to(Path(highway, "hwy"))  # Its neighbours may be headers for x86-64.
    options = ["-std=c++20", f"-I{ROOT}", "-isystem", folder, "-DFIRESTEEL_INSTRUCTION_SET=neon"]
    options += ["-DFIRESTEEL_LANES=4", "-DHWY_DISABLE_PCLMUL_AES", "-ffp-contract=fast"]
    options += ["-fno-math-errno", "-Wall", "-Wextra", "-Werror", "-Wno-psabi"]
    options += ["-Wno-missing-field-initializers", "-Wno-maybe-uninitialized"]
    options += ["-Wno-subobject-linkage"]

    def compile_unit(sources):
        unit = folder / f"{sources.name}.cpp"
        unit.write_text("".join(f'#include "{file}"\n' for file in sorted(sources.glob("*.cpp"))))
        level = "-O0" if sources == HERE else "-O2"
        subprocess.check_call([COMPILER, *options, level, "-c", unit, "-o", f"{unit}.o"])
        return f"{unit}.o"

    folders = {file.parent for file in (ROOT / "firesteel/backends/cpu/simd").rglob("*.cpp")}
    with ThreadPoolExecutor(2) as pool:
        objects = list(pool.map(compile_unit, [*sorted(folders), HERE]))
    libraries = "-pthread", "-static-libstdc++", "-static-libgcc"
    subprocess.check_call([COMPILER, *libraries, *objects, "-o", folder / "trials"])
    return folder / "trials"


def arrays_of(*command):
    done = subprocess.run([*command, str(SEEDS)], capture_output=True)
    assert done.returncode == 0, f"{command[-1]} ended after {done.stderr.splitlines()[-3:]}"
    arrays, start = {}, 0
    while start < len(done.stdout):
        end = done.stdout.index(b"\n", start) + 1
        *name, size = done.stdout[start:end].decode().split()
        arrays[tuple(name)] = np.frombuffer(done.stdout, np.float32, int(size), end)
        start = end + 4 * int(size)
    return arrays


def agree(kind, actual, expected):
    """Sums are taken in another order, so their errors count against the array's largest number."""
    if kind == "map":
        return np.allclose(actual, expected, rtol=1e-5, atol=1e-6, equal_nan=True)
    largest = np.abs(expected[np.isfinite(expected)]).max(initial=0.1)
    return np.allclose(actual, expected, rtol=0, atol=1e-4 * largest)


def test_neon_agrees_with_avx2(tmp_path):
    if not EMULATOR.exists():
        pytest.skip("the compiler and the emulator for aarch64 are not installed")
    if "avx2" not in Path("/proc/cpuinfo").read_text():
        pytest.skip("this processor has no AVX2")
    expected = arrays_of(BUILD / "tests/bin/kernel_trials")
    actual = arrays_of(EMULATOR, "-L", SYSROOT, compile_for_arm(tmp_path))
    assert actual.keys() == expected.keys()
    differing = [name for name in expected if not agree(name[0], actual[name], expected[name])]
    assert not differing, f"by kind, seed and array: {differing}"
