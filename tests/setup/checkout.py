"""A checkout whose registries are mocks: pip sees one folder, and conda and the build are stubs."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[2]
STUBS = r"""
stub_part() {
  local name=${1##*/}
  [[ " ${REFUSED:-} " != *" $name "* ]] || { mkdir -p "$1/bin" && refuse "no $name today"; }
  mkdir -p "$1/bin"
}
[[ ${REAL_CONDA:-} ]] || create_environment() { stub_part "${*: -1}"; }
unpack_debian_headers() { stub_part "$2"; }
fetch_data() { stub_part "$1"; }
configure() { :; }
build() { [[ -d $BUILD ]] || cp -r "$ROOT/build/pinned" "$BUILD"; }
install_prefix() { :; }
"""


class Checkout:
    def __init__(self, root):
        self.root, self.build = root, root / "build/pinned"
        shutil.copy(ROOT / "run", root)
        for name in "scripts", "benchmarks":
            shutil.copytree(ROOT / name, root / name)
        with open(root / "scripts/help.sh", "a") as last_sourced:
            last_sourced.write(STUBS)
        for name in "firesteel", "fashion_mnist":
            self.add_program(f"build/pinned/bin/{name}", 'echo "libtpu: $TPU_LIBRARY_PATH"')
        (root / "wheels").mkdir()
        self.offer_wheel("xla_cpu_pjrt", "0.0.1")

    def add_file(self, name, text):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_text(text)

    def add_program(self, name, script):
        self.add_file(name, f"#!/bin/sh\n{script}\n")
        (self.root / name).chmod(0o755)

    def offer_wheel(self, name, version):
        """One that holds nothing but its name."""
        with zipfile.ZipFile(self.root / f"wheels/{name}-{version}-py3-none-any.whl", "w") as wheel:
            info = f"{name}-{version}.dist-info"
            metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
            wheel.writestr(f"{info}/METADATA", metadata)
            wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\n")

    def add_test(self, name, labels, *command):
        words = " ".join(f"[=[{word}]=]" for word in command)
        with open(self.build / "CTestTestfile.cmake", "a") as file:
            print(f"add_test({name} {words})", file=file)
            properties = f'LABELS "{labels}" SKIP_RETURN_CODE 77'
            print(f"set_tests_properties({name} PROPERTIES {properties})", file=file)

    def installed(self):
        return {path.name for path in self.root.glob(".deps/stamps/[a-z]*")}

    def run(self, *words, status=0, **variables):
        path = [str(self.root / "bin"), str(Path(sys.executable).parent), os.environ["PATH"]]
        environment = {
            "PATH": os.pathsep.join(path),
            "PIP_NO_INDEX": "1",
            "PIP_FIND_LINKS": str(self.root / "wheels"),
            "FIRESTEEL_TEST_ROOT": str(self.root),
        }
        done = subprocess.run(
            [self.root / "run", *words], env=environment | variables, capture_output=True, text=True
        )
        assert done.returncode == status, done.stdout + done.stderr
        done.messages = [line for line in done.stderr.splitlines() if "run: installing" not in line]
        return done
