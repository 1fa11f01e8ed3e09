"""The library keeps the rules of its structure."""

from pathlib import Path

from tests.structure import rules

ROOT = Path(__file__).parents[2]
LIBRARY = ROOT / "firesteel"


def test_the_table_lists_each_folder_once():
    assert rules.folders_not_listed_once(LIBRARY) == []


def test_a_folder_includes_only_earlier_layers():
    assert rules.includes_against_the_table(LIBRARY) == []


def test_no_folders_include_each_other():
    assert rules.include_cycle(LIBRARY) == []


def test_a_folder_has_at_most_16_units():
    assert rules.crowded_folders(LIBRARY) == {}


def test_no_two_types_share_a_name():
    assert rules.shared_type_names(LIBRARY) == {}


def test_at_most_6_files_keep_state_for_each_thread():
    files = rules.files_that_use(LIBRARY, "thread_local")
    assert len(files) <= 6, "\n".join(files)


def test_at_most_8_files_know_of_planning():
    files = rules.files_that_use(LIBRARY, "is_planning")
    assert len(files) <= 8, "\n".join(files)


def test_the_architecture_page_shows_the_table():
    page = (ROOT / "docs/architecture.md").read_text()
    assert rules.table_on_page(page) == rules.table_of(LIBRARY)
