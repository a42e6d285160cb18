#include "execution/foresight.hpp"

#include <algorithm>
#include <condition_variable>
#include <thread>
#include <utility>

#include "base/interruption.hpp"
#include "execution/likely_shapes.hpp"
#include "execution/workers.hpp"
#include "tonnage/error.hpp"

namespace tonnage::plugin {
namespace {

constexpr auto kPatience = std::chrono::seconds(1);
// So guesses that keep missing take a bounded share of the host's time.
constexpr int kGuessesForEachNewShape = 2;

/// Leaves half of the cores to the inferences.
int MostThreads() {
  static const int most = std::clamp<int>(std::thread::hardware_concurrency() / 2, 1, 8);
  return most;
}

}  // namespace

/// Tasks that have yet to start share it, so the network never waits for a thread to come.
class Foresight::State : public std::enable_shared_from_this<State> {
 public:
  State(const graph::Model& model, int most_stages, Planner planner)
      : most_stages_(most_stages), planner_(std::move(planner)), shapes_(model) {}

  void Start() {
    const std::lock_guard lock(mutex_);
    Hire();
  }

  void Stop() {
    std::unique_lock lock(mutex_);
    stopped_ = true;
    changed_.wait(lock, [&] { return !busy_; });
    ready_.clear();
    unlikely_.clear();
  }

  std::size_t AwaitBriefly() {
    std::unique_lock lock(mutex_);
    WaitInterruptibly(
        changed_, lock, [&] { return !threads_; }, std::chrono::steady_clock::now() + kPatience);
    return ready_.size();
  }

  ForeseenStage Take(const graph::TraceInputs& inputs) {
    const std::lock_guard lock(mutex_);
    ForeseenStage stage;
    if (auto found = ready_.extract(StageCompiler::RootKey(inputs))) {
      stage = std::move(found.mapped());
      host_bytes_ -= HostBytes(stage.node->stage);
    }
    if (shapes_.NoteNew(inputs, stage.node != nullptr) && !ready_.empty()) {
      unlikely_.push_back(std::exchange(ready_, {}));
      host_bytes_ = 0;
    }
    guesses_left_ = std::min(guesses_left_ + kGuessesForEachNewShape, MostGuesses());
    Hire();
    return stage;
  }

 private:
  using Stages = std::unordered_map<std::string, ForeseenStage>;

  int MostGuesses() const { return kGuessesForEachNewShape * most_stages_; }

  bool CanGuess() const {
    return guesses_left_ > 0 && std::ssize(ready_) + busy_ < most_stages_ &&
           host_bytes_ < kMostStageBytes && shapes_.HasNext();
  }

  bool HasWork() const { return !stopped_ && (!unlikely_.empty() || CanGuess()) && AcceptsWork(); }

  /// Adds one thread, which adds the next.
  void Hire() {
    if (threads_ > busy_ || threads_ == MostThreads() || !HasWork()) return;
    try {
      PostToWorker([self = shared_from_this()] { self->Work(); });
      ++threads_;
    } catch (const OutOfMemory&) {
      // Each inference then plans for itself.
    }
  }

  void Work() {
    const InterruptionScope scope([this] { return stopped_ || !AcceptsWork(); });
    std::unique_lock lock(mutex_);
    while (HasWork()) {
      const bool guesses = unlikely_.empty();
      ++busy_;
      try {
        guesses ? Guess(lock) : FreeUnlikely(lock);
      } catch (...) {
        // If an inference comes with these shapes, it meets the error itself.
      }
      if (!lock) lock.lock();
      --busy_;
      changed_.notify_all();
    }
    --threads_;
    changed_.notify_all();
  }

  void Guess(std::unique_lock<std::mutex>& lock) {
    --guesses_left_;
    const graph::TraceInputs inputs = shapes_.Next();
    Hire();
    lock.unlock();
    const ForeseenStage stage = planner_(inputs);
    lock.lock();
    shapes_.NoteValid(inputs);
    if (stage.node && ready_.try_emplace(stage.node->key, stage).second)
      host_bytes_ += HostBytes(stage.node->stage);
  }

  /// It takes too long for an inference to do.
  void FreeUnlikely(std::unique_lock<std::mutex>& lock) {
    const std::vector<Stages> freed = std::exchange(unlikely_, {});
    lock.unlock();
  }

  const int most_stages_;
  const Planner planner_;
  std::atomic<bool> stopped_ = false;

  std::mutex mutex_;
  std::condition_variable changed_;
  LikelyShapes shapes_;
  Stages ready_;
  std::vector<Stages> unlikely_;
  std::uint64_t host_bytes_ = 0;
  int guesses_left_ = MostGuesses();
  int threads_ = 0;  // that are hired
  int busy_ = 0;     // of those, with the lock released
};

Foresight::Foresight(const graph::Model& model, int most_stages, Planner planner)
    : state_(std::make_shared<State>(model, most_stages, std::move(planner))) {
  state_->Start();
}

Foresight::~Foresight() { state_->Stop(); }

std::size_t Foresight::AwaitBriefly() { return state_->AwaitBriefly(); }

ForeseenStage Foresight::Take(const graph::TraceInputs& inputs) { return state_->Take(inputs); }

}  // namespace tonnage::plugin
