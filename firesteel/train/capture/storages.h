#pragma once

#include "firesteel/train/capture/tape.h"

namespace firesteel::detail::capture {

/// The storages that a traced function touches, and their stand-ins. It also notices when the host
/// takes a pointer into an input or a result: between operators those are marked copy-on-write, and
/// `data_ptr` and `accessor` clear that mark.
class Storages {
 public:
  explicit Storages(Tape& tape) : tape_(tape) {}
  ~Storages();
  Storages(const Storages&) = delete;
  Storages& operator=(const Storages&) = delete;

  bool knows(const at::Tensor& tensor) const { return known_.contains(buffer_of(tensor)); }
  bool is_outer(const at::Tensor& tensor) const;
  /// Whether an input's storage, or one that is there before the function runs.
  bool is_given(const at::Tensor& tensor) const;

  void add_input(const at::Tensor& tensor);
  void add_result(const at::Tensor& tensor, bool has_values);
  /// Any storage that is not known by now is an outer one.
  void before_operator(const at::Tensor& argument);
  void after_operator(const at::Tensor& tensor);
  void note_change(const at::Tensor& tensor);
  at::Tensor stand_in(const at::Tensor& tensor) const;

  /// Lets go of the results that the function no longer holds.
  void sweep();
  /// Completes the tape. Whatever results still live must be among `outputs`.
  void finish(at::TensorList outputs);

  /// The first reason why the function cannot be replayed.
  std::string obstacle;
  void give_up(std::string reason);

 private:
  enum class Kind : uint8_t { input, result, outer };
  struct Known {
    Kind kind;
    c10::Storage real;
    c10::Storage stand_in;
    bool has_values = true;
    bool is_changed = false;
    bool is_marked = false;
    bool is_number = false;
  };

  Known& add(Kind kind, const at::Tensor& tensor);
  void unmark(Known& known);

  Tape& tape_;
  std::unordered_map<BufferId, Known> known_;
  std::vector<Known*> results_;
  std::unordered_map<const c10::TensorImpl*, Witness> witnesses_;
};

}  // namespace firesteel::detail::capture
