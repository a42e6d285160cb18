// Fifty networks that take turns in a fifth of their total.

#include <atomic>
#include <random>

#include "execution/fixture.hpp"

namespace tonnage::test {
namespace {

constexpr int kNetworks = 50;
constexpr int kThreads = 8;

/// An input, and the host's own result for it.
struct Sample {
  Blob::Ptr input;
  Floats expected;
};

/// Runs one inference on a request that has run `count` before it, and says whether it is right.
using Check = std::function<bool(InferRequest& request, int count)>;

struct Member {
  CNNNetwork model;
  Config config;
  Check check;
  ExecutableNetwork network;
};

Member DenseMember(const Dense& dense, const std::vector<std::int64_t>& rows) {
  std::vector<Sample> samples;
  for (const std::int64_t count : rows) {
    const Floats x = Noise(count * dense.width, dense.seed + samples.size());
    samples.push_back({BlobOf({count, dense.width}, x), dense.Expected(x)});
  }
  return {dense.Read(), {}, [samples](InferRequest& request, int count) {
            const Sample& sample = samples[count % samples.size()];
            return Error(Infer(request, sample.input), sample.expected) < 1e-5;
          }};
}

Member SumMember() {
  return {RunningSum(), {}, [](InferRequest& request, int count) {
            const auto n = static_cast<float>(count + 1);
            return Infer(request, BlobOf({4}, {1, 2, 3, 4})) == Floats{n, 2 * n, 3 * n, 4 * n};
          }};
}

/// Its state grows in every inference, until it is reset.
Member HistoryMember() {
  return {History(), {}, [](InferRequest& request, int count) {
            constexpr int kLongest = 4;
            const int length = count % kLongest + 1;
            if (length == 1) request.QueryState()[0].Reset();
            Floats expected;
            for (int row = count + 1 - length; row <= count; ++row)
              expected.insert(expected.end(), 64, static_cast<float>(row));
            return Infer(request, BlobOf({1, 64}, Floats(64, expected.back()))) == expected;
          }};
}

Member MemberNumber(unsigned number) {
  // Two at a time have the same weights, which some of them share.
  const unsigned seed = number / 10 * 2 + number % 2;
  Member member;
  switch (number % 10) {
    case 0:
      member = SumMember();
      break;
    case 1:
      member = HistoryMember();
      break;
    case 2:
    case 3:
      member = DenseMember({.rows = "?", .layers = 2, .seed = seed}, {1, 8, 3, 64, 2});
      break;
    case 4:
      member = DenseMember({.rows = "1..8", .seed = seed}, {8, 1, 5});
      break;
    case 5:
      member = DenseMember({.layers = 12, .seed = seed}, {8});
      break;
    default:
      member = DenseMember({.seed = seed}, {8, 8});
  }
  member.config = {{"RESIDENCY", "ON_DEMAND"},
                   {"MODEL_PRIORITY", std::array{"LOW", "MEDIUM", "HIGH"}[number % 3]},
                   {"NUM_STREAMS", number % 4 ? "1" : "2"},
                   {"IDLE_TIMEOUT", number % 7 ? "NONE" : "0.005"},
                   {"SHARE_WEIGHTS", number % 10 >= 6 && number % 2 ? "YES" : "NO"}};
  return member;
}

class Crowd : public OnDevice {
 protected:
  void Serve(int inferences) {
    std::uint64_t total = 0;
    for (unsigned number = 0; number < kNetworks; ++number) {
      const Member& member = members_.emplace_back(MemberNumber(number));
      total += Estimate(member.model, member.config).device_bytes;
    }
    const std::uint64_t budget = total / 5;
    SetDeviceBudget(budget);
    for (Member& member : members_) member.network = Load(member.model, member.config);

    InThreads(kThreads, [&](int thread) { Work(thread, inferences); });
    EXPECT_EQ(wrong_, 0);
    const opencl_watch::Counts outside = opencl_watch::Count();
    EXPECT_LE(Device().host_bytes ? outside.peak_unpinned_bytes : outside.peak_bytes, budget);
    // Threads draw from one count, so one that starved would be left with next to nothing.
    const int fewest = *std::ranges::min_element(served_);
    EXPECT_GT(fewest, inferences / kThreads / 4);
    std::uint64_t restores = 0;
    for (const Member& member : members_)
      restores += member.network.GetMemory().residency->restores;
    EXPECT_GT(restores, inferences / 2);
    std::cout << restores << " restores; the slowest thread served " << fewest << '\n';
    members_.clear();
  }

 private:
  void Work(int thread, int inferences) {
    std::minstd_rand random(thread + 1);
    std::array<InferRequest, kNetworks> requests;
    std::array<int, kNetworks> counts{};
    for (; started_++ < inferences; ++served_[thread]) {
      const std::size_t i = random() % kNetworks;
      Member& member = members_[i];
      if (!counts[i]) requests[i] = member.network.CreateInferRequest();
      wrong_ += !member.check(requests[i], counts[i]++);
      const unsigned chance = random() % 100;
      ExecutableNetwork& other = members_[random() % kNetworks].network;
      if (chance == 0) other.Evict();
      if (chance == 1) other.Prefetch();
      if (chance == 2) other.ReleaseMemory();
      if (chance == 3) wrong_ += !AddsUp(core.GetMemorySnapshot(device));
      if (chance == 4) Load(members_[8].model, members_[8].config).Close();
    }
  }

  std::vector<Member> members_;
  std::atomic<int> started_ = 0;
  std::atomic<int> wrong_ = 0;
  std::array<int, kThreads> served_{};
};

using SlowCrowd = Crowd;

TEST_F(Crowd, AnswersRightlyWithinTheBudget) { Serve(2'000); }

TEST_F(SlowCrowd, AnswersRightlyWithinTheBudget) { Serve(100'000); }

}  // namespace
}  // namespace tonnage::test
