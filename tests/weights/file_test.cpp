#include <cmath>

#include "firesteel/checkpoint/file/checkpoint_file.h"
#include "firesteel/checkpoint/modules/weights.h"
#include "tests/checkpoint/helpers.h"

namespace {

using fs::testing::bytes_in;
using fs::testing::close;
using fs::testing::error_of;
using fs::testing::TemporaryFolder;
using fs::testing::write_bytes;
using ::testing::AllOf;
using ::testing::HasSubstr;

TEST(CheckpointFile, GivesBackEveryKindOfValue) {
  const TemporaryFolder folder;
  const auto matrix = torch::randn({2, 3});
  const auto on_device = matrix.to(fs::testing::device());
  const fs::Dict plain{{"none", {}},
                       {"yes", true},
                       {"least", INT64_MIN},
                       {"whole", 2.0},
                       {"tiny", 5e-324},
                       {"infinite", -INFINITY},
                       {"nan", NAN},
                       {"text", "é\n"},
                       {"binary", std::string("\xff\0", 2)},
                       {"$tensor", fs::Value::List{1, fs::Dict{{"$real", "nan"}}, fs::Dict()}}};
  const fs::Dict tensors{{"a/b", on_device.t()},
                         {"a", fs::Dict{{"b", matrix[1]}}},
                         {"first", on_device},
                         {"tied", on_device},
                         {"empty", torch::empty({0, 2})},
                         {"complex", torch::randn({2}, torch::kComplexDouble).conj()},
                         {"sparse", matrix.relu().to_sparse()}};
  fs::save_checkpoint(folder / "plain", plain, {{"note", "hello"}});
  fs::save_checkpoint(folder / "tensors", tensors);

  const fs::Dict values = fs::load_checkpoint(folder / "plain");
  EXPECT_EQ(fs::detail::concat(values), fs::detail::concat(plain));
  EXPECT_EQ(values.at("whole").kind(), fs::Value::Kind::real);
  EXPECT_EQ(fs::inspect_checkpoint(folder / "plain").info.get<std::string>("note"), "hello");
  const fs::Dict loaded = fs::load_checkpoint(folder / "tensors");
  for (const char* name : {"a/b", "first", "empty", "complex", "sparse"}) {
    EXPECT_TRUE(close(loaded.get<at::Tensor>(name).to_dense(),
                      tensors.get<at::Tensor>(name).cpu().to_dense(), 0, 0))
        << name;
  }
  EXPECT_TRUE(close(loaded.get<fs::Dict>("a").get<at::Tensor>("b"), matrix[1], 0, 0));
  EXPECT_TRUE(loaded.get<at::Tensor>("tied").is_same(loaded.get<at::Tensor>("first")));
}

TEST(CheckpointFile, AMappedTensorIsCheckedPrivateAndOutlivesItsFile) {
  const TemporaryFolder folder;
  const auto large = torch::rand({1 << 19});
  fs::save_checkpoint(folder / "large", {{"w", large}});
  const auto load = [&] {
    return at::Tensor(fs::load_checkpoint(folder / "large", {.map = true}).get<at::Tensor>("w"));
  };
  load().zero_();
  const at::Tensor mapped = load();
  EXPECT_THAT(bytes_in("/proc/self/maps"), HasSubstr((folder / "large").string()));
  std::string bytes = bytes_in(folder / "large");
  bytes.back() ^= 1;
  std::filesystem::remove(folder / "large");
  write_bytes(folder / "large", bytes);
  EXPECT_THAT(error_of(load), HasSubstr("the checksum of 'w' is wrong"));
  EXPECT_TRUE(close(mapped.to(fs::testing::device()), large, 0, 0));
}

TEST(CheckpointFile, EveryCutAndEveryChangedByteIsNoticed) {
  const TemporaryFolder folder;
  fs::save_checkpoint(folder / "good", {{"step", 12}, {"w", torch::randn({3})}}, {{"epoch", 1}});
  const std::string good = bytes_in(folder / "good");
  // The one entry that no checksum covers is there for other tools.
  const std::string uncovered = R"("format":"pt")";
  for (size_t at = 0; at < good.size(); ++at) {
    write_bytes(folder / "bad", good.substr(0, at));
    ASSERT_THROW(fs::load_checkpoint(folder / "bad"), fs::FileError) << "cut at " << at;
    if (at - good.find(uncovered) < uncovered.size()) continue;
    std::string changed = good;
    changed[at] ^= 1;
    write_bytes(folder / "bad", changed);
    ASSERT_THROW(fs::load_checkpoint(folder / "bad"), fs::FileError) << "changed at " << at;
    ASSERT_THROW(fs::verify_checkpoint(folder / "bad"), fs::FileError) << "changed at " << at;
  }
}

std::string with_length(const std::string& header, uint64_t length) {
  return std::string(reinterpret_cast<const char*>(&length), sizeof(length)) + header;
}

TEST(Weights, RefusesBadFilesByNameAndCause) {
  const auto file = [](const std::string& header) {
    return with_length(header, header.size()) + "1234";
  };
  const auto tensor = [&](const std::string& dtype, const std::string& shape,
                          const std::string& offsets) {
    return file(R"({"w":{"dtype":")" + dtype + R"(","shape":[)" + shape + R"(],"data_offsets":[)" +
                offsets + "]}}");
  };
  const TemporaryFolder folder;
  for (const auto& [bytes, cause] : std::vector<std::pair<std::string, std::string>>{
           {"", "cut short"},
           {with_length("{}", uint64_t{1} << 40), "the limit is 100000000"},
           {with_length("{}", 99'000'000), "cut short"},
           {tensor("F32", "1000000000000", "0,4000000000000"), "cut short"},
           {tensor("F32", "4294967296,4294967296", "0,0"), "impossible shape"},
           {tensor("F32", "-1", "0,4"), "impossible shape"},
           {tensor("F32", "2", "0,4"), "do not span the 8 bytes"},
           {tensor("U8", "2", "2,4"), "after unused bytes"},
           {tensor("U8", "2", "0,2"), "2 bytes after its last tensor"},
           {tensor("F6_E2M3", "4", "0,3"), "which LibTorch lacks"},
           {file(R"({"w":1,"w":2})"), "'w' twice"},
           {file("{\"w\":" + std::string(1000, '[')), "deeper than 64"},
           {R"({"weight_map":{"w":"../other.safetensors"}})", "a file beside the index"},
           {"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"},
           {"<!DOCTYPE html><html><body>Not found</body></html>", "neither"}}) {
    write_bytes(folder / "bad.bin", bytes);
    EXPECT_THAT(error_of([&] { fs::load_weights(folder / "bad.bin"); }),
                AllOf(HasSubstr("bad.bin"), HasSubstr(cause)));
  }
  EXPECT_THROW(fs::load_weights(folder / "missing"), fs::FileError);
  EXPECT_THROW(fs::load_weights(folder.path()), fs::FileError);
}

TEST(Weights, TheSameTensorsGiveTheSameBytesOnAnyDevice) {
  const TemporaryFolder folder;
  const auto weight = torch::randn({3, 2});
  fs::save_safetensors(folder / "a", {{"w", weight.t().contiguous()}});
  fs::save_safetensors(folder / "b", {{"w", weight.to(fs::testing::device()).t()}});
  EXPECT_EQ(bytes_in(folder / "a"), bytes_in(folder / "b"));
  EXPECT_THAT(error_of([&] { fs::save_safetensors(folder / "a", {{"step", 1}}); }),
              HasSubstr("only tensors"));
  EXPECT_TRUE(close(fs::load_weights(folder / "a").get<at::Tensor>("w"), weight.t(), 0, 0));
}

}  // namespace
