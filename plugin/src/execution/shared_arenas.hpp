#pragma once

#include "execution/per_device.hpp"

namespace tonnage::plugin {

/// The arenas that a device's ON_DEMAND networks borrow: no more than have been in use at once. An
/// arena comes with whatever its last borrower left in it. Thread-safe.
class SharedArenas {
 public:
  /// An arena of at least `block`'s size. It shows as that block in the borrower's figures. No
  /// command may be using it when the loan ends.
  class Loan {
   public:
    /// Throws OutOfMemory or DeviceError.
    Loan(SharedArenas& lender, runtime::AccountPtr borrower, const runtime::Block& block);
    Loan(const Loan&) = delete;
    Loan& operator=(const Loan&) = delete;
    ~Loan();

    const runtime::Buffer& buffer() const { return *arena_.begin()->second; }

   private:
    SharedArenas& lender_;
    const runtime::AccountPtr borrower_;
    const runtime::Block block_;
    std::multimap<std::uint64_t, runtime::BufferPtr> arena_;  // so that its return cannot fail
  };

  static SharedArenas& Of(runtime::Engine& engine) { return PerDevice<SharedArenas>(engine); }
  explicit SharedArenas(runtime::Engine& engine);

  /// Frees the spare arenas that are larger than the other borrowers have needed.
  void Forget(const runtime::AccountPtr& borrower);

 private:
  using BySize = std::multimap<std::uint64_t, runtime::BufferPtr>;

  BySize Take(const runtime::AccountPtr& borrower, const runtime::Block& block);
  void FreeSmallest();

  runtime::Engine& engine_;
  std::mutex mutex_;
  BySize spares_;
  std::map<runtime::AccountPtr, std::uint64_t> largest_needed_;
  runtime::Residency::Tenant tenant_;
};

}  // namespace tonnage::plugin
