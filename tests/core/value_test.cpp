#include "firesteel/core/value.h"

#include "tests/support/support.h"

namespace {

using fs::testing::error_of;
using testing::HasSubstr;

TEST(Dict, KeepsTheOrderOfInsertionAndCopiesDeeply) {
  fs::Dict original{{"b", 1}, {"a", fs::Dict{{"inner", 2.5}}}};
  fs::Dict copy = original;
  original["a"] = "replaced";
  copy.erase("b");
  copy["b"] = true;
  EXPECT_EQ(original.begin()->first, "b");
  EXPECT_EQ(copy.begin()->first, "a");
  EXPECT_EQ(copy.get<fs::Dict>("a").get<double>("inner"), 2.5);
}

TEST(Dict, ReadsNumbersAndTensorsAlikeAndNamesWhatIsWrong) {
  const fs::Dict state{{"count", 3}, {"loss", torch::tensor(0.5)}, {"sizes", std::vector{1, 2}}};
  EXPECT_EQ(state.get<double>("count"), 3);
  EXPECT_EQ(state.get<double>("loss"), 0.5);
  EXPECT_THAT(state.get<std::vector<int64_t>>("sizes"), testing::ElementsAre(1, 2));
  EXPECT_THAT(error_of([&] { state.get<std::string>("count"); }), HasSubstr("count"));
  EXPECT_THAT(error_of([&] { state.at("lose"); }),
              testing::AllOf(HasSubstr("lose"), HasSubstr("loss")));
}

TEST(Dict, CopiesAnEntryToANewKey) {
  const std::string text(100, 'a');
  fs::Dict dict{{"accuracy", text}};
  const fs::Value* first = dict.find("accuracy");
  for (int i = 0; i < 100; ++i) {
    const std::string key = "best " + std::to_string(i);
    dict[key] = dict["accuracy"];
    EXPECT_EQ(dict.get<std::string>(key), text);
  }
  EXPECT_EQ(dict.find("accuracy"), first);
}

TEST(Dict, TakesAPartOfItself) {
  fs::Dict dict{{"outer", fs::Dict{{"inner", fs::Dict{{"number", 7}}}}}};
  dict["outer"] = dict.get<fs::Dict>("outer").at("inner");
  dict = dict.get<fs::Dict>("outer");
  EXPECT_EQ(dict.get<int>("number"), 7);
  dict.erase(dict.begin()->first);
  EXPECT_TRUE(dict.empty());
}

}  // namespace
