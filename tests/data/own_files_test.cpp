// The hashes and the JSON files with which a program keeps notes on its data.

#include <fstream>
#include <set>

#include "firesteel/formats/content_hash.h"
#include "firesteel/formats/json_file.h"
#include "tests/support/support.h"

namespace {

std::string hash_of_value(const fs::Value& value) { return fs::ContentHash().add(value).text(); }

TEST(ContentHash, SeesValuesTypesShapesAndBordersButNotDevicesOrStrides) {
  const torch::Tensor grid = torch::arange(6).view({2, 3});
  const fs::Value::List different{grid,
                                  grid.view({3, 2}),
                                  grid.flip(0),
                                  grid.view(torch::kDouble),
                                  1,
                                  1.0,
                                  true,
                                  "1",
                                  fs::Value(),
                                  std::vector<std::string>{"ab", "c"},
                                  std::vector<std::string>{"a", "bc"},
                                  fs::Dict{{"a", 1}},
                                  fs::Dict{{"b", 1}}};
  std::set<std::string> hashes;
  for (const fs::Value& value : different) hashes.insert(hash_of_value(value));
  EXPECT_EQ(hashes.size(), different.size());
  EXPECT_EQ(hash_of_value(grid.t().contiguous().t().to(fs::testing::device())),
            hash_of_value(grid));
}

// Folders of runs hold these, so a change would keep them from resuming. The digits are XXH3-64 of
// "s", the length in 8 bytes, and the text.
TEST(ContentHash, IsTheSameInEveryRelease) { EXPECT_EQ(hash_of_value("abc"), "f2284438c8c21a2a"); }

TEST(ContentHash, ReadsAFileToItsEndWhateverItsName) {
  const fs::testing::TemporaryFolder folder;
  const auto hash_of_file = [&](const char* name, char last) {
    std::ofstream(folder / name) << std::string(1'500'000, 'x') << last;
    return fs::ContentHash().add_file(folder / name).text();
  };
  EXPECT_EQ(hash_of_file("a", '1'), hash_of_file("b", '1'));
  EXPECT_NE(hash_of_file("a", '1'), hash_of_file("a", '2'));
  EXPECT_THROW(fs::ContentHash().add_file(folder / "missing"), fs::FileError);
}

TEST(JsonFile, HasALineForEachFieldAndIsReadBack) {
  const fs::Dict fields{{"a\":", std::vector<int64_t>{1, 2}}, {"b", fs::Dict{{"c", 0.5}}}};
  EXPECT_EQ(fs::json_text(fields), "{\n  \"a\\\":\": [1,2],\n  \"b\": {\"c\":0.5}\n}\n");
  const fs::testing::TemporaryFolder folder;
  fs::save_json(folder / "a.json", fields);
  EXPECT_EQ(hash_of_value(fs::load_json(folder / "a.json")), hash_of_value(fields));
  std::ofstream(folder / "a.json") << "[1]";
  EXPECT_THROW(fs::load_json(folder / "a.json"), fs::FileError);
}

}  // namespace
