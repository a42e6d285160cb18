#include "lowering/overflow.hpp"

#include <fmt/core.h>

#include <cfloat>
#include <unordered_map>

#include "base/hash.hpp"

namespace tonnage::plugin {
namespace {

/// Any other program is the same in a replay, and need not be built again.
bool HasF16Buffer(const Program& program) {
  return program.defines.find("_TYPE f16") != std::string::npos;
}

}  // namespace

std::string CheckingDefines() {
  return fmt::format("#define CHECKED 1\n#define ALARM_RAISED {:#x}u\n", kAlarmRaised);
}

std::vector<std::size_t> CheckedSteps(const Stage& stage) {
  std::vector<std::size_t> checked;
  for (std::size_t i = 0; i < stage.steps.size(); ++i) {
    const auto* launch = std::get_if<Launch>(&stage.steps[i].action);
    if (launch && launch->is_checked) checked.push_back(i);
  }
  return checked;
}

Stage ForReplay(Stage stage, float stand_in, std::size_t end_step) {
  stage.merging = {};
  stage.alarm.reset();
  std::unordered_map<std::uint64_t, std::shared_ptr<const Program>> programs;
  for (std::size_t i = 0; i < stage.steps.size(); ++i) {
    auto* launch = std::get_if<Launch>(&stage.steps[i].action);
    if (!launch || !HasF16Buffer(*launch->program)) continue;
    // The last fallback is the likeliest to build with more code in it.
    while (const std::shared_ptr<const Launch> fallback = launch->fallback) *launch = *fallback;

    std::shared_ptr<const Program>& extended = programs[launch->program->hash];
    if (!extended) {
      Program program = *launch->program;
      program.defines += "#define REPLAY 1\n";
      program.hash = Hasher("replay").Number(program.hash).value();
      extended = std::make_shared<const Program>(std::move(program));
    }
    launch->program = extended;
    if (!launch->is_checked) continue;
    const float magnitude = i < end_step ? stand_in : FLT_MAX;
    const auto* bytes = reinterpret_cast<const std::byte*>(&magnitude);
    launch->arguments.back() = Bytes(bytes, bytes + sizeof magnitude);
  }
  return stage;
}

}  // namespace tonnage::plugin
