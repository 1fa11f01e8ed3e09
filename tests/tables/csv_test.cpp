// Table's functions and the limits. The Python tests beside this file try the forms of files.

#include "firesteel/formats/tables/csv.h"

#include <fstream>

#include "tests/support/memory_cap.h"
#include "tests/support/support.h"

namespace {

using fs::testing::close;
using fs::testing::error_of;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

fs::Table table_of(const std::string& text, const fs::CsvOptions& options = {}) {
  const fs::testing::TemporaryFolder folder;
  std::ofstream(folder / "table.csv", std::ios::binary) << text;
  return fs::read_csv(folder / "table.csv", options);
}

std::string repeated(const std::string& piece, int count) {
  std::string text;
  for (int i = 0; i < count; ++i) text += piece;
  return text;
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

TEST(Csv, ASecondFileTakesTheCodesOfTheFirst) {
  const fs::Table train = table_of("kind\noak\nash\nelm\n", {.categorical = {"kind"}});
  const fs::Table test = table_of("kind\noak\nash\n", {.categories = train.categories});
  EXPECT_TRUE(close(test.column("kind"), torch::tensor({2.0, 0.0})));
  EXPECT_EQ(test.categories, train.categories);
}

TEST(Csv, FindsColumnsOfWordsButNotOfSpoiltNumbers) {
  const fs::CsvOptions finding{.find_categorical = true};
  const fs::Table table = table_of("size,kind\n3,oak\n4,elm\n5,oak\n", finding);
  EXPECT_TRUE(close(table.values, torch::tensor({{3.0, 1.0}, {4.0, 0.0}, {5.0, 1.0}})));
  EXPECT_THAT(table.categories.at("kind"), ElementsAre("elm", "oak"));
  EXPECT_THAT(error_of([&] { table_of("n,price\n1,$3\n2,$4\n", finding); }), HasSubstr("'$3'"));
  EXPECT_THAT(error_of([&] { table_of("n,m\n1,2\n2,x\n3,4\n4,5\n", finding); }), HasSubstr("'x'"));
}

TEST(Csv, FindsAColumnByEitherSpellingOfAnAccent) {
  const fs::Table table = table_of("x,caf\u00e9,x\n1,2,3\n");
  EXPECT_TRUE(close(table.column("cafe\u0301"), torch::tensor({2.0})));
  EXPECT_THAT(error_of([&] { table.column("x"); }), HasSubstr("one column named 'x', got 2"));
}

TEST(Csv, ChoosesAmongManyColumnsByName) {
  constexpr int kColumns = 50'000;
  std::vector<std::string> names;
  std::string header;
  std::string row;
  for (int i = 0; i < kColumns; ++i) {
    header += names.emplace_back("c" + std::to_string(i)) + ',';
    row += std::to_string(i) + ',';
  }
  std::ranges::reverse(names);
  const fs::Table table = table_of(header + '\n' + row, {.columns = names});
  const at::Tensor rising = torch::arange(kColumns, torch::kFloat).unsqueeze(0);
  EXPECT_TRUE(close(table.values, rising.flip(1), 0, 0));
  std::ranges::reverse(names);
  EXPECT_TRUE(close(table.columns(names), rising, 0, 0));
  names.pop_back();
  EXPECT_EQ(table.without(names).item<float>(), kColumns - 1);
}

TEST(Csv, RefusesADtypeThatItCannotFill) {
  for (const at::ScalarType type : {at::kHalf, at::kBFloat16, at::kInt, at::kByte}) {
    EXPECT_THAT(error_of([&] { table_of("a\n1\n", {.dtype = type}); }),
                HasSubstr("expected a dtype of Float, Double or Long"));
  }
}

TEST(Csv, RefusesWhatIsPastALimitInLittleMemory) {
  if (std::getenv("FIRESTEEL_TEST_PRELOAD") != nullptr)
    GTEST_SKIP() << "ASan aborts with no memory";
  const fs::testing::TemporaryFolder folder;
  std::ofstream(folder / "huge.csv") << "a\n1\n";
  std::filesystem::resize_file(folder / "huge.csv", uint64_t{5} << 30);
  const std::string long_row = repeated("1,", 3'000'000);
  const std::string accents = "a\ne" + repeated("\u0301\u0323", 500'000);
  // Filled out, its short rows would take 8 GB.
  const std::string ragged = repeated("1,", 100'000) + repeated("\n1", 20'000);

  const fs::testing::MemoryCap cap(200 << 20);
  EXPECT_THAT(error_of([&] { fs::read_csv(folder / "huge.csv"); }), HasSubstr("the limit is"));
  EXPECT_THAT(error_of([&] { table_of(long_row); }), HasSubstr("more cells than the limit"));
  EXPECT_THAT(error_of([&] { table_of(accents, {.categorical = {"a"}}); }),
              HasSubstr("more accents on one letter than the limit"));
  EXPECT_THAT(error_of([&] { table_of(ragged, {.missing = 0}); }), HasSubstr("has 100000 cells"));
  std::filesystem::resize_file(folder / "huge.csv", uint64_t{1} << 30);
  EXPECT_THAT(error_of([&] { fs::read_csv(folder / "huge.csv"); }),
              HasSubstr("huge.csv: it is read whole"));
}

}  // namespace
