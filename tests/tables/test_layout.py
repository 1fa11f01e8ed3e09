"""Finding the table in the text: each line is a row, or cannot be one, or is named in an error."""

import pytest

SAVED = [
    "a,b,c\n1.5,-2,1234.25\n4,0.5,6\n",
    "a,b,c\r\n1.5,-2,1234.25\r\n4,0.5,6",
    "a,b,c\r1.5,-2,1234.25\r4,0.5,6\r",
    "a,b,c\r\r\n1.5,-2,1234.25\r\r\n4,0.5,6\r\r\n\x1a",
    "\ufeffa,b,c\n1.5,-2,1234.25\n4,0.5,6\n",
    "a;b;c\n1.5;-2;1234.25\n4;0.5;6\n",
    "a;b;c\n1,5;-2;1234,25\n4;0,5;6\n",
    "a;b;c\n1,5;-2;1.234,25\n4;0,5;6\n",
    "a;b;c\n1,5;\u22122;1\u00a0234,25\n+4;,5;6\n",
    "a;b;c\n1,5;-2;1 234,25\n4;0,5;6\n",
    'a,b,c\n"1,5",-2,"1234,25"\n4,"0,5",6\n',
    'a,b,c\n1.5,-2,"1,234.25"\n4,5E-1,6\n',
    "a|b|c\n1.5|-2|1'234.25\n4|.5|6.\n",
    "a\tb\tc\n1.5\t-2\t1234.25\n4\t0.5\t6\n",
    "a,\tb,\tc\n1.5,\t-2,\t1234.25\n4,\t0.5,\t6\n",
    "a b c\n1,5 -2 1234,25\n4 0,5 6\n",
    "  a     b        c\n---  ----  -------\n1.5  -2    1234.25 \n  4\t0.5        6\n",
    "| a | b | c |\n|---|:-:|--:|\n| 1.5 | -2 | 1234.25 |\n| 4 | 0.5 | 6 |\n",
    '"a", "b" , c \n "1.5" , -2, 1234.25\n4, 0.5, 6\n',
    "\n\na,b,c\n\n1.5,-2,1234.25\n,,\n  \n4,0.5,6\n\n,,\n",
    "a,b,c,\n1.5,-2,1234.25,\n4,0.5,6,\n",
    "a,b,c\n1.5,-2,1234.25,\n4,0.5,6,\n",
    "a,b,c,\n1.5,-2,1234.25\n4,0.5,6\n",
    ",a,b,c\n,1.5,-2,1234.25\n,4,0.5,6\n",
    "Results\na,b,c\n1.5,-2,1234.25\n4,0.5,6\n",
    "Values,,\na,b,c\n1.5,-2,1234.25\n4,0.5,6\n",
    "Results;;\nYear;2024;\n;;\na;b;c\n1,5;-2;1234,25\n4;0,5;6\n",
    "Results, north, draft\n\na,b,c\n1.5,-2,1234.25\n4,0.5,6\n",
    "Results, by site\na;b;c\n1,5;-2;1234,25\n4;0,5;6\n",
    "Results of the second run\na b c\n1.5 -2 1234.25\n4 0.5 6\n",
    "# Made on May 3, 2024, 12\na,b,c\n1.5,-2,1234.25\n4,0.5,6\n",
    "a,b,c\n--,--,--\n1.5,-2,1234.25\n4,0.5,6\n",
    "|a|b|c|\n|-|:-|-:|\n|1.5|-2|1234.25|\n|4|0.5|6|\n",
    "sep=;\na;b;c\n1,5;-2;1234,25\n4;0,5;6\n",
    "# a,b,c\n1.5,-2,1234.25\n# a remark\n4,0.5,6\n# the end, of 2 rows,\n",
    "# made by hand\n# a b c\n1.5 -2 1234.25\n# row 2\n4 0.5 6\n",
    "# one, two, three\n" * 500 + "a,b,c\n1.5,-2,1234.25\n4,0.5,6\n",
    "a,b,c\n1.5,-2,1234.25\na,b,c\n4,0.5,6\n",
    '\ufeff"a","b","c"\n1.5,-2,1234.25\n\ufeff"a","b","c"\n4,0.5,6\n',
]


@pytest.mark.parametrize("options", [{}, {"header": True}, {"columns": ["a", "b", "c"]}], ids=str)
@pytest.mark.parametrize("text", SAVED, ids=lambda text: repr(text[:50]))
def test_one_table_however_it_was_saved(csv, text, options):
    table = csv.read(text, **options)
    assert table.names == ["a", "b", "c"]
    assert table.rows == [[1.5, -2, 1234.25], [4, 0.5, 6]]


