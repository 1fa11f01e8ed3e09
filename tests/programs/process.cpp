#include "tests/programs/process.h"

#include <firesteel/firesteel.h>

#include <list>
#include <variant>

#include "tests/programs/fate.h"
#include "tests/programs/step_parts.h"

namespace firesteel::testing {
namespace {

using Batch = torch::data::Example<>;
using Kind = Mishap::Kind;
using Optimizer = torch::optim::Optimizer;
using Step = std::function<SupervisedOutput(EngineBase&, const Batch&)>;

void halve_rates(Optimizer& optimizer) {
  for (auto& group : optimizer.param_groups()) group.options().set_lr(group.options().get_lr() / 2);
}

// All objects of one start of the program.
class Process {
 public:
  Process(const Program& program, Fate& fate, Numbers& values, c10::Device device,
          const std::filesystem::path& folder, uint64_t seed)
      : p_(program),
        fate_(fate),
        values_(values),
        device_(device),
        folder_(folder),
        seed_(seed),
        model_(std::make_shared<Network>(p_, seed + 1000 * distributed::get_rank(), device)),
        loss_(make_loss(p_, device)),
        loss_metric_(Loss(loss_)),
        trainer_([this](EngineBase& engine, const Batch& batch) {
          SupervisedOutput output;
          for (const Step& step : steps_) output = step(engine, batch);
          return output;
        }) {
    if (p_.checkpoints_activations) {
      model_->run_segment = [](const Network::Segment& segment, const at::Tensor& x) {
        return checkpoint_activations(Network::Segment(segment), x);
      };
    }
    if (p_.has_batch_norm || p_.form == Form::step_by_hand)
      distributed::auto_model(model_, {.device = device, .sync_bn = p_.has_batch_norm});
    for (size_t i = 0; i < p_.learners.size(); ++i) add_learner(i);
    attach_metrics(trainer_, loss_metric_);
    if (p_.has_running_loss) RunningAverage({.alpha = kRunningAlpha}).attach(trainer_, "running");
    if (p_.has_average) {
      average_.emplace(model_, std::make_shared<Network>(p_, seed + 1, device),
                       EMAOptions{.momentum = kAverageMomentum});
      average_->attach(trainer_);
    }
    if (p_.stops_on_nan) TerminateOnNan().attach(trainer_);
    attach_changes();
    on(events::epoch_completed, [this] { record(c10::str("epoch ", state().epoch), trainer_); });
    if (p_.trains_probe) attach_probe();
    if (p_.evaluates) attach_evaluator();
    if (p_.logs != Logs::none) attach_logger();
    attach_checkpoints();
    for (const Mishap& mishap : fate_.left()) attach_mishap(mishap);
  }

  /// Returns whether the program has come to its end.
  bool run() {
    use_data(0);
    torch::manual_seed(seed_);
    if (p_.finds_rate_first) find_rate();
    if (p_.epochs_per_rollout > 0) resume_->load();
    for (int calls = 0; !has_ended(calls > 0); ++calls) {
      if (calls > 20) throw std::logic_error("the run does not come to an end");
      try {
        run_once();
      } catch (const EngineError& error) {
        if (!is_planned(error)) throw;
        has_failed_ = true;
      }
      if (is_leaving_) return false;
    }

    record_end();
    return true;
  }

 private:
  const StateBase& state() const { return trainer_.state(); }

  // A handler of the program's own, which the LR finder's sweep is not to run.
  void on(const EventSet& events, const std::function<void()>& handler) {
    trainer_.on(events, [this, handler] {
      if (!fate_.is_paused) handler();
    });
  }

  auto forward_of(const std::shared_ptr<Network>& network) {
    return [network](const at::Tensor& x) { return network->forward(x); };
  }

  void check_batch() {
    if (fate_.strikes(Kind::batch_error, state().iteration)) throw PlannedError("error");
    if (state().iteration == p_.skips_bad_batch_at && !fate_.is_paused)
      throw PlannedError("bad batch");
  }

