#pragma once

#include <firesteel/data/random.h>

#include <array>
#include <cmath>
#include <numbers>

/// A pole on a cart (Barto, Sutton and Anderson, 1983), with the numbers of CartPole-v1.
class CartPole {
 public:
  static constexpr int64_t kMostSteps = 500;

  explicit CartPole(firesteel::Random& random) {
    for (float& value : state_) value = static_cast<float>(random.uniform(-0.05, 0.05));
  }

  /// The cart's place and speed, and the pole's angle and spin.
  const std::array<float, 4>& state() const { return state_; }
  int64_t steps() const { return steps_; }
  bool failed() const {
    return std::abs(state_[0]) > 2.4 || std::abs(state_[2]) > 12 * std::numbers::pi / 180;
  }
  bool over() const { return failed() || steps_ == kMostSteps; }

  void push(bool right) {
    constexpr float kGravity = 9.8, kMass = 1.1, kPoleMass = 0.1, kHalfLength = 0.5, kForce = 10,
                    kSeconds = 0.02;
    constexpr float kLever = kPoleMass * kHalfLength / kMass;
    auto& [place, speed, angle, spin] = state_;
    const float sine = std::sin(angle), cosine = std::cos(angle);
    const float thrust = (right ? kForce : -kForce) / kMass + kLever * spin * spin * sine;
    const float turn =
        (kGravity * sine - cosine * thrust) / (kHalfLength * 4 / 3 - kLever * cosine * cosine);
    place += kSeconds * speed;
    speed += kSeconds * (thrust - kLever * turn * cosine);
    angle += kSeconds * spin;
    spin += kSeconds * turn;
    ++steps_;
  }

 private:
  std::array<float, 4> state_;
  int64_t steps_ = 0;
};
