// A run whose weights are lost does not end as if all were well.

#include "firesteel/handlers/checkpoint/resume.h"
#include "firesteel/handlers/terminate_on_nan.h"
#include "tests/checkpoint/helpers.h"
#include "tests/train/problems.h"

namespace {

using fs::testing::error_of;
using fs::testing::Line;
using testing::HasSubstr;

fs::testing::Batches with_one_nan() {
  auto points = Line::points();
  points[1].target.fill_(NAN);
  return points;
}

TEST(WeightCheck, ANanBatchIsAnErrorByTheEndOfItsEpoch) {
  for (const bool saves : {false, true}) {
    Line line;
    const fs::testing::TemporaryFolder folder;
    auto trainer = fs::create_supervised_trainer(line.model, line.optimizer, torch::nn::MSELoss());
    if (saves) fs::save_and_resume(trainer, folder.path());
    EXPECT_THAT(error_of([&] { trainer.run(with_one_nan(), {.max_epochs = 3}); }),
                testing::AllOf(HasSubstr("the parameter '"),
                               HasSubstr("became NaN or infinite between iterations 1 and 5")));
    EXPECT_EQ(trainer.state().epoch, 1);
    EXPECT_THAT(fs::testing::files_in(folder.path()), testing::IsEmpty());
  }
}

TEST(WeightCheck, ARunThatEndsInMidEpochIsCheckedToo) {
  Line line;
  auto trainer = fs::create_supervised_trainer(line.model, line.optimizer, torch::nn::MSELoss());
  EXPECT_THAT(error_of([&] { trainer.run(with_one_nan(), {.max_iters = 3}); }),
              HasSubstr("between iterations 1 and 3"));
}

TEST(WeightCheck, TerminateOnNanStopsWithNoError) {
  Line line;
  auto trainer = fs::create_supervised_trainer(line.model, line.optimizer, torch::nn::MSELoss());
  fs::TerminateOnNan().attach(trainer);
  EXPECT_THAT(fs::testing::stderr_of([&] { trainer.run(with_one_nan(), {.max_epochs = 3}); }),
              HasSubstr("NaN"));
  EXPECT_EQ(trainer.state().epoch, 1);
}

TEST(WeightCheck, AMaskThatWasInfiniteFromTheStartIsNoError) {
  Line line;
  line.optimizer.add_param_group(std::vector{line.model->register_parameter(
      "mask", torch::full({2}, -INFINITY, fs::testing::device()), /*requires_grad=*/false)});
  auto trainer = fs::create_supervised_trainer(line.model, line.optimizer, torch::nn::MSELoss());
  EXPECT_EQ(trainer.run(Line::points(), {.max_epochs = 2}).iteration, 10);
}

}  // namespace
