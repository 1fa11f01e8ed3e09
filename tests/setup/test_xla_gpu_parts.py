"""Which commands install XLA's CUDA plugin, and which copy they then use."""

import re

import pytest

from tests.setup.checkout import ROOT

PLAN = "exec", "firesteel", "plan", "--gpu", "h100-8", "--", "fashion_mnist"
PLUGIN = "jax_plugins/xla_cuda13/xla_cuda_plugin.so"
PARTS = {"gpucompiler", "gpuruntime"}


@pytest.fixture
def bare(checkout):
    for name in "firesteel", "fashion_mnist":
        checkout.add_program(f"build/pinned/bin/{name}", 'echo "$FIRESTEEL_XLA_CUDA_PLUGIN"')
    return checkout


@pytest.fixture
def offered(bare):
    pins = re.findall(r"((?:jax|nvidia)-[\w-]+)==([\d.]+)", (ROOT / "scripts/parts.sh").read_text())
    for name, version in pins:
        bare.offer_wheel(name.replace("-", "_"), version)
    return bare


def test_a_plan_installs_the_compiler_and_later_commands_use_it(offered):
    assert offered.run("exec", "firesteel", "devices", PJRT_DEVICE="CUDA").stdout == "\n"
    assert not offered.installed() & PARTS
    expected = f"{offered.root}/.deps/gpucompiler/{PLUGIN}\n"
    assert offered.run(*PLAN).stdout == expected
    assert offered.installed() & (PARTS | {"libtpu"}) == {"gpucompiler"}
    assert offered.run("exec", "firesteel", "devices").stdout == expected
    # That copy lacks the libraries that a run needs.
    assert offered.run("exec", "firesteel", "devices", PJRT_DEVICE="CUDA").stdout == "\n"


def test_a_plan_says_at_once_that_the_compiler_cannot_be_had(bare):
    (message,) = bare.run(*PLAN, status=1).messages
    assert "needs XLA's CUDA plugin" in message and "Set FIRESTEEL_XLA_CUDA_PLUGIN" in message
    assert bare.installed() == set()
    assert bare.run(*PLAN, FIRESTEEL_XLA_CUDA_PLUGIN="/own.so").stdout == "/own.so\n"


def test_only_ci_needs_the_compiler_for_its_tests(bare):
    bare.add_test("compiles", "xla;needs-gpucompiler", "true")
    assert "going on without gpucompiler" in bare.run("test").messages[0]
    assert "CI needs XLA's CUDA plugin" in bare.run("test", status=1, CI="true").messages[-1]
