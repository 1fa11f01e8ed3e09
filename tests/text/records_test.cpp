#include "tests/text/helpers.h"

namespace {

using namespace fs::testing;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using namespace std::string_literals;

std::vector<std::string> texts_in(const fs::Records& records) {
  std::vector<std::string> texts;
  texts.reserve(records.size());
  for (int64_t i = 0; i < records.size(); ++i) {
    texts.push_back(records.get(i).get<std::string>("text"));
  }
  return texts;
}

std::string as_utf16(std::u16string_view text, bool is_big_endian) {
  std::string bytes;
  for (const char16_t unit : text) {
    for (const int byte : {0, 1})
      bytes += static_cast<char>(unit >> 8 * (byte ^ int{is_big_endian}));
  }
  return bytes;
}

TEST(Records, AreTheSameHoweverTheFileWasSaved) {
  const TemporaryFolder folder;
  const std::string a = R"({"text": "é}\"\n"})";
  const std::string b = R"({"text": "\\", "more": [{}]})";
  const std::u16string wide = u"\ufeff{\"text\": \"é}\\\"\\n\"}\r\n{\"text\": \"\\\\\"}\r\n";
  const std::vector<std::string> files{a + "\n" + b + "\n",
                                       a + "\n" + b,
                                       "\ufeff" + a + "\r\n" + b + "\r\n",
                                       a + "\r" + b,
                                       "\n" + a + " \n\t\n" + b + "\n\n",
                                       a + "\n\ufeff" + b,
                                       a + b,
                                       a + ",\n" + b + ",\n",
                                       "[" + a + "," + b + "]",
                                       "[\n  {\n" + a.substr(1) + ",\n  " + b + "\n]\n",
                                       as_utf16(wide, false),
                                       as_utf16(wide, true)};
  for (const std::string& bytes : files) {
    EXPECT_THAT(texts_in(fs::read_records(written(folder / "a.JSONL", bytes))),
                ElementsAre("é}\"\n", "\\"))
        << bytes;
  }
  const auto latin = written(folder / "a.txt", "caf\xe9");
  EXPECT_THAT(texts_in(fs::read_records(latin, {.encoding = "windows-1252"})), ElementsAre("café"));
}

TEST(Records, OfPlainTextAreFilesParagraphsOrLines) {
  const TemporaryFolder folder;
  const auto path = written(folder / "a.txt", "\ufeffa\r\n b\r\n \r\n\r\nc");
  EXPECT_THAT(texts_in(fs::read_records(path)), ElementsAre("a\n b\n \n\nc"));
  EXPECT_THAT(texts_in(fs::read_records(path, {.unit = fs::TextUnit::paragraph})),
              ElementsAre("a\n b", "c"));
  const fs::Records lines = fs::read_records(path, {.unit = fs::TextUnit::line});
  EXPECT_THAT(texts_in(lines), ElementsAre("a", " b", "c"));
  EXPECT_THAT(lines.place(2), EndsWith("a.txt, line 5"));
}

TEST(Records, OfAFolderAreInTheOrderOfTheirNames) {
  const TemporaryFolder folder;
  written(folder / "b/1.jsonl", R"({"text": "2"} {"text": "3"})");
  written(folder / "a.json", R"([{"text": "1"}])");
  written(folder / "aa.jsonl", "");
  for (const char* other : {"README.md", "._a.json", "notes.py"}) written(folder / other, "x");
  std::filesystem::create_directory_symlink(folder.path(), folder / "b/circle");
  const fs::Records records = fs::read_records(folder.path());
  EXPECT_THAT(texts_in(records), ElementsAre("1", "2", "3"));
  EXPECT_THAT(records.place(2), EndsWith("1.jsonl, line 1, record 2"));

  written(folder / "c.txt", "4");
  EXPECT_THAT(error_of([&] { fs::read_records(folder.path()); }), HasSubstr("both JSON"));
  EXPECT_THAT(texts_in(fs::read_records(folder.path(), {.format = fs::RecordFormat::text})),
              ElementsAre("4", "x"));
}

TEST(Records, AreRefusedWithTheFileAndTheLine) {
  const TemporaryFolder folder;
  for (const auto& [name, bytes, cause] : std::vector<std::array<std::string, 3>>{
           {"a.jsonl", "{}\n\n{'a': 1}\n", "line 3: in the record that begins here, its JSON is"},
           {"a.jsonl", "{}\n{\"a\": 1\n{}\n", "line 2: the record that begins here has no closing"},
           {"a.jsonl", "{}\n{\"a\": \"b\nc\"}", "line 2: a string is still open"},
           {"a.jsonl", "{}\n{\"a\": \"b\\", "line 2: it is cut short"},
           {"a.jsonl", "{}\n\"a\"", "line 2: expected a JSON object"},
           {"a.jsonl", R"({"a": 1, "a": 2})", "'a' twice"},
           {"a.jsonl", "{\"a\":" + std::string(99, '[') + "}", "deeper than 64"},
           {"a.json", "[{},\n{}", "line 2: it is cut short"},
           {"a.json", "[{}]\n[{}]", "line 2: expected nothing after the array"},
           {"a.jsonl", "{}\n{\"a\": \"\xe9\"}", "line 2 is not text in 'UTF-8'"},
           {"a.jsonl", " \n", "no record"},
           {"a.txt", "a\0b"s, "zero byte"},
           {"a.txt", "{\"text\": \"a\"}\n", "begins as JSON Lines"},
           {"a.csv", "text,label\n", "it is a table"},
           {"a.jsonl.gz", "\x1f\x8b\x08", "gzip"},
           {"a.parquet", "PAR1\x15\x04", "Parquet"}}) {
    const auto path = written(folder / name, bytes);
    EXPECT_THAT(error_of([&] { fs::read_records(path); }),
                AllOf(HasSubstr(name), HasSubstr(cause)));
  }
  EXPECT_THROW(fs::read_records(folder / "missing.jsonl"), fs::FileError);
  std::filesystem::resize_file(written(folder / "huge.txt", "a"), uint64_t{5} << 30);
  EXPECT_THAT(error_of([&] { fs::read_records(folder / "huge.txt"); }),
              HasSubstr("the limit is 4294967296"));
}

}  // namespace
