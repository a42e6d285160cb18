#pragma once

#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "base/log.hpp"

namespace tonnage::plugin {

/// What slows one network, for its log and its plan. Thread-safe.
class Warnings {
 public:
  Warnings(Log log, std::string network) : log_(log), network_(std::move(network)) {}

  /// Only the first sentence on a subject counts, since later stages repeat it.
  void Add(const std::string& subject, const std::string& sentence) {
    const std::lock_guard lock(mutex_);
    if (by_subject_.emplace(subject, sentence).second) log_.Warning("'{}': {}", network_, sentence);
  }

  std::vector<std::string> Sentences() const {
    const std::lock_guard lock(mutex_);
    std::vector<std::string> sentences;
    sentences.reserve(by_subject_.size());
    for (const auto& [subject, sentence] : by_subject_) sentences.push_back(sentence);
    return sentences;
  }

 private:
  const Log log_;
  const std::string network_;
  mutable std::mutex mutex_;
  std::map<std::string, std::string> by_subject_;
};

}  // namespace tonnage::plugin