  Step step_by_hand(const Learner& learner, const OptimizerRef& optimizer) {
    return [this, learner, optimizer](EngineBase& engine, const Batch& batch) {
      check_batch();
      optimizer->zero_grad();
      const at::Tensor y = batch.target.to(device_);
      const at::Tensor y_pred = [&] {
        const Autocast autocast(device_, amp_mode_of(p_));
        return model_->forward(batch.data.to(device_));
      }();
      const at::Tensor loss = loss_(y_pred, y);
      loss.backward();
      if (learner.max_norm > 0) clip_grad_norm(model_->parameters(), learner.max_norm);
      if (learner.max_value > 0) clip_grad_value(model_->parameters(), learner.max_value);
      optimizer->step();
      engine.fire(events::optimizer_stepped, *optimizer);
      return SupervisedOutput{loss.detach(), y_pred.detach(), y};
    };
  }

  TrainerOptions<> options_for(const Learner& learner, bool is_first) {
    TrainerOptions<> options{.amp_mode = amp_mode_of(p_),
                             .gradient_accumulation_steps = learner.accumulation,
                             .tail = learner.carries_tail ? Tail::carry : Tail::flush,
                             .capture = p_.captures,
                             .tune_cpu = p_.tunes_cpu};
    // A low scale, so that only the planned batch overflows.
    if (p_.precision == Precision::fp16_autocast) {
      options.scaler =
          std::make_shared<GradScaler>(GradScalerOptions{.init_scale = 4, .growth_interval = 4});
    }
    if (learner.max_norm > 0) options.clip_grad_norm = learner.max_norm;
    if (learner.max_value > 0) options.clip_grad_value = learner.max_value;
    if (!is_first) return options;
    options.prepare_batch = [this](const Batch& batch, c10::Device device, bool /*non_blocking*/) {
      check_batch();
      return Batch(batch.data.to(device), batch.target.to(device));
    };
    return options;
  }

  void add_learner(size_t index) {
    const Learner& learner = p_.learners[index];
    const OptimizerRef optimizer =
        optimizers_.emplace_back(make_optimizer(learner, model_->parameters_for(p_, index)));
    const auto add = [this](const auto& step) {
      step.attach(trainer_);
      steps_.emplace_back(step);
    };
    if (p_.form == Form::step_by_hand) {
      steps_.push_back(step_by_hand(learner, optimizer));
      trainer_.share_with_ranks();
      objects_ = {{"model", model_}, {"optimizer", optimizer}};
    } else if (p_.form == Form::lambda) {
      add(supervised_training_step(forward_of(model_), optimizer, loss_,
                                   options_for(learner, index == 0)));
      // No optimizer holds the frozen layer yet.
      if (p_.thaws_in_epoch > 0) objects_ = {{"network", model_}};
    } else {
      add(supervised_training_step(model_, optimizer, loss_, options_for(learner, index == 0)));
    }

    if (learner.schedule == Schedule::warmup_cosine) {
      WarmupCosineScheduler(*optimizer, {.total_steps = kCosineSteps, .warmup_steps = kWarmupSteps})
          .attach(trainer_);
    } else if (learner.schedule == Schedule::halved_in_steps) {
      StepScheduler(*optimizer, {.step_size = kStepsToHalve, .gamma = 0.5}).attach(trainer_);
    } else if (learner.schedule == Schedule::decayed_by_epoch) {
      ExponentialScheduler(*optimizer, {.gamma = kDecayByEpoch})
          .attach(trainer_, events::epoch_started);
    }
  }

  void attach_metrics(SupervisedEngine& engine, const Metric& loss) const {
    loss.attach(engine, "loss");
    if (!p_.has_second_metric()) return;
    (p_.has_classes() ? Metric(Accuracy()) : Metric(MeanAbsoluteError())).attach(engine, "second");
  }

