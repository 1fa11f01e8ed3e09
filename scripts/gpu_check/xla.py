"""Runs the suites of the `xla` device on the GPU, through XLA's CUDA plugin."""

from .build import compile_targets
from .machine import ROOT
from .stage import NothingToRun, Stage
from .suites import is_for_xla, list_suites, run_suites


def run(stage: Stage) -> None:
    plugin = stage.results.machine["xla_plugin"]
    if stage.results.rehearsal:
        if (ROOT / ".deps/xla/plugin-left-out").exists():
            raise NothingToRun("a rehearsal needs XLA's CPU plugin: use ./run bundle --full")
        variables = {"PJRT_DEVICE": "CPU"}
    elif plugin:
        # Suites run side by side, so none may take most of the GPU's memory when it starts.
        variables = {"PJRT_DEVICE": "CUDA", "XLA_CLIENT_MEM_FRACTION": "0.08"}
        variables |= {"FIRESTEEL_XLA_CUDA_PLUGIN": plugin, "FIRESTEEL_XLA_PLUGIN": ""}
    else:
        raise NothingToRun(
            "XLA's CUDA plugin is neither in this Python nor at FIRESTEEL_XLA_CUDA_PLUGIN"
        )
    if "compile" not in stage.jobs:
        compile_targets(stage, "tests/all")
    run_suites(stage, list_suites(stage, lambda name, _: is_for_xla(name), variables))
