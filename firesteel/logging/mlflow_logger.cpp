#include "firesteel/logging/mlflow_logger.h"

#include "firesteel/logging/mlflow/run.h"

namespace firesteel {

MLflowLogger::MLflowLogger(const MLflowOptions& options)
    : run_(std::make_shared<detail::MlflowRun>(options)) {}

std::string MLflowLogger::name() const { return "MLflowLogger " + run_->client().url(); }

// The server knows its metrics by keys that may differ from their names, so the run itself leaves
// out the steps that are there already.
LogSink::LastSteps MLflowLogger::open(const RunStart& run) {
  run_->open(run.id);
  run_->catch_up(run.history, run.step);
  return {};
}

void MLflowLogger::write(std::span<const LogRecord> records) { run_->write(records); }

void MLflowLogger::finish(RunStatus status) { run_->finish(status); }

void MLflowLogger::cancel() noexcept { run_->client().cancel(); }

}  // namespace firesteel