  void attach_changes() {
    if (p_.sets_data_in_epoch > 0) {
      const auto set_data = [this] {
        if (data_number_ == 1 || state().epoch < p_.sets_data_in_epoch) return;
        use_data(1);
        with_data([this](auto& loader) { trainer_.set_data(loader); });
      };
      on(events::started | events::epoch_started, set_data);
    }
    if (p_.thaws_in_epoch > 0) {
      on(events::epoch_started.once(p_.thaws_in_epoch), [this] {
        unfreeze(model_->first);
        add_thawed_group(*optimizers_[0], model_->first->parameters());
      });
    }
    if (p_.overflows_at > 0) {
      on(events::iteration_started,
         [this] { model_->gate.fill_(state().iteration == p_.overflows_at ? 1e30 : 0); });
    }
    on(events::iteration_completed, [this] {
      if (state().iteration == p_.ends_epoch_after) trainer_.terminate_epoch();
      if (state().iteration != p_.halves_rates_after) return;
      for (const OptimizerRef& optimizer : optimizers_) halve_rates(*optimizer);
    });
    trainer_.on(events::exception_raised, [this](EngineBase& engine) {
      if (!is_planned(*engine.error(), "bad batch")) return;
      engine.mark_error_handled();
      has_failed_ = true;
    });
  }

  void attach_probe() {
    probe_ = make_probe(seed_, device_);
    probe_trainer_.emplace(create_supervised_trainer(
        probe_, SGD(probe_->parameters(), SGDOptions(0.05).momentum(0.5)), torch::nn::MSELoss()));
    const Samples samples = Samples::for_probe();
    probe_data_ = std::make_shared<TensorLoader>(
        samples.x, samples.y, TensorLoaderOptions{.batch_size = 2, .shuffle = true, .seed = 1});
    trainer_.on(events::epoch_completed, [this] { probe_trainer_->run(*probe_data_); });
    objects_.emplace_back("probe", *probe_trainer_);
  }

  void evaluate() {
    if (p_.evaluates_training_data) return with_data([this](auto& data) { evaluator_->run(data); });
    const Samples samples = Samples::for_validation(p_);
    TensorLoader loader(samples.x, samples.y, {.batch_size = 3, .seed = 0});
    for (bool is_done = false; !is_done;) {
      try {
        evaluator_->run(loader);
        is_done = true;
      } catch (const EngineError& error) {
        if (!is_planned(error)) throw;
      }
    }
  }

  void attach_evaluator() {
    const auto network = p_.evaluates_average ? average_->ema_model() : model_;
    if (p_.form == Form::module) {
      evaluator_.emplace(create_supervised_evaluator(network));
    } else {
      evaluator_.emplace(create_supervised_evaluator(forward_of(network), {},
                                                     {.device = device_, .modules = {network}}));
    }
    attach_metrics(*evaluator_, p_.shares_metric ? loss_metric_ : Loss(loss_));
    evaluator_->on(events::iteration_completed, [this] {
      if (fate_.strikes(Kind::evaluator_error, ++fate_.batches_evaluated))
        throw PlannedError("error");
    });
    evaluator_->on(events::completed, [this] {
      if (!fate_.is_paused) record(c10::str("evaluation after ", state().iteration), *evaluator_);
    });
    trainer_.on(p_.evaluates_every > 0 ? events::iteration_completed.every(p_.evaluates_every)
                                       : EventSet(events::epoch_completed),
                [this] { evaluate(); });
    if (p_.has_plateau) {
      ReduceLROnPlateauScheduler(
          trainer_, *optimizers_[0], "loss",
          {.factor = 0.5, .patience = 0, .threshold = p_.plateau_threshold, .eps = 0})
          .attach(*evaluator_);
    }
    if (p_.patience > 0) {
      stopper_.emplace(trainer_, "loss",
                       EarlyStoppingOptions{.patience = p_.patience, .min_delta = p_.min_delta});
      stopper_->attach(*evaluator_);
    }
  }

