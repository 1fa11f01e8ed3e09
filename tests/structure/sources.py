"""Reads a library's C++ files as text: their code, their includes and the types that they define.

A `library` is a folder that is laid out as firesteel/ is.
"""

import re
from functools import cache
from pathlib import PurePosixPath

COMMENT_OR_LITERAL = re.compile(
    r"""//[^\n]* | /\*.*?\*/
      | \bR"(\w*)\(.*?\)\1"
      | "(?:\\.|[^"\\\n])*"
      | (?<![0-9A-Fa-f])'(?:\\.|[^'\\\n])+'""",
    re.X | re.S,
)
DIRECTIVE = re.compile(r"^[ \t]*#(?:\\\n|[^\n])*", re.M)
INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*["<]([^">]+)', re.M)

# A specialization has `<` after its name, so this does not match it.
TYPE_OR_BRACE = re.compile(
    r"""\b(?:enum\s+class|enum\s+struct|class|struct|union|enum)\s+
        (?:(?:FIRESTEEL_API|\[\[.*?\]\]|alignas\(.*?\))\s*)*
        (?P<type>\w+(?:::\w+)*)\s*(?:final\s*)?(?::(?!:)[^;{]*)?\{
      | (?P<namespace>\bnamespace\b[\w:\s]*|\bextern\s*)\{
      | (?P<end>\})
      | \{""",
    re.X,
)


def files_of(library):
    """The paths of the headers and sources, relative to the library."""
    found = [file for file in library.rglob("*") if file.suffix in (".h", ".cpp")]
    return sorted(PurePosixPath(file.relative_to(library)) for file in found)


@cache
def code_of(text):
    """The text without comments, strings and characters."""
    return COMMENT_OR_LITERAL.sub(" ", text)


def includes_of(library):
    """Pairs of a file and one of the library's that it includes, by a full or a relative path."""
    root = library.resolve()
    for file in files_of(library):
        for name in INCLUDE.findall((root / file).read_text()):
            beside = (root / file.parent / name).resolve()
            if name.startswith("firesteel/"):
                yield file, PurePosixPath(name).relative_to("firesteel")
            elif beside.is_file() and beside.is_relative_to(root):
                yield file, PurePosixPath(beside.relative_to(root))


def types_in(text):
    """The types that the text defines, as `Outer` or `Outer::Inner`, without their namespaces.

    It leaves out specializations, and the types inside them or inside functions.
    """
    # For each open brace, what the names inside it start with, or None if they are left out.
    prefixes = [""]
    for match in TYPE_OR_BRACE.finditer(DIRECTIVE.sub("", code_of(text))):
        prefix = prefixes[-1]
        if match["end"]:
            prefixes.pop()
        elif match["type"] and prefix is not None:
            # Namespaces start with a small letter, and classes with a capital.
            name = prefix + re.sub(r"^([a-z]\w*::)+", "", match["type"])
            prefixes.append(name + "::")
            yield name
        else:
            prefixes.append(prefix if match["namespace"] else None)
    assert prefixes == [""], "the braces of a file do not pair up, so its types cannot be read"
