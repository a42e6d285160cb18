#pragma once

#include "lowering/link_call.hpp"
#include "plan/stage.hpp"

namespace tonnage::plugin {

/// Gathers the steps of a stage that could be links, and makes chains of them, with one program.
class ChainBuilder {
 public:
  /// Steps come in order.
  void Offer(std::size_t step, LinkCall link) { offers_.push_back({step, std::move(link)}); }

  /// Whether enough offers are in a row, whatever their size. Memory follows this, so that a
  /// smaller shape never needs more.
  bool MayChain() const { return !Runs(false).empty(); }

  /// Sets the stage's chains and gives their program, if any is needed. That of a dynamic stage
  /// covers its large steps too, since another shape may make them small.
  std::optional<Program> Build(Stage& stage);

 private:
  struct Candidate {
    std::size_t step;
    LinkCall link;
    LinkValues values;
    bool refused = false;
  };
  struct Kind {
    const LinkCall* first;
    std::vector<std::string_view> epilogues;
  };
  using Run = std::pair<std::size_t, std::size_t>;  // [first, end) of the offers

  std::vector<Run> Runs(bool small_only) const;
  /// Nothing if the program cannot also hold the link's code.
  std::optional<LinkValues> Admit(const LinkCall& link);
  Program MakeProgram() const;

  std::vector<Candidate> offers_;
  std::vector<Kind> kinds_;
};

}  // namespace tonnage::plugin