  void attach_logger() {
    const std::filesystem::path logs = folder_ / "logs";
    Logger logger(trainer_, {.folder = p_.logs == Logs::folder ? logs : ""});
    if (p_.logs != Logs::folder) logger.add(CsvLogger(logs / "numbers.csv"));
    if (p_.logs == Logs::csv_and_json_lines) logger.add(JsonLinesLogger(logs / "numbers.jsonl"));
    logger.attach(trainer_, {.tag = p_.has_tags ? "train" : "",
                             .every = p_.logs_every,
                             .also = {OptimizerParamsHandler(optimizers_[0])}});
    if (evaluator_) logger.attach(*evaluator_, {.tag = p_.has_tags ? "validation" : ""});
  }

  void attach_checkpoints() {
    const SavedObjects model{{"model", model_}};
    const DiskSaverOptions disk{.require_empty = false};
    if (p_.keeps_best) {
      best_.emplace(model, folder_ / "best", CheckpointOptions{.score_name = "loss", .n_saved = 2},
                    disk);
      evaluator_->on(events::completed, *best_);
    }
    if (p_.keeps_last) {
      trainer_.on(events::iteration_completed.every(2),
                  ModelCheckpoint(model, folder_ / "last", {.n_saved = 2}, disk));
    }
    ResumeOptions options{.objects = objects_, .quiet = true};
    if (p_.saves_every > 0) options.on = events::iteration_completed.every(p_.saves_every);
    resume_.emplace(save_and_resume(trainer_, folder_ / "resume", options));
  }

  void attach_mishap(const Mishap& mishap) {
    if (mishap.kind > Kind::handler_error) return;
    const std::array moments{events::epoch_started,       events::get_batch_completed,
                             events::iteration_started,   events::optimizer_stepped,
                             events::iteration_completed, events::epoch_completed};
    const auto strike = [this, mishap](EngineBase& engine) {
      if (!fate_.strikes(mishap.kind, mishap.count, mishap.moment)) return;
      is_leaving_ |= mishap.kind <= Kind::crash;
      if (mishap.kind == Kind::crash || mishap.kind == Kind::handler_error)
        throw PlannedError("error");
      // `terminate` would end a rollout for good.
      const bool pauses_by_terminate = mishap.count % 2 == 0 && p_.epochs_per_rollout == 0;
      const bool terminates =
          mishap.kind == Kind::terminate || (mishap.kind == Kind::pause && pauses_by_terminate);
      terminates ? engine.terminate() : engine.interrupt();
    };
    trainer_.on(moments.at(static_cast<size_t>(mishap.moment)).once(mishap.count), strike,
                {.order = static_cast<Order>(mishap.order)});
  }

  void use_data(int64_t number) {
    if (std::exchange(data_number_, number) == number) return;
    const Samples all = Samples::for_training(p_, number);
    if (!p_.loads_by_sample) {
      data_.emplace_back(TensorLoader(all.x, all.y,
                                      {.batch_size = p_.batch_size,
                                       .shuffle = p_.shuffles,
                                       .drop_last = p_.drops_last,
                                       .seed = p_.seed}));
      return;
    }
    const auto load = [all, &fate = fate_](int64_t row) {
      if (fate.strikes(Kind::data_error, ++fate.samples_loaded)) throw PlannedError("error");
      return Batch(all.x[row], all.y[row]);
    };
    data_.emplace_back(DataLoader(p_.samples, load,
                                  {.batch_size = p_.batch_size,
                                   .shuffle = p_.shuffles,
                                   .drop_last = p_.drops_last,
                                   .seed = p_.seed,
                                   .workers = p_.workers}));
  }

  template <class F>
  void with_data(const F& use) {
    std::visit(use, data_.back());
  }

  void find_rate() {
    fate_.is_paused = true;
    LRFinderOptions options{.num_iter = 4, .end_lr = 0.1};
    if (probe_data_) options.objects = {{"probe's data", probe_data_}};
    FastaiLRFinder finder(options);
    with_data([&](auto& data) { finder.run(trainer_, optimizers_[0], data); });
    fate_.is_paused = false;
  }

