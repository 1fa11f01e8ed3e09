#pragma once

#include <map>
#include <string>

#include "firesteel/core/goal.h"
#include "firesteel/formats/logs/log_record.h"
#include "firesteel/logging/report/curve.h"

namespace firesteel::detail {

/// The buckets that the curves of one page have between them.
constexpr size_t kMostPagePoints = 1'000'000;

/// What a report shows of one run. Its size does not grow with the run's length.
class RunSummary {
 public:
  struct Size {
    size_t names = 0;        ///< Of curves, parameters, matrices and strings.
    size_t name_bytes = 0;   ///< Of those names, and of the parameters' values.
    size_t extra_bytes = 0;  ///< Of the matrices and strings.
    size_t points = 0;       ///< The buckets of all curves.
  };

  void add(const LogRecord& record);
  /// Leaves each curve at most this many buckets, from now on.
  void thin(size_t most_buckets);
  /// Forgets the matrices and the strings.
  void drop_extras();

  const Size& size() const { return size_; }
  const Dict& parameters() const { return parameters_; }
  const std::map<std::string, Curve>& curves() const { return curves_; }
  const std::map<std::string, Goal>& goals() const { return goals_; }
  std::string json() const;

  std::string name;
  std::string status;       ///< Empty if the log does not say.
  bool is_on_page = false;  ///< For a live report: nothing has changed since it was written.

 private:
  /// The item of that name, which is made and counted if it is new.
  template <class Item>
  Item& item_of(std::map<std::string, Item>& items, const std::string& key);

  int64_t step_ = 0;
  int64_t epoch_ = 0;
  double updated_ = 0;
  Size size_;
  size_t most_buckets_ = Curve::kMostBuckets;
  Dict parameters_;
  std::map<std::string, Curve> curves_;
  std::map<std::string, Goal> goals_;
  std::map<std::string, std::pair<int64_t, LogMatrix>> matrices_;  // The last, with its step.
  std::map<std::string, std::string> texts_;
};

}  // namespace firesteel::detail
