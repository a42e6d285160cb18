#pragma once

#include <chrono>
#include <functional>

#include "tonnage/export.hpp"

namespace tonnage {

/// Lets a program end a long call, as on Ctrl-C. While the scope lives, whatever its thread does in
/// Tonnage (reading, planning, loading, exporting, Infer, Wait) calls `is_interrupted` on that
/// thread, about once in kPeriod. After it has said yes, those calls throw InferCancelled. A kernel
/// that the driver is building or running ends first. Scopes nest, and the innermost counts.
class TONNAGE_API InterruptionScope {
 public:
  static constexpr std::chrono::milliseconds kPeriod{100};

  explicit InterruptionScope(std::function<bool()> is_interrupted);
  InterruptionScope(const InterruptionScope&) = delete;
  InterruptionScope& operator=(const InterruptionScope&) = delete;
  ~InterruptionScope();

  /// Throws InferCancelled if this thread has a scope that is interrupted. It is cheap enough for
  /// every turn of a loop.
  static void Poll();

 private:
  std::function<bool()> is_interrupted_;
  InterruptionScope* const outer_;
  std::chrono::steady_clock::time_point next_question_;
  bool interrupted_ = false;
};

}  // namespace tonnage
