#include "tonnage/interruption.hpp"

#include <utility>

#include "tonnage/error.hpp"

namespace tonnage {
namespace {

thread_local InterruptionScope* innermost = nullptr;

}  // namespace

InterruptionScope::InterruptionScope(std::function<bool()> is_interrupted)
    : is_interrupted_(std::move(is_interrupted)), outer_(std::exchange(innermost, this)) {}

InterruptionScope::~InterruptionScope() { innermost = outer_; }

void InterruptionScope::Poll() {
  InterruptionScope* const scope = innermost;
  if (!scope) return;
  const auto now = std::chrono::steady_clock::now();
  if (!scope->interrupted_ && now >= scope->next_question_) {
    // The first poll only starts the clock, so that a short call is never slowed by the question.
    const bool is_first = scope->next_question_.time_since_epoch().count() == 0;
    scope->next_question_ = now + kPeriod;
    scope->interrupted_ = !is_first && scope->is_interrupted_();
  }
  if (scope->interrupted_) throw InferCancelled("The call was interrupted");
}

}  // namespace tonnage
