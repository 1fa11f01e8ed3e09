"""Checks docs/ignite.md against the installed Ignite and against Firesteel's headers."""

import importlib
import inspect
import pathlib
import pkgutil
import re

import ignite

ROOT = pathlib.Path(__file__).parents[2]
CURRENT, LATER = (ROOT / "docs/ignite.md").read_text().split("## From later versions of Ignite")
PACKAGES = (
    "engine handlers metrics metrics.regression metrics.clustering distributed contrib.engines"
)
MODULES = "utils exceptions metrics.metric metrics.confusion_matrix contrib.engines.common"


def names_in(text):
    return re.findall(r"`(\w+)`", text)


def rows_of(text):
    return [
        [cell.strip() for cell in line.split("|")[1:4]]
        for line in text.splitlines()
        if line.startswith("| `")
    ]


def exports_of(name, origin="ignite"):
    return {
        key
        for key, value in vars(importlib.import_module(name)).items()
        if not key.startswith("_")
        and (inspect.isclass(value) or inspect.isfunction(value))
        and value.__module__.startswith(origin)
    }


def public_code(header="firesteel/firesteel.h", seen=None):
    seen = set() if seen is None else seen
    if header in seen:
        return ""
    seen.add(header)
    code = re.sub(r"//.*", "", (ROOT / header).read_text())
    included = re.findall(r'#include "(firesteel/.*)"', code)
    return re.sub(r'".*?"', "", code) + "".join(public_code(other, seen) for other in included)


def test_lists_every_export_once():
    listed = [name for row in rows_of(CURRENT) for name in names_in(row[0])]
    assert len(listed) == len(set(listed))
    exported = set().union(
        *(exports_of(f"ignite.{name}") for name in PACKAGES.split()),
        *(exports_of(f"ignite.{name}", f"ignite.{name}") for name in MODULES.split()),
    )
    assert exported - set(listed) == set()


def test_lists_as_current_exactly_what_ignite_has():
    modules = pkgutil.walk_packages(ignite.__path__, "ignite.")
    known = set().union(
        *(
            exports_of(m.name)
            for m in modules
            if not m.name.startswith(("ignite.contrib.handlers", "ignite.contrib.metrics"))
        )
    )
    assert {name for row in rows_of(CURRENT) for name in names_in(row[0])} - known == set()
    assert {name for row in rows_of(LATER) for name in names_in(row[0])} & known == set()


def test_names_only_what_firesteel_declares_and_explains_each_omission():
    words = set(re.findall(r"\w+", public_code()))
    for theirs, ours, difference in rows_of(CURRENT + LATER):
        if ours == "none":
            assert difference, theirs
            assert not {name for name in names_in(theirs) if name[0].isupper()} & words, theirs
        else:
            names = names_in(theirs if ours == "same" else ours)
            assert names and set(names) - words == set(), theirs
