"""Reaches Firesteel's XLA device from Python."""

import json
import os
from pathlib import Path

import torch

BUILD = Path(os.environ["FIRESTEEL_BUILD_DIR"])
XLA = torch.device("xla:0")

torch.ops.load_library(BUILD / "lib/libfiresteel.so")
sync = torch.ops.firesteel.xla_sync


def report():
    return json.loads(torch.ops.firesteel.xla_report())


def fallbacks_since(before):
    now = report()["fallbacks"]
    return sorted(name for name, count in now.items() if count > before["fallbacks"].get(name, 0))
