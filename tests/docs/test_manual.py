"""The manual's links and promises, and the API reference."""

import html
import os
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
DOXYGEN = ROOT / ".deps/doxygen/bin/doxygen"


def prose_of(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.S)


def links_of(page):
    """Each as a file and a heading, which may be empty."""
    targets = re.findall(r"\]\(([^):]+)\)", re.sub(r"`.*?`", "", prose_of(page)))
    parts = [target.partition("#") for target in targets]
    return [((page.parent / name).resolve() if name else page, part) for name, _, part in parts]


def anchors_of(page):
    titles = re.findall(r"^#+ (.*)", prose_of(page), re.M)
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_paths_lead_somewhere(page):
    for file, anchor in links_of(page):
        assert file.exists()
        assert not anchor or anchor in anchors_of(file)
    folders = "firesteel|tests|examples|benchmarks|scripts|cmake|cli|docs"
    for path in re.findall(rf"`((?:{folders})/[a-z0-9_./-]*)`", prose_of(page)):
        assert (ROOT / path).exists()


def test_the_index_lists_every_page():
    index = ROOT / "docs/README.md"
    assert set(ROOT.glob("docs/*.md")) - {file for file, _ in links_of(index)} == {index}


def test_code_is_compiled_or_quotes_a_file():
    """```cpp blocks are compiled by docs_examples. Any other C++ must be in the sources."""
    sources = [*ROOT.glob("firesteel/**/*.cpp"), *ROOT.glob("tests/**/*.cpp")]
    code = re.sub(r"\s", "", "".join(source.read_text() for source in sources))
    for page in PAGES:
        for block in re.findall(r"```c\+\+\n(.*?)```", page.read_text(), re.S):
            assert re.sub(r"\s", "", block) in code, f"{page.name}: {block}"


@pytest.mark.skipif(not DOXYGEN.exists(), reason="Doxygen is not installed")
def test_the_reference_has_all_that_the_library_exports(tmp_path):
    subprocess.run([ROOT / "scripts/reference.sh", DOXYGEN, tmp_path], check=True)

    def words_on(pattern):
        text = "".join(page.read_text() for page in tmp_path.glob(pattern))
        return set(re.findall(r"\w+", html.unescape(re.sub(r"<.*?>", " ", text))))

    library = Path(os.environ["FIRESTEEL_BUILD_DIR"]) / "lib/libfiresteel.so"
    symbols = subprocess.check_output(["nm", "-DC", "--defined-only", library], text=True)
    exported = set(re.findall(r" T firesteel::(?!detail)(\w+)", symbols))
    assert len(exported) > 100
    assert exported - words_on("namespacefiresteel*.html") - {"operator"} == set()
    # Members that come from a base in `detail` are shown, and nothing else from there.
    assert {"every", "once", "when"} <= words_on("classfiresteel_1_1Event.html")
    assert not list(tmp_path.glob("*TrainingCore*"))
