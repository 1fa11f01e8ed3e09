// What every back end must do. The suite runs once for each device that the machine has.

#include "firesteel/devices/backend.h"

#include <ATen/Context.h>

#include "firesteel/core/error.h"
#include "firesteel/devices/device.h"
#include "tests/support/support.h"

namespace {

using fs::detail::Backend;
using fs::detail::Presence;

class BackendContract : public testing::Test {
 protected:
  at::Tensor one_two_three() const { return at::tensor({1.0F, 2.0F, 3.0F}).to(device_); }

  const c10::Device device_ = fs::testing::device();
  const c10::DeviceIndex index_ = device_.index();
  const Backend& backend_ = fs::detail::backend_of(device_);
};

TEST(Backends, EachTypeHasOneAndItsPresenceIsTrue) {
  std::vector<c10::DeviceType> types;
  for (const Backend* backend : fs::detail::backends()) {
    types.push_back(backend->type());
    EXPECT_EQ(&fs::detail::backend_of(backend->type()), backend);
    const std::string name = c10::Device(backend->type()).str();
    if (backend->presence() == Presence::absent) {
      EXPECT_THROW(fs::device(name), fs::Error) << name;
    } else {
      EXPECT_EQ(fs::device(name).type(), backend->type());
    }
  }
  EXPECT_THAT(types, testing::ElementsAre(c10::kCPU, c10::kCUDA, c10::kXLA));
}

TEST(Backends, ATypeThatOnlyLibTorchKnowsIsEagerAndIsNotDescribed) {
  const Backend& other = fs::detail::backend_of(c10::kMPS);
  EXPECT_EQ(other.type(), c10::kMPS);
  EXPECT_FALSE(other.is_lazy());
  EXPECT_THAT(fs::testing::error_of([&] { other.properties(0); }),
              testing::HasSubstr("expected a cpu, cuda or xla device, got mps:0"));
}

TEST_F(BackendContract, ChoosesTheDevicesThatItCountsAndNoOthers) {
  const std::string type = c10::Device(device_.type()).str();
  EXPECT_NE(backend_.presence(), Presence::absent);
  EXPECT_THAT(backend_.summary(), testing::StartsWith(type));
  ASSERT_GE(backend_.count(), 1);
  for (int i = 0; i < backend_.count(); ++i) {
    const auto index = static_cast<c10::DeviceIndex>(i);
    const c10::Device chosen = backend_.choose(type + ':' + std::to_string(i), index);
    EXPECT_EQ(chosen, device_.is_cpu() ? device_ : c10::Device(device_.type(), index));
  }
  const auto beyond = static_cast<c10::DeviceIndex>(backend_.count());
  const std::string name = type + ':' + std::to_string(beyond);
  EXPECT_THAT(fs::testing::error_of([&] { backend_.choose(name, beyond); }),
              testing::AllOf(testing::HasSubstr("'" + name + "' is not available"),
                             testing::HasSubstr(backend_.summary())));
}

TEST_F(BackendContract, DescribesADeviceAndItsMemory) {
  const at::Tensor held = one_two_three();
  const fs::DeviceProperties properties = backend_.properties(index_);
  const fs::MemoryInfo memory = backend_.memory(index_);
  EXPECT_EQ(properties.name, device_.str());
  EXPECT_THAT(properties.platform, testing::AnyOf("cpu", "cuda", "tpu"));
  EXPECT_NE(properties.kind, "");
  EXPECT_EQ(memory.device, device_.str());
  EXPECT_GE(memory.used.value_or(0), static_cast<int64_t>(held.nbytes()));
  EXPECT_GE(memory.peak, memory.used);
  EXPECT_GE(memory.total, memory.free);
  EXPECT_THAT(backend_.reported_with(device_), testing::Contains(device_));
}

TEST_F(BackendContract, ALazyOneLaunchesAtSyncAndNoOtherNeedsIt) {
  const at::Tensor x = one_two_three();
  backend_.wait(index_);
  const int64_t before = fs::xla_report().executions;
  const at::Tensor y = x * x + 1;
  EXPECT_EQ(fs::xla_report().executions, before);
  backend_.sync(index_);
  EXPECT_EQ(fs::xla_report().executions, before + (backend_.is_lazy() ? 1 : 0));
  EXPECT_TRUE(backend_.holds_values());
  EXPECT_TRUE(fs::testing::close(y, at::tensor({2.0F, 5.0F, 10.0F})));
}

TEST_F(BackendContract, ANonBlockingCopyIsWholeAtOnceUnlessThereAreStreams) {
  const at::Tensor copy =
      (one_two_three() * 2).to(at::device(at::kCPU), /*non_blocking=*/true, /*copy=*/true);
  if (backend_.has_streams()) backend_.wait(index_);
  EXPECT_THAT(std::vector(copy.const_data_ptr<float>(), copy.const_data_ptr<float>() + 3),
              testing::ElementsAre(2, 4, 6));
}

TEST_F(BackendContract, ABarrierKeepsValuesShapesAndTypes) {
  const std::vector<at::Tensor> given{at::arange(6).view({2, 3}).t(), at::full({}, 0.5)};
  const auto passed = backend_.barrier({given[0].to(device_), given[1].to(device_)});
  ASSERT_EQ(passed.size(), given.size());
  for (size_t i = 0; i < given.size(); ++i) {
    EXPECT_EQ(passed[i].device(), device_);
    EXPECT_TRUE(fs::testing::close(passed[i], given[i]));
  }
}

TEST_F(BackendContract, ABatchThatIsSentAheadKeepsItsValues) {
  at::Tensor batch = at::arange(4);
  backend_.send_ahead({&batch}, index_);
  EXPECT_THAT(batch.device(), testing::AnyOf(device_, c10::Device(c10::kCPU)));
  if (batch.device() == device_) backend_.receive(batch);
  EXPECT_TRUE(fs::testing::close(batch, at::arange(4)));
}

TEST_F(BackendContract, ItsDrawsComeFromAGeneratorThatItNamesOrElseTheCpus) {
  const std::vector<c10::Device> own = backend_.devices_with_generators();
  if (!own.empty()) {
    ASSERT_THAT(own, testing::Contains(device_));
  }
  at::Generator generator =
      at::globalContext().defaultGenerator(own.empty() ? c10::Device(c10::kCPU) : device_);
  const at::Tensor state = generator.get_state();
  const at::Tensor first = at::rand({16}, device_);
  EXPECT_TRUE(backend_.may_have_drawn(index_));
  EXPECT_FALSE(fs::testing::close(at::rand({16}, device_), first));
  generator.set_state(state);
  EXPECT_TRUE(fs::testing::close(at::rand({16}, device_), first, 0, 0));
}

}  // namespace