  bool has_ended(bool has_run) const {
    // A run that has failed or was interrupted is not over until it has completed.
    if (has_failed_ || trainer_.is_running()) return false;
    if (stopper_ && stopper_->counter() >= p_.patience) return true;
    if (trainer_.has_unfinished_run()) return false;
    return p_.epochs_per_rollout > 0 ? state().epoch >= p_.epochs : has_run;
  }

  void run_once() {
    const bool goes_on = trainer_.has_unfinished_run();
    has_failed_ = false;
    RunOptions options;
    if (p_.epochs_per_rollout > 0) {
      options.more_epochs = p_.epochs_per_rollout;
      use_data(goes_on ? *state().max_epochs / p_.epochs_per_rollout - 1
                       : state().epoch / p_.epochs_per_rollout);
    } else if (p_.max_iters > 0) {
      options.max_iters = p_.max_iters;
    } else {
      options.max_epochs = p_.epochs;
    }
    with_data([&](auto& data) { trainer_.run(data, options); });
  }

  void record(const std::string& name, const EngineBase& engine) {
    for (const auto& [key, value] : engine.state().metrics) {
      if (value.kind() == Value::Kind::tensor) {
        values_.set(c10::str(name, '/', key), value.as<at::Tensor>());
      } else {
        values_.set(c10::str(name, '/', key), value.as<double>());
      }
    }
  }

  void record_end() {
    values_.set("iteration", static_cast<double>(state().iteration));
    values_.set("model", *model_);
    if (average_) values_.set("average", *average_->ema_model());
    if (probe_) values_.set("probe", *probe_);
    for (size_t i = 0; i < optimizers_.size(); ++i)
      values_.set(c10::str("rate ", i),
                  1000 * optimizers_[i]->param_groups()[0].options().get_lr());
    const auto is_evaluation = [](const auto& entry) { return entry.first.starts_with("eval"); };
    if (!best_ || std::ranges::none_of(values_, is_evaluation)) return;
    best_->reload_objects();
    values_.set("best", *model_);
  }

  const Program& p_;
  Fate& fate_;
  Numbers& values_;
  c10::Device device_;
  std::filesystem::path folder_;
  uint64_t seed_;
  std::shared_ptr<Network> model_;
  Loss::Function loss_;
  Metric loss_metric_;
  std::list<std::variant<TensorLoader, DataLoader<Batch>>> data_;  // The last is the current one.
  int64_t data_number_ = -1;
  std::vector<OptimizerRef> optimizers_;
  std::vector<Step> steps_;
  SavedObjects objects_;
  torch::nn::Linear probe_{nullptr};
  std::shared_ptr<TensorLoader> probe_data_;
  std::optional<SupervisedEngine> probe_trainer_, evaluator_;
  SupervisedEngine trainer_;
  std::optional<EMAHandler<std::shared_ptr<Network>>> average_;
  std::optional<EarlyStopping> stopper_;
  std::optional<ModelCheckpoint> best_;
  std::optional<ResumeHandle> resume_;
  bool has_failed_ = false;
  bool is_leaving_ = false;
};

bool has_checkpoint(const std::filesystem::path& folder) {
  distributed::barrier();
  bool found = false;
  std::error_code none;
  for (const auto& entry : std::filesystem::directory_iterator(folder / "resume", none))
    found |= entry.path().extension() == ".safetensors";
  distributed::barrier();
  return found;
}

}  // namespace

Outcome run_with_firesteel(const Program& program, const std::vector<Mishap>& mishaps,
                           c10::Device device, const std::filesystem::path& folder) {
  Outcome outcome;
  Fate fate(mishaps);
  for (uint64_t starts = 0;; ++starts) {
    const bool resumes = has_checkpoint(folder);
    // A run that was never saved is an earlier run, whose logs would be set aside.
    if (!resumes && distributed::get_rank() == 0) std::filesystem::remove_all(folder / "logs");
    const uint64_t seed = program.seed + (resumes ? starts : 0);
    if (Process(program, fate, outcome.values, device, folder, seed).run()) break;
  }
  distributed::barrier();
  outcome.read(folder);
  return outcome;
}

}  // namespace firesteel::testing
