#include "plan/paths.hpp"

#include <algorithm>
#include <deque>

#include "tonnage/error.hpp"

namespace tonnage::plugin {
namespace {

// Branches multiply. Past this many stages, the rest is planned as inferences reach it.
constexpr std::size_t kMaxStagesAtLoad = 128;
// A count may have to be a multiple of something, which its bound is not.
constexpr std::int64_t kMostCountsBelowBound = 64;

using Contents = std::vector<graph::Constant>;

}  // namespace

class PathFinder::Search {
 public:
  Search(PathFinder& finder, const StageCompiler* compiler, const Counts& counts)
      : finder_(finder), compiler_(compiler), counts_(counts) {}

  void Run(graph::TraceInputs inputs) {
    const auto first = Walk(inputs);
    if (inputs.variables.empty() || first.empty()) return;
    for (const auto& [index, shape] : first.front()->variables) inputs.variables.at(index) = shape;
    WalkAgain(inputs);
  }

  Paths paths;
  bool is_load = false;
  bool reserves_memory = true;

 private:
  void WalkAgain(const graph::TraceInputs& inputs) {
    const std::vector<graph::Port>& variables = finder_.model_.variables;
    try {
      for (const LegPtr& last : Walk(inputs)) {
        for (const auto& [index, shape] : last->variables) {
          if (shape != inputs.variables[index]) paths.unbounded.insert(variables[index].name);
        }
      }
    } catch (const InvalidModel&) {
      // A state that has grown may need other inputs, such as a longer mask.
      const auto is_static = [](const graph::Port& port) { return IsStatic(port); };
      if (std::ranges::all_of(variables, is_static)) throw;
      for (const graph::Port& variable : variables) {
        if (!IsStatic(variable)) paths.unbounded.insert(variable.name);
      }
    }
  }

  /// Gives the legs that end an inference.
  std::vector<LegPtr> Walk(const graph::TraceInputs& inputs) {
    std::vector<LegPtr> last;
    std::deque pending = {Visit(StageCompiler::RootKey(inputs), 0, [&](graph::TraceLog& log) {
      return graph::Trace(finder_.model_, inputs, &log);
    })};
    for (std::size_t count = 1; !pending.empty(); pending.pop_front()) {
      const LegPtr leg = pending.front();
      const graph::Readback* readback = leg->readbacks.empty() ? nullptr : &leg->readbacks.front();
      const std::size_t ways = readback ? readback->worst_cases.size() : 1;
      if (!leg->next) {
        last.push_back(leg);
      } else if (ways == 0 || (count += ways) > kMaxStagesAtLoad) {
        paths.unbounded.insert(readback ? readback->name : "(a long loop)");
      } else if (!readback) {
        pending.push_back(Resume(*leg, {}));
      } else {
        for (const graph::Constant& value : readback->worst_cases) {
          const LegPtr next =
              readback->is_count ? AfterCount(*leg, readback->name, value) : IfValid(*leg, value);
          if (next) pending.push_back(next);
        }
      }
    }
    paths.is_valid = paths.is_valid || !last.empty() || !paths.unbounded.empty();
    return last;
  }

  LegPtr AfterCount(const Leg& leg, const std::string& name, const graph::Constant& bound) {
    const auto after = [&](std::int64_t count) {
      return IfValid(leg, graph::Constant::FromInts(bound.type(), {&count, 1}));
    };
    const std::int64_t most = bound.Ints().front();
    const auto given = counts_.find(name);
    if (given != counts_.end() && given->second < most) return after(given->second);
    for (std::int64_t count = most; count >= 0 && most - count <= kMostCountsBelowBound; --count) {
      if (LegPtr next = after(count)) {
        paths.largest_counts[name] = std::max(paths.largest_counts[name], count);
        return next;
      }
    }
    paths.invalid_counts.insert(name);
    return nullptr;
  }

  /// A branch may be invalid at shapes for which it is never taken.
  LegPtr IfValid(const Leg& leg, const graph::Constant& value) try {
    return Resume(leg, {value});
  } catch (const InvalidModel&) {
    return nullptr;
  }

  LegPtr Resume(const Leg& leg, const Contents& contents) {
    return Visit(StageCompiler::ChildKey(leg.key, contents), leg.depth + 1,
                 [&](graph::TraceLog& log) { return graph::Resume(*leg.next, contents, &log); });
  }

  template <class Trace>
  LegPtr Visit(const std::string& key, std::int64_t depth, const Trace& trace) {
    const auto known = finder_.loaded_.find(key);
    LegPtr leg = known != finder_.loaded_.end() ? known->second : NewLeg(key, depth, trace);
    paths.log.Merge(leg->log);
    return leg;
  }

  template <class Trace>
  LegPtr NewLeg(const std::string& key, std::int64_t depth, const Trace& trace) {
    const auto leg = std::make_shared<Leg>(Leg{key, depth});
    graph::Segment segment;
    try {
      segment = trace(leg->log);
    } catch (const InvalidArgument&) {
      CountWork(leg->log);
      throw;
    }
    CountWork(leg->log);
    leg->next = segment.next;
    leg->readbacks = segment.readbacks;
    for (std::size_t i = 0; i < segment.outputs.size(); ++i) {
      const auto [kind, index] = segment.outputs[i];
      if (kind == graph::Binding::Kind::kVariable)
        leg->variables[index] = segment.graph.values[segment.graph.outputs[i]].type.shape;
    }
    if (compiler_) {
      paths.nodes.push_back(std::make_shared<const StageNode>(
          compiler_->Compile(std::move(segment), key, depth, reserves_memory)));
    }
    if (is_load && reserves_memory) finder_.loaded_[key] = leg;
    return leg;
  }

  void CountWork(const graph::TraceLog& log) {
    // Any trace, however soon it fails, first goes over the whole model.
    constexpr std::int64_t kToBegin = 8;
    constexpr std::int64_t kTensorsToANode = 32;
    const std::int64_t work = log.work + kToBegin + std::ssize(log.elements) / kTensorsToANode;
    paths.log.work += work;
    finder_.work_ += work;
  }

  PathFinder& finder_;
  const StageCompiler* const compiler_;
  const Counts& counts_;
};

Paths PathFinder::Load(const StageCompiler& compiler, const graph::TraceInputs& inputs,
                       bool reserves_memory) {
  const Counts at_bounds;
  Search search(*this, &compiler, at_bounds);
  search.is_load = true;
  search.reserves_memory = reserves_memory;
  search.Run(inputs);
  return std::move(search.paths);
}

Paths PathFinder::Try(const StageCompiler* compiler, const graph::TraceInputs& inputs,
                      const Counts& counts) {
  Search search(*this, compiler, counts);
  try {
    search.Run(inputs);
  } catch (const InvalidArgument&) {
    // What came before it stands: a first inference may run where a second cannot.
  }
  return std::move(search.paths);
}

}  // namespace tonnage::plugin
