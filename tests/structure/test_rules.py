"""Each rule finds what breaks it in a small made-up library, and lets the rest pass."""

import pytest

from tests.structure import rules
from tests.structure.sources import types_in

TABLE = """# A comment.

low    the base

left   one side
right  the other side
"""
ROWS = [(1, "low", "the base"), (2, "left", "one side"), (2, "right", "the other side")]


@pytest.fixture
def library(tmp_path):
    def make(files):
        for name, text in {"layers.txt": TABLE, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        return tmp_path

    return make


def including(*edges):
    """Files for edges that are written "FILE includes FILE"."""
    pairs = [edge.split(" includes ") for edge in edges]
    return {file: f'#include "firesteel/{included}"\n' for file, included in pairs}


def test_an_empty_line_ends_a_layer(library):
    assert rules.table_of(library({})) == ROWS


def test_the_page_gives_the_rows_of_its_section_on_layers():
    page = (
        "# Title\n\n## Layers\n\n| Layer | Folder | Job |\n|---|---|---|\n"
        "| 1 | `low/` | the base |\n| 2 | `left/` | one side |\n| 2 | `right/` | the other side |\n"
        "\n## Other\n\n| 3 | `other/` | not a layer |\n"
    )
    assert rules.table_on_page(page) == ROWS
    for old, new in [("| 1 |", "| 2 |"), ("left", "top"), ("base", "rest"), ("Layers", "Rooms")]:
        assert rules.table_on_page(page.replace(old, new)) != ROWS


def test_a_folder_that_is_unlisted_missing_or_listed_twice_is_found(library):
    files = {"firesteel.h": "", "low/a.h": "", "left/in/a.h": "", "new/a.h": ""}
    made = library({**files, "layers.txt": TABLE + "low  again\n"})
    assert rules.folders_not_listed_once(made) == ["low", "new", "right"]


def test_an_include_of_a_later_layer_or_of_the_same_one_is_found(library):
    right = ["left/a.h includes low/in/a.h", "left/in/a.h includes left/a.h"]
    right += ["firesteel.h includes right/a.h"]
    wrong = ["left/b.h includes right/a.h", "low/in/a.cpp includes left/a.h"]
    wrong += ["right/a.h includes firesteel.h"]
    assert rules.includes_against_the_table(library(including(*right, *wrong))) == wrong


@pytest.mark.parametrize("line", ["#include <firesteel/left/a.h>", '# include "../left/a.h"'])
def test_an_include_is_found_however_it_is_spelled(library, line):
    made = library({"low/a.h": f"#include <vector>\n{line}\n", "left/a.h": ""})
    assert rules.includes_against_the_table(made) == ["low/a.h includes left/a.h"]


@pytest.mark.parametrize(
    "cycle",
    [
        ["left/a.h includes right/a.h", "right/b.h includes left/b.h"],
        ["low/a.cpp includes low/in/a.h", "low/in/a.h includes low/b.h"],
        ["low/x/a.h includes low/y/b.h", "low/y/a.h includes low/z/b.h"]
        + ["low/z/a.h includes low/x/b.h"],
        ["low/x/in/a.h includes low/y/a.h", "low/y/b.h includes low/x/other/a.h"],
    ],
)
def test_a_cycle_is_found_and_no_part_of_it_is_one(library, cycle):
    assert rules.include_cycle(library(including(*cycle[1:]))) == []
    assert rules.include_cycle(library(including(*cycle))) == cycle


def test_a_folder_may_use_one_subfolder_and_be_used_by_another(library):
    edges = ["low/a.h includes low/x/a.h", "low/y/a.h includes low/a.h", "low/b.h includes low/a.h"]
    assert rules.include_cycle(library(including(*edges))) == []


def test_the_seventeenth_unit_is_one_too_many(library):
    sixteen = {f"low/in/{i}{suffix}": "" for i in range(16) for suffix in (".h", ".cpp")}
    assert rules.crowded_folders(library({**sixteen, "low/a.h": "", "low/in/x/a.h": ""})) == {}
    assert rules.crowded_folders(library({"low/in/more.cpp": ""})) == {"low/in": 17}


@pytest.mark.parametrize(
    "other",
    [
        "namespace b::c { namespace { union Twin { int i; }; } }",
        "enum class Twin : uint8_t { one };",
        "enum Twin { one };",
        "template <class T>\nclass [[nodiscard]] FIRESTEEL_API Twin final\n  : public Base<T> {};",
        "class detail::Twin {};",
        "int n = 1'000; char c = '{'; auto s = R\"x(\"{)x\"; /* { */ struct Twin {}; // '",
    ],
)
def test_a_second_type_of_a_name_is_found(library, other):
    made = library({"low/a.h": "namespace a { struct Twin {}; }", "left/b.cpp": other})
    assert rules.shared_type_names(made) == {"Twin": ["left/b.cpp", "low/a.h"]}


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("struct A { enum class In {}; }; struct B::In {};", ["A", "A::In", "B::In"]),
        ("template <class T> struct A<T*> { struct In {}; };", []),
        ("template <> struct std::hash<A> {};", []),
        ("class A; struct B { friend class C; };", ["B"]),
        ("void f() { struct Local {}; } struct stat status{};", []),
        ('// struct A {};\nauto s = "struct B {};";\n#define M \\\n  struct C {\n', []),
    ],
)
def test_which_types_count(text, names):
    assert list(types_in(text)) == names


def test_a_word_counts_only_in_code(library):
    made = library(
        {
            "low/a.h": "inline thread_local int a;\nthread_local int b;",
            "low/b.h": '// thread_local\nauto not_thread_local = "thread_local";',
            "low/in/c.cpp": "void f() { static thread_local int c; }",
        }
    )
    assert rules.files_that_use(made, "thread_local") == ["low/a.h", "low/in/c.cpp"]
