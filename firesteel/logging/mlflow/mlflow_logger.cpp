#include "firesteel/logging/mlflow/mlflow_logger.h"

#include "firesteel/logging/mlflow/run.h"

namespace firesteel {

MLflowLogger::MLflowLogger(const MLflowOptions& options)
    : run_(std::make_shared<detail::MlflowRun>(options)), files_(run_->make_file_sink()) {}

std::string MLflowLogger::name() const { return "MLflowLogger " + run_->client().server().url; }

// The server knows its metrics by keys that may differ from their names, so the run itself leaves
// out the steps that are there already.
LogSink::LastSteps MLflowLogger::open(const RunStart& run) {
  run_->open(run);
  return files_->open(run);
}

void MLflowLogger::write(std::span<const LogRecord> records) {
  run_->write(records);
  files_->write(records);
  run_->report_refusals();
}

void MLflowLogger::flush() { run_->report_refusals(); }

void MLflowLogger::finish(RunStatus status) { run_->finish(status); }

void MLflowLogger::cancel() noexcept {
  run_->client().cancel();
  files_->cancel();
}

std::shared_ptr<LogSink> MLflowLogger::file_sink() { return run_->make_file_sink(); }

}  // namespace firesteel
