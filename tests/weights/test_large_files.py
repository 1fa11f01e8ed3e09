"""Files of gigabytes, which are holes on the disk. The programs run with 1 GiB of memory."""

import json
import os
import struct

import numpy as np
import torch
from torch._subclasses import FakeTensorMode

from tests.weights.read_files import checkpoint_command, needs_memory_cap

pytestmark = needs_memory_cap
ELEMENTS = 1_500_000_000


def write_safetensors(path, elements):
    entry = {"dtype": "F32", "shape": [elements], "data_offsets": [0, 4 * elements]}
    header = json.dumps({"w": entry}).encode()
    path.write_bytes(struct.pack("<Q", len(header)) + header)
    os.truncate(path, 8 + len(header) + 4 * elements)


def write_old_torch_file(path):
    small = 70_001
    torch.save({"w": torch.zeros(small)}, path, _use_new_zipfile_serialization=False)
    start = path.read_bytes()[: -4 * small]
    path.write_bytes(start.replace(struct.pack("<i", small), struct.pack("<i", ELEMENTS)))
    os.truncate(path, len(start) + 4 * ELEMENTS)


def test_show_reads_only_the_header_and_a_load_names_the_file(files):
    write_safetensors(files / "plain", ELEMENTS)
    write_old_torch_file(files / "old")
    with FakeTensorMode():
        fake = torch.empty(ELEMENTS)
    with torch.serialization.skip_data(materialize_fake_tensors=True):
        torch.save({"w": fake}, files / "zipped")
    (files / "index").write_text(json.dumps({"weight_map": {"w": "plain"}}))
    for name in ("plain", "old", "zipped", "index"):
        assert checkpoint_command("show", files / name, "--json")["tensors"] == [
            {"name": "w", "dtype": "Float", "shape": [ELEMENTS], "bytes": 4 * ELEMENTS}
        ]
    (files / "index").unlink()
    files.read("weights")
    files.assert_refused(dict.fromkeys(["plain", "old", "zipped"], "not enough memory"))


def test_a_file_larger_than_the_machine_is_refused_before_it_is_read(files):
    with open("/proc/meminfo") as lines:
        sizes = {line.split(":")[0]: 1024 * int(line.split()[1]) for line in lines}
    elements = sizes["MemTotal"] + sizes["SwapTotal"]
    write_safetensors(files / "huge", elements)
    files.read("weights")
    files.assert_refused({"huge": "and the machine has"})


def test_an_array_larger_than_the_memory(files):
    np.lib.format.open_memmap(files / "large", "w+", np.float32, (ELEMENTS,))
    files.read("npy")
    files.assert_refused({"large": "not enough memory"})
