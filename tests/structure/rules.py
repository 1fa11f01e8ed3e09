"""The rules of the library's structure. Each function returns what breaks its rule."""

import re
from collections import defaultdict
from graphlib import CycleError, TopologicalSorter

from tests.structure.sources import code_of, files_of, includes_of, types_in

MOST_UNITS = 16


def table_of(library):
    """The rows of layers.txt, as (layer, folder, job). The first layer is 1."""
    text = re.sub(r"^#.*\n", "", (library / "layers.txt").read_text(), flags=re.M)
    return [
        (layer, *row.split(maxsplit=1))
        for layer, rows in enumerate(re.split(r"\n{2,}", text.strip()), start=1)
        for row in rows.splitlines()
    ]


def table_on_page(page):
    """The same, from the section "Layers" of a Markdown page."""
    section = page.partition("\n## Layers\n")[2].partition("\n## ")[0]
    rows = re.findall(r"^\| (\d+) \| `(\w+)/` \| (.*) \|$", section, re.M)
    return [(int(layer), folder, job) for layer, folder, job in rows]


def folders_not_listed_once(library):
    listed = [folder for _, folder, _ in table_of(library)]
    present = {file.parts[0] for file in files_of(library) if len(file.parts) > 1}
    return sorted(f for f in present | set(listed) if f not in present or listed.count(f) != 1)


def includes_against_the_table(library):
    layers = {folder: layer for layer, folder, _ in table_of(library)}
    # It includes every folder, and none may include it.
    layers["firesteel.h"] = max(layers.values()) + 1
    return [
        f"{file} includes {included}"
        for file, included in includes_of(library)
        if file.parts[0] != included.parts[0] and layers[included.parts[0]] >= layers[file.parts[0]]
    ]


def include_cycle(library):
    """The includes that make one cycle between folders, if there is any.

    An include counts in the innermost folder that holds both files. There it leads from one
    subfolder, with all that is inside it, to another. The folder's own files are one more party.
    """
    uses = defaultdict(dict)
    for file, included in includes_of(library):
        ours, theirs = file.parent.parts, included.parent.parts
        if ours != theirs:
            depth = 1
            while ours[:depth] == theirs[:depth]:
                depth += 1
            shared = ours[: depth - 1]
            user, used = (shared, ours[:depth]), (shared, theirs[:depth])
            uses[user][used] = f"{file} includes {included}"
    try:
        TopologicalSorter(uses).prepare()
    except CycleError as error:
        cycle = error.args[1]
        return sorted(uses[user][used] for used, user in zip(cycle, cycle[1:], strict=False))
    return []


def crowded_folders(library):
    """The number of units of each folder that has too many. A unit is a header with its source."""
    units = defaultdict(set)
    for file in files_of(library):
        units[str(file.parent)].add(file.stem)
    return {folder: len(names) for folder, names in units.items() if len(names) > MOST_UNITS}


def shared_type_names(library):
    """The files that define each name that more than one type has, in whatever namespaces.

    A nested type's name includes its class, so `A::Options` and `B::Options` differ. Definitions
    that the build chooses between count like any others.
    """
    places = defaultdict(list)
    for file in files_of(library):
        for name in types_in((library / file).read_text()):
            places[name].append(str(file))
    return {name: files for name, files in places.items() if len(files) > 1}


def files_that_use(library, word):
    """The files that have the word in their code, and not only in comments or strings."""
    return [
        str(file)
        for file in files_of(library)
        if re.search(rf"\b{word}\b", code_of((library / file).read_text()))
    ]
