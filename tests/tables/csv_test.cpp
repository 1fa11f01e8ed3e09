#include "firesteel/data/tables/csv.h"

#include <fstream>

#include "tests/support/support.h"

namespace {

using namespace std::string_literals;
using fs::testing::close;
using fs::testing::error_of;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

fs::Table table_of(const std::string& text, const fs::CsvOptions& options = {}) {
  const fs::testing::TemporaryFolder folder;
  std::ofstream(folder / "table.csv", std::ios::binary) << text;
  return fs::read_csv(folder / "table.csv", options);
}

std::string in_utf16(const std::string& ascii) {
  std::string bytes = "\xff\xfe";
  for (const char c : ascii) bytes += {c, '\0'};
  return bytes;
}

TEST(Csv, GivesTheSameTensorHoweverItWasSaved) {
  const std::vector<std::string> files{
      "a,b,c\n1.5,-2,1234.25\n4,0.5,6\n",
      "a,b,c\r\n1.5,-2,1234.25\r\n4,0.5,6",
      "a,b,c\r1.5,-2,1234.25\r4,0.5,6\r",
      "\ufeffa,b,c\n1.5,-2,1234.25\n4,0.5,6\n",
      "a;b;c\n1.5;-2;1234.25\n4;0.5;6\n",
      "a;b;c\n1,5;-2;1234,25\n4;0,5;6\n",
      "a;b;c\n1,5;-2;1.234,25\n4;0,5;6\n",
      "a;b;c\n1,5;\u22122;1\u00a0234,25\n+4;,5;6\n",
      "a,b,c\n\"1,5\",-2,\"1234,25\"\n4,\"0,5\",6\n",
      "a,b,c\n1.5,-2,\"1,234.25\"\n4,5E-1,6\n",
      "a|b|c\n1.5|-2|1'234.25\n4|.5|6.\n",
      "\"a\", \"b\" , c \n \"1.5\" , -2, 1234.25\n4, 0.5, 6\n",
      "\n\na,b,c\n\n1.5,-2,1234.25\n,,\n  \n4,0.5,6\n\n,,\n",
      "a,b,c,\n1.5,-2,1234.25,\n4,0.5,6,\n",
      "a,b,c\n1.5,-2,1234.25,\n4,0.5,6,\n",
      ",a,b,c\n,1.5,-2,1234.25\n,4,0.5,6\n",
      "Results\na,b,c\n1.5,-2,1234.25\n4,0.5,6\n",
      "Results;;\nYear;2024;\n;;\na;b;c\n1,5;-2;1234,25\n4;0,5;6\n",
      "Results, north, draft\n\na,b,c\n1.5,-2,1234.25\n4,0.5,6\n",
      "Results, by site\na;b;c\n1,5;-2;1234,25\n4;0,5;6\n",
      "\334bersicht\na;b;c\n1,5;-2;1234,25\n4;0,5;6\n",
      "sep=;\na;b;c\n1,5;-2;1234,25\n4;0,5;6\n",
      "# a,b,c\n1.5,-2,1234.25\n# a remark\n4,0.5,6\n",
      "a,b,c\n1.5,-2,1234.25\na,b,c\n4,0.5,6\n",
      in_utf16("a\tb\tc\r\n1.5\t-2\t1234.25\r\n4\t0.5\t6\r\n")};
  for (const std::string& file : files) {
    SCOPED_TRACE(file);
    fs::Table table;
    ASSERT_EQ(error_of([&] { table = table_of(file); }), "(nothing was thrown)");
    EXPECT_THAT(table.names, ElementsAre("a", "b", "c"));
    EXPECT_TRUE(close(table.values, torch::tensor({{1.5, -2.0, 1234.25}, {4.0, 0.5, 6.0}})));
  }
}

TEST(Csv, GivesNamesInUtf8) {
  EXPECT_THAT(table_of("Gr\xf6\xdf"
                       "e;\x80\n1;2\n")
                  .names,
              ElementsAre("Größe", "€"));
  EXPECT_THAT(table_of("\xfe\xff\x00\xf6\xd8\x3d\xde\x00\x00\n\x00\x31"s).names,
              ElementsAre("ö😀"));
}

TEST(Csv, ReadsTablesWithNoHeaderOrFewColumns) {
  const auto two = torch::tensor({{1.5, 2.5}, {3.5, 4.5}});
  const auto one = torch::tensor({{1.5}, {2.5}});
  EXPECT_THAT(table_of("1.5,2.5\n3.5,4.5\n").names, ElementsAre("0", "1"));
  EXPECT_TRUE(close(table_of("1,5;2,5\n3,5;4,5\n").values, two));
  EXPECT_TRUE(close(table_of("Results;\nx;y\n1,5;2,5\n3,5;4,5\n").values, two));
  EXPECT_TRUE(close(table_of("1.5  2.5\n3.5  4.5\n", {.delimiter = ' '}).values, two));
  EXPECT_TRUE(close(table_of("x\n1.5\n2.5\n").values, one));
  EXPECT_TRUE(close(table_of("x\n1,5\n2,5\n", {.delimiter = ';'}).values, one));
  EXPECT_TRUE(close(table_of("2019\n1.5\n2.5\n", {.header = true}).values, one));
  EXPECT_TRUE(close(table_of("t\nx\n1.5\n2.5\n", {.skip_lines = 1}).values, one));
  EXPECT_TRUE(
      close(table_of("x;y\n1.234;2\n", {.decimal = ','}).values, torch::tensor({{1234.0, 2.0}})));
}

TEST(Csv, SelectsColumnsCodesLabelsAndFillsGaps) {
  const fs::Table table = table_of(
      "note,kind,size,ok\n\"said \"\"hi\"\",\ntwice\",oak,3,TRUE\n,elm,NA,false\nx,oak,,True\n",
      {.columns = {"size", "kind", "ok"},
       .categorical = {"kind"},
       .missing = -1,
       .dtype = at::kLong});
  EXPECT_TRUE(close(table.values, torch::tensor({{3, 1, 1}, {-1, 0, 0}, {-1, 1, 1}})));
  EXPECT_THAT(table.categories.at("kind"), ElementsAre("elm", "oak"));
  EXPECT_TRUE(close(table.column("kind"), torch::tensor({1, 0, 1})));
  EXPECT_TRUE(close(table.without({"kind"}), torch::tensor({{3, 1}, {-1, 0}, {-1, 1}})));
  EXPECT_THAT(error_of([&] { table.column("age"); }), HasSubstr("it has 'size', 'kind', 'ok'"));
}

TEST(Csv, NamesTheLineAndTheCause) {
  const std::vector<std::tuple<std::string, std::string, fs::CsvOptions>> cases{
      {"a,b\n1,2\n\n3,x\n5,6\n", "line 4, column 'b': expected a number, got 'x'", {}},
      {"a,b\n1,x\n3,4\n5,6\n", "line 2, column 'b': expected a number, got 'x'", {}},
      {"1,x\n3,4\n5,6\n", "line 1 has both numbers and 'x'", {}},
      {"a,b\n1,\n3,4\n", "line 2, column 'b': the value is missing", {}},
      {"a,b\n1,nan\n", "line 2, column 'b': the value is missing", {}},
      {"a,b,c\n1,2,3\n4,5\n", "line 3 has 2 cells, and the table has 3", {}},
      {"a,b\n1,2\n3,4\n5,6,7\n", "line 4 has 3 cells, and the table has 2", {}},
      {"a,b\n1,5,2,5\n3,5,4,5\n", "line 1 has 2 of the 4 names", {}},
      {"x\n1,5\n2,5\n", "if the commas are decimal marks", {}},
      {"a;b\n1.234;2\n", "line 2, column 'a' has '1.234', whose mark", {}},
      {"a;b\n1.5;2\n3;4,5\n", "mixes decimal marks: line 2, column 'a' has '1.5', and line 3", {}},
      {"a,b\nm,kg\n1,2\n3,4\n", "expected numbers on line 2, got 'm'", {}},
      {"a,b\n1,\"2\n3,4\n", "line 2 opens a quote that never closes", {}},
      {"a,b\n1,\"x\n3,\"y\n", "line 2 opens a quote that closes inside a cell of line 3", {}},
      {"a,b\n1,1e50\n", "line 2, column 'b': '1e50' does not fit", {}},
      {"a,b\n1,2.5\n", "line 2, column 'b': '2.5' does not fit", {.dtype = at::kLong}},
      {"a,b\nx,1\ny,2\nTotal,3\n", "line 4 is a row of totals", {.columns = {"b"}}},
      {"a,b\n1,2\n", "one column named 'c', got 0; it has 'a', 'b'", {.columns = {"c"}}},
      {"a,b\n", "a header and no rows", {}},
      {"", "no rows", {}},
      {"a,b\n1\0"s, "line 2 has a zero byte", {}},
      {"PK\x03\x04", "save the sheet as CSV", {}}};
  for (const auto& test : cases) {
    EXPECT_THAT(error_of([&] { table_of(std::get<0>(test), std::get<2>(test)); }),
                AllOf(HasSubstr("table.csv"), HasSubstr(std::get<1>(test))));
  }
}

TEST(Csv, RefusesAnOversizedFileUnread) {
  const fs::testing::TemporaryFolder folder;
  std::ofstream(folder / "huge.csv") << "a\n1\n";
  std::filesystem::resize_file(folder / "huge.csv", uint64_t{5} << 30);
  EXPECT_THAT(error_of([&] { fs::read_csv(folder / "huge.csv"); }), HasSubstr("the limit is"));
}

}  // namespace