LABELS_FIRST = {"categorical": ["0"], "missing": -1}
READ = [
    # No header, or one of numbers.
    ("1.5,2.5\n3.5,4.5\n", {}, [[1.5, 2.5], [3.5, 4.5]]),
    ("1,5;2,5\n3,5;4,5\n", {}, [[1.5, 2.5], [3.5, 4.5]]),
    ("1, 2\n3, 4\n", {}, [[1, 2], [3, 4]]),
    ("1,\t2\n3,\t4\n", {}, [[1, 2], [3, 4]]),
    ("1; 2\n3; 4\n", {}, [[1, 2], [3, 4]]),
    ("1,2,3\n4,5,6\n", {}, [[1, 2, 3], [4, 5, 6]]),
    ("0,1,2\n4,5,6\n", {"header": False}, [[0, 1, 2], [4, 5, 6]]),
    ("0,1\n4,5\n0,1\n", {"header": True}, [[4, 5], [0, 1]]),
    ("2019\n1.5\n2.5\n", {"header": True}, [[1.5], [2.5]]),
    ("2019,2020\n1,2\n", {"columns": ["2020"]}, [[2]]),
    ("Sales\n\n2019,2020\n1,2\n3,4\n", {"header": True}, [[1, 2], [3, 4]]),
    ("Sales\n\n1,2\n3,4\n", {"header": False}, [[1, 2], [3, 4]]),
    ("t\nx\n1.5\n2.5\n", {"skip_lines": 1}, [[1.5], [2.5]]),
    ("a;b,1,2\nc;d,3,4\n", {"columns": ["1", "2"]}, [[1, 2], [3, 4]]),
    ("1,2,\n" * 300 + "3,4,5\n", {"missing": 0}, [[1, 2, 0]] * 300 + [[3, 4, 5]]),
    ('Sales\n""\nx\n1\n2\n', {}, [[1], [2]]),
    ("# made today\n# by us\nk\nb\na\n", {"categorical": ["k"]}, [[1], [0]]),
    ("Details,,Values\nk,a,b\nx,1,\ny,2,3\nz,3,\nw,4,\n", {"columns": ["a"]}, [[1], [2], [3], [4]]),
    # R's header, which has no name for the names of the rows.
    ("x,y\n1,2,3\n4,5,6\n7,8,9\n", {"header": True}, [[1, 2, 3], [4, 5, 6], [7, 8, 9]]),
    ("x,y\n0,1,2\n3,4,5\n", {"header": True}, [[0, 1, 2], [3, 4, 5]]),
    ("x,y\np,1,2\nq,3,4\nr,5,6\n", {"columns": ["x", "y"]}, [[1, 2], [3, 4], [5, 6]]),
    ('"x" "y"\n"1" 1.5 NA\n"2" 3 4\n', {"missing": 0}, [[1, 1.5, 0], [2, 3, 4]]),
    ('"x"\n"1" 250\n"2" 125\n', {"columns": ["x"]}, [[250], [125]]),
    ('"","x","y"\n"p",1.5,2\n"q",3,4\n', {"columns": ["y", "x"]}, [[2, 1.5], [4, 3]]),
    ("x\n1,5\n2,5\n", {"header": True, "skip_lines": 0}, [[1, 5], [2, 5]]),
    ("x,y\n1,2,3\n1,5,6\n", {"header": True, "skip_lines": 0}, [[1, 2, 3], [1, 5, 6]]),
    ("x,y\n1,a,2\n2,3,4\n3,5,6\n", {"categorical": ["x"]}, [[1, 2, 2], [2, 0, 4], [3, 1, 6]]),
    ("x,y\np,x,c\nq,e,f\n", {"categorical": ["0", "x", "y"]}, [[0, 1, 0], [1, 0, 1]]),
    # Rows that look like a title, a comment or the header.
    (
        "cat,NA,\ndog,1,2\nemu,3,4\n",
        LABELS_FIRST | {"header": False},
        [[0, -1, -1], [1, 1, 2], [2, 3, 4]],
    ),
    ("cat,NA,\ndog,1,2\nemu,3,4\n", LABELS_FIRST, [[0, -1, -1], [1, 1, 2], [2, 3, 4]]),
    ("cat,,\n\ndog,1,2\n", LABELS_FIRST | {"header": False}, [[0, -1, -1], [1, 1, 2]]),
    ("cat,1\ndog,2\n\nemu,NA\n", LABELS_FIRST, [[0, 1], [1, 2], [2, -1]]),
    ("a,1\n2,5\n3,6\n", LABELS_FIRST | {"header": False}, [[2, 1], [0, 5], [1, 6]]),
    ("# 2 pencil,3,\npen,1,2\n", LABELS_FIRST, [[0, 3, -1], [1, 1, 2]]),
    ("k,a,b\npen,1,2\n# 2 pencil,3,\n", {"columns": ["a"]}, [[1], [3]]),
    ("k,a\n# 2,\npen,1\n", {"categorical": ["k"], "missing": -1}, [[0, -1], [1, 1]]),
    ("k\nb\nk\n# 2\n", {"categorical": ["k"]}, [[1], [2], [0]]),
    ("k\n1\n2\nk\n3\n4\n", {"categorical": ["k"]}, [[0], [1], [4], [2], [3]]),
    ("# of legs,age\n4,2\n", {"columns": ["# of legs"]}, [[4]]),
    ("k,a\nsum,1\nmax,2\nsum,3\n", {"columns": ["a"]}, [[1], [2], [3]]),
    ("k,a\nx,1\nsum,3\n", {"columns": ["a"], "skip_last_lines": 0}, [[1], [3]]),
    ("k,a\nx,1\nTotal,1\n\nby us\n\n", {"columns": ["a"], "skip_last_lines": 3}, [[1]]),
    ("```\na\n1\n```\n", {"skip_lines": 1, "skip_last_lines": 1}, [[1]]),
    ("k,a\ngood,1\naverage,2\npoor,7\n", {"columns": ["a"]}, [[1], [2], [7]]),
    ("# Made May 3, 2024\nk,a\noak,1\nelm,2\n", {"categorical": ["k"]}, [[1, 1], [0, 2]]),
    ("k, a\npen, 1\n# 2 pencil, 3\n", {"columns": ["a"]}, [[1], [3]]),
    ("1990,2000\n1850,1921\n1901,1977\n", {}, [[1990, 2000], [1850, 1921], [1901, 1977]]),
    ("0,1,0\n1,0,0\n0,0,1\n", {}, [[0, 1, 0], [1, 0, 0], [0, 0, 1]]),
    ("0,0\n0.5,0.25\n1.5,2.25\n", {}, [[0, 0], [0.5, 0.25], [1.5, 2.25]]),
    # Spaces.
    ("7 250\n9 125\n", {}, [[7, 250], [9, 125]]),
    ("7 250\n9 125\n", {"delimiter": ","}, [[7250], [9125]]),
    ("x\n7 250\n9 125\n", {"columns": ["x"]}, [[7250], [9125]]),
    ("unit price\n1.5\n2\n", {}, [[1.5], [2]]),
    ("my label\nclass 2\nclass 1\n", {"categorical": ["my label"]}, [[1], [0]]),
    ("kind size\noak 2\nelm 1\n", {"categorical": ["kind"]}, [[1, 2], [0, 1]]),
    ("New York\nLos Angeles\n", {"categorical": ["0"], "header": False}, [[1], [0]]),
    ("x\n1,5\n2,5\n", {"delimiter": ";"}, [[1.5], [2.5]]),
    ("x\n1,5\n2,5\n", {"decimal": ","}, [[1.5], [2.5]]),
    # Empty rows.
    ("x\n1\n3\n\n\n", {}, [[1], [3]]),
    ('x\n1\n""\n3\n""\n', {"missing": 0}, [[1], [0], [3], [0]]),
    ("x\n1\n\n3\n", {"missing": 0, "keep_empty_rows": True}, [[1], [0], [3]]),
    ("x\n1\n\n3\n", {"keep_empty_rows": False}, [[1], [3]]),
    ("x,y\n1,2\n\n3,\n\n", {"missing": 0}, [[1, 2], [3, 0]]),
    ("x,y\n1,2\n,\n", {"missing": 0, "keep_empty_rows": True}, [[1, 2], [0, 0]]),
    ("x\n-999\n-999.0\n-9.99e2\n9\n", {"missing": 0, "missing_marks": ["-999"]}, [[0]] * 3 + [[9]]),
    ("x;y\n-999,00;1,5\n", {"missing": 0, "missing_marks": ["-999"]}, [[0, 1.5]]),
    (",\n1,2\n\n,\n", {"missing": 0, "keep_empty_rows": True}, [[0, 0], [1, 2], [0, 0]]),
    ("x,y\n-,-\n1,2\n3,4\n", {"keep_empty_rows": False}, [[1, 2], [3, 4]]),
]


