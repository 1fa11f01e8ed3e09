"""The manual's links and promises, and the API reference."""

import html
import os
import re
import subprocess
from decimal import ROUND_HALF_UP, Decimal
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


def test_the_readme_repeats_the_measured_speed_ups():
    figures = (ROOT / "README.md").read_text().partition("## Figures")[2].partition("\n## ")[0]
    table = (ROOT / "docs/measurements.md").read_text()
    default, tuned = (
        [Decimal(cell) for cell in re.findall(r"([\d.]+)x", row)]
        for row in re.findall(r"^\| `firesteel\S*` over \S*gnite.*", table, re.M)[:2]
    )
    inference = re.findall(r"^\| `(?:ppo|tower)` \| \d+ \|.* ([\d.]+)x \|$", table, re.M)
    calls = [Decimal(cell) for cell in inference]
    measured = [default[-1], tuned[-1], min(tuned), max(tuned), min(calls), max(calls)]
    for headline, figure in zip(re.findall(r"([\d.]+)x", figures), measured, strict=True):
        assert figure.quantize(Decimal(headline), ROUND_HALF_UP) == Decimal(headline)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_fence_hides_code_from_the_compiler(page):
    """extract.awk takes only ```cpp at the start of a line."""
    fences = re.findall(r"^( *)```(.*)", page.read_text(), re.M)
    for indent, language in fences[::2]:
        assert language in {"cpp", "sh", "cmake", "python", "text"}
        assert not (indent and language == "cpp")


def test_each_block_goes_to_one_of_the_two_files(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "```cpp\n#include <firesteel/firesteel.h>\nint main() { program(); }\n```\n"
        "```cpp\nsnippet();\n```\n"
        '```cpp\n#include "firesteel/core/error.h"\nvoid internal();\n```\n'
    )

    def extracted(*options):
        command = ["awk", *options, "-f", ROOT / "tests/docs/extract.awk", page]
        text = subprocess.check_output(command, text=True)
        return re.findall(r"(program|snippet|internal)\(\)", text)

    assert extracted("-v", "context=context.h") == ["program", "snippet"]
    assert extracted() == ["internal"]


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
