#include "formats/onnx/node_order.hpp"

#include <memory_resource>
#include <unordered_map>

#include "graph/check.hpp"

namespace tonnage::onnx {
namespace {

using graph::SourceNode;
using graph::TensorId;

void CollectReads(const SourceNode& node, std::vector<TensorId>& reads) {
  reads.insert(reads.end(), node.inputs.begin(), node.inputs.end());
  for (const auto& body : node.bodies) {
    reads.insert(reads.end(), body.outputs.begin(), body.outputs.end());
    for (const auto& inner : body.nodes) CollectReads(inner, reads);
  }
}

// A node on the path of the depth-first search, with the reads that are still to be followed.
struct Visit {
  std::size_t node;
  std::vector<TensorId> reads;
};

}  // namespace

void SortNodes(std::vector<SourceNode>& nodes) {
  std::pmr::monotonic_buffer_resource memory;
  std::pmr::unordered_map<TensorId, std::size_t> producers(nodes.size(), &memory);
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    for (const TensorId output : nodes[i].outputs) producers[output] = i;
  }
  producers.erase(graph::kNoTensor);

  enum class Mark : std::uint8_t { kNew, kOnPath, kPlaced };
  std::vector<Mark> marks(nodes.size(), Mark::kNew);
  std::vector<Visit> path;
  const auto enter = [&](std::size_t node) {
    graph::Require(marks[node] != Mark::kOnPath,
                   "The graph has a cycle through the node '{}'. Export the model again",
                   nodes[node].name);
    if (marks[node] == Mark::kPlaced) return;
    marks[node] = Mark::kOnPath;
    CollectReads(nodes[node], path.emplace_back(Visit{node}).reads);
  };

  std::vector<SourceNode> sorted;
  sorted.reserve(nodes.size());
  for (std::size_t root = 0; root < nodes.size(); ++root) {
    enter(root);
    while (!path.empty()) {
      Visit& visit = path.back();
      if (visit.reads.empty()) {
        marks[visit.node] = Mark::kPlaced;
        sorted.push_back(std::move(nodes[visit.node]));
        path.pop_back();
        continue;
      }
      const auto producer = producers.find(visit.reads.back());
      visit.reads.pop_back();
      if (producer != producers.end()) enter(producer->second);
    }
  }
  nodes = std::move(sorted);
}

}  // namespace tonnage::onnx