@pytest.mark.parametrize(("text", "options", "rows"), READ, ids=lambda value: str(value)[:40])
def test_every_row_arrives(csv, text, options, rows):
    assert csv.read(text, **options).rows == rows


REFUSED = [
    ("0,1,2\n1.5,2,3\n", {}, "line 1 may be a row or the names of the columns; pass .header"),
    (",0,1\n0,1.5,2\n1,3,4\n", {"missing": 0}, "line 1 may be a row or the names"),
    ("0\n1.5\n2.5\n", {}, "line 1 may be a row or the names"),
    ("1990,2000,2010\n1,2,3\n", {}, "line 1 may be a row or the names"),
    ("land,2023,2022\nA,1,2\nB,3,4\n", {"categorical": ["0"]}, "line 1 may be a row or the names"),
    ("0,1,0\n0.5,1.5,1\n2.0,3.5,0\n", {}, "line 1 may be a row or the names"),
    (",1,2\n0,5,6\n1,7,8\n", {"missing": 0}, "line 1 may be a row or the names"),
    ("a,b\n1.0,3.0\n2.0,4.0\n,\n", {"missing": -1}, "line 4 is empty"),
    ("a,b\n1,3\n,\n# note\n2,4\n", {"missing": -1}, "line 3 is empty"),
    ("k,a\noak,1\n# Saved May 3, 2024\n", {"columns": ["a"]}, "line 3 starts as a comment does"),
    ("k,a\nx,1\ny,2\nTotal,3\nMax,2\n", {"columns": ["a"]}, "pass .skip_last_lines = 2"),
    ("2019;2020\n1;2\n", {}, "line 1 may be a row or the names"),
    ('"10","20"\n1,2\n', {}, "line 1 may be a row or the names"),
    ("cat,,\ndog,1,2\nemu,3,4\n", LABELS_FIRST, ".header = false if it is a row"),
    ("cat\ndog,1,2\nemu,3,4\n", LABELS_FIRST | {"header": False}, "line 1 has 1 cell,"),
    ("1,x\n3,4\n5,6\n", {}, "line 1 has both numbers and 'x'"),
    ("12 kg\n3\n5\n", {}, "line 1 has the text '12 kg'"),
    ("１２\n3\n5\n", {}, "line 1 has the text '１２'"),
    ("about 1.5\n3\n5\n", {}, "line 1 has the text 'about 1.5'"),
    ("#DIV/0!\n3\n5\n", {}, "line 1 has the text '#DIV/0!'"),
    ("x,y\n1,2,3\n4,5,6\n", {}, "line 1 has 2 of the 3 names"),
    ("x,y\n1,2,3\n1,5,6\n", {"header": True}, "line 1 has 2 of the 3 names"),
    ("x,y\na,1,2\n2,3,4\n3,5,6\n", {"header": True}, "if these are the names of the rows"),
    ("a,b,\nx,2,3\n4,5,6\n7,8,9\n", {"header": True}, "line 2, column 'a': expected a number"),
    ("Sales\n\nx,y\n1,2,3\n4,5,6\n", {"header": True}, "pass .skip_lines = 2 if it is a title"),
    ("NA,NA\n?,x\n3,4\n5,6\n", {"missing": 0}, "line 2, column '1': expected a number"),
    ("n,a,b\n# 2 pencil,3,\n1,1,2\n2,3,4\n", {"missing": 0}, "line 2, column 'n': expected a"),
    ("1\n2\n7 250\n3\n", {}, "line 3 has 2 cells, and the table has 1 column; pass .delimiter"),
    ("1,234\n5,000\n", {}, "the commas in line 2 may part its cells or be inside one number"),
    ("k,a\nx,1\ny,2\nTotal,3\nMean,1.5\n", {"columns": ["a"]}, "pass .skip_last_lines = 2"),
    ("a,b\n1/s,kg\n1,2\n", {}, "a row of units"),
    ("x\n1,2,3\n4,5,6\n", {"header": True}, "pass .skip_lines = 1 if it is a title"),
    ("Sales,,\n1,2,3\n4,5,6\n", {"header": True}, "pass .skip_lines = 1 if it is a title"),
    ("# x,y\n1 2\n3 4\n", {"header": True}, "line 2 has only numbers"),
    ("a,b\n1,5,2,5\n3,5,4,5\n", {}, "line 1 has 2 of the 4 names"),
    ("x\n1,5\n2,5\n", {}, "if the commas are decimal marks"),
    ("x\n1,5\n2,5\n", {"header": True}, "if the commas are decimal marks"),
    ("x\n1,5\n2,5\n", {"columns": ["x"]}, "if the commas are decimal marks"),
    ("x\n7 250\n9 125\n", {}, "if the spaces are inside cells"),
    ("7 250,5\n9 125,5\n", {}, "the spaces in line 2 may part its cells"),
    ("class 1\nclass 2\n", {"categorical": ["0"]}, "the spaces in line 2 may part its cells"),
    ("a,b,c\n1,2,3\n4,5\n", {}, "line 3 has 2 cells, and the table has 3"),
    ("a,b\n1,2\n3,4\n5,6,7\n", {}, "line 4 has 3 cells, and the table has 2"),
    ("k,a,b\nx,1,2\n# 2 pencil,3\ny,1,2\n", {"columns": ["a"]}, "line 3 has 2 cells"),
    ("x,y\n1,2\n\na,b,c\n1,2,3\n4,5,6\n7,8,9\n", {}, ".skip_lines = 3"),
    ("k,v\nYear,2024\n\nname,size\nx,1\ny,2\n", {"categorical": ["k"]}, ".skip_lines = 3"),
    ("a,b\nx,y\na,b\n", {"categorical": ["a", "b"]}, "line 3 repeats the header"),
    ("a,b\nm,kg\n1,2\n3,4\n", {}, "line 2, got 'm'; remove it if it is a row of units"),
    ("a,b\n-,kg\n1,2\n", {"missing": 0}, "line 2, got 'kg'; remove it if it is a row of units"),
    ("k,a,b\n,,kg\nx,1,2\n", {"columns": ["a"], "missing": 0}, "a row of units"),
    ("a,b\n-,-\n1,2\n", {"missing": 0}, "line 2 has only dashes, so it may be a row of units"),
    ("```csv\na,b\n1,2\n```\n", {}, "line 1 is a Markdown code fence"),
    ("k\n" + "x\n" * 300 + "```\n", {"categorical": ["k"]}, "line 302 is a Markdown code fence"),
    ("x\n1\n\n3\n", {}, "line 3 is empty, so it may be a gap or a row of missing values"),
    ("x\n1\n\n3\n", {"missing": 0}, "line 3 is empty"),
    ("x,y\n1,2\n,\n3,4\n", {"missing": 0}, "line 3 is empty"),
    ("a,b\nx,1\ny,2\nTotal,3\n", {"columns": ["b"]}, "line 4 looks like a row of totals"),
    ("a,b\n1,1\n2,2\nSum:,3\n", {}, "line 4 looks like a row of totals; pass .skip_last_lines = 1"),
    (
        "k,a,b\nx,1,2\ny,3,4\nz,5,6\nGesamt,9,12\n",
        {"categorical": ["k"]},
        "line 5 looks like a row",
    ),
    (
        "k,a\nx,1\ny,2\n\nSource: us,\n",
        {"columns": ["a"], "missing": 0},
        "line 5 looks like a note",
    ),
    ("a,b\n1,2\n3,4\nSource: us\n", {}, ".skip_last_lines a footer"),
    ('a,b\n1,"2\n3,4\n', {}, "line 2 opens a quote that never closes"),
    ('a,b\n1,"x\n3,"y\n', {}, "line 2 opens a quote that closes inside a cell of line 3"),
    ("a,b\n1,2\n", {"columns": ["c"]}, "one column named 'c', got 0; it has 'a', 'b'"),
    ("A,B\n1,2\n", {"columns": ["b"]}, "'B' differs in case"),
    ("a,a\n1,2\n", {"columns": ["a"]}, "one column named 'a', got 2"),
    ("a,b\n", {}, "a header and no rows"),
    ("", {}, "no rows"),
    ("PK\x03\x04", {}, "save the sheet as CSV"),
]


@pytest.mark.parametrize(("text", "options", "cause"), REFUSED, ids=lambda value: str(value)[:40])
def test_a_doubtful_line_is_named(csv, text, options, cause):
    assert cause in csv.error(text, **options)


def test_columns_with_no_name_go_by_their_position(csv):
    assert csv.read("1,,2\n3,,4\n").names == ["0", "2"]
    assert csv.read("# Source: us\n1\n2\n").names == ["0"]
    assert csv.read("x,y\n1,2,3\n", header=True).names == ["0", "x", "y"]
    assert csv.read(",0,1\n0,5,6\n", header=True).names == ["unnamed 0", "0", "1"]
