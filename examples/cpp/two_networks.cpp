// Loads two networks, and asks each of them and the device for its memory.

#include <iostream>
#include <tonnage/tonnage.hpp>

using Statistics = std::map<std::string, std::uint64_t>;

void Print(const std::string& owner, const Statistics& statistics) {
  std::cout << owner;
  for (const auto& [type, bytes] : statistics) std::cout << ' ' << type << '=' << bytes;
  std::cout << '\n';
}

int main(int argc, char** argv) try {
  if (argc != 4) {
    std::cerr << "Usage: two_networks MODEL MODEL DEVICE\n";
    return 2;
  }
  const std::string device = argv[3];

  tonnage::Core core;
  auto net1 = core.LoadNetwork(core.ReadNetwork(argv[1]), device);
  auto net2 = core.LoadNetwork(argv[2], device, {{"NUM_STREAMS", "2"}});
  Statistics one = net1.GetMetric(GPU_METRIC_KEY(MEMORY_STATISTICS));
  Statistics two = net2.GetMetric(GPU_METRIC_KEY(MEMORY_STATISTICS));
  Statistics all = core.GetMetric(device, GPU_METRIC_KEY(MEMORY_STATISTICS));

  Print("first", one);
  Print("second", two);
  Print("device", all);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
