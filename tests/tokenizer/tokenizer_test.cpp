#include "firesteel/formats/tokenizer/tokenizer.h"

#include <future>

#include "tests/support/support.h"

namespace {

using fs::testing::error_of;
using testing::ElementsAre;
using testing::HasSubstr;

// Its ids are the places in: [PAD] [UNK] [CLS] [SEP] fire ##steel strike ##s , cafe. It cuts and
// pads to 6.
fs::Tokenizer word_piece() {
  return fs::load_tokenizer(fs::testing::source_path("tests/tokenizer/seeds/word_piece.json"));
}

TEST(Tokenizer, CutsAndPadsAsTheFileSaysUnlessToldNotTo) {
  const fs::Tokenizer tokenizer = word_piece();
  EXPECT_THAT(tokenizer.encode("Café"), ElementsAre(2, 9, 3, 0, 0, 0));
  EXPECT_THAT(tokenizer.encode("Firesteel strikes, no"), ElementsAre(2, 4, 5, 6, 7, 3));
  EXPECT_THAT(tokenizer.encode("Firesteel strikes, no", {.truncate_and_pad = false}),
              ElementsAre(2, 4, 5, 6, 7, 8, 1, 3));
  EXPECT_THAT(tokenizer.encode("fire", {.special_tokens = false, .truncate_and_pad = false}),
              ElementsAre(4));
  EXPECT_EQ(tokenizer.pad_id(), 0);
}

TEST(Tokenizer, LooksUpTokensAndIds) {
  const fs::Tokenizer tokenizer = word_piece();
  EXPECT_EQ(tokenizer.size(), 11);
  EXPECT_EQ(tokenizer.token_to_id("##steel"), 5);
  EXPECT_EQ(tokenizer.token_to_id("Flint"), 10);
  EXPECT_EQ(tokenizer.token_to_id("steel"), std::nullopt);
  EXPECT_EQ(tokenizer.id_to_token(10), "Flint");
  EXPECT_EQ(tokenizer.id_to_token(11), std::nullopt);
  EXPECT_EQ(tokenizer.id_to_token(-1), std::nullopt);
}

TEST(Tokenizer, DecodesWithoutSpecialTokensByDefault) {
  const fs::Tokenizer tokenizer = word_piece();
  EXPECT_EQ(tokenizer.decode({2, 4, 5, 8, int64_t{1} << 32, 9, 3}), "firesteel, cafe");
  EXPECT_EQ(tokenizer.decode({2, 4}, {.skip_special_tokens = false}), "[CLS] fire");
  EXPECT_THAT(error_of([&] { tokenizer.decode({4, -100}); }),
              HasSubstr("Tokenizer::decode: expected ids of 0 or more, got -100"));
}

TEST(Tokenizer, RefusesTextThatIsNotUtf8) {
  const fs::Tokenizer tokenizer = word_piece();
  EXPECT_THAT(
      error_of([&] { tokenizer.encode("caf\xE9 noir"); }),
      HasSubstr("Tokenizer::encode: expected text in UTF-8, got the byte 0xe9 at offset 3"));
  for (const char* text : {"\xC0\x80", "\xED\xA0\x80", "\xF4\x90\x80\x80", "\xE2\x82"}) {
    EXPECT_THAT(error_of([&] { tokenizer.encode_pair("fire", text); }), HasSubstr("UTF-8"));
  }
}

TEST(Tokenizer, ServesSeveralThreadsAndOutlivesItsOriginal) {
  std::vector<std::future<void>> threads;
  {
    const fs::Tokenizer original =
        fs::load_tokenizer(fs::testing::source_path("tests/tokenizer/seeds/bpe.json"));
    for (int i = 0; i < 4; ++i) {
      threads.push_back(std::async(std::launch::async, [original] {
        for (int round = 0; round < 500; ++round) {
          ASSERT_THAT(original.encode("abc ab <e>"), ElementsAre(8, 5, 6, 8));
        }
      }));
    }
  }
  for (auto& thread : threads) thread.get();
}

}  // namespace
