#include "execution/prompt.hpp"

#include <fmt/core.h>

#include "execution/blob_slices.hpp"
#include "execution/chunks.hpp"
#include "tonnage/error.hpp"

namespace tonnage::plugin {

Prompt::Prompt(const Decoder& decoder, RequestTensors& ports, std::int64_t past)
    : decoder_(decoder), ports_(ports), inputs_(InputsOf(ports)) {
  const InputRoles& roles = decoder.roles;
  lengths_ = {CommonExtent(roles, ports, Role::kBatch, roles.batch.min),
              CommonExtent(roles, ports, Role::kTokens, roles.tokens.min), past};
  CheckLengths();
  if (decoder.SkipsPadding()) ReadPadding();
}

const Blob* Prompt::beams() const {
  return decoder_.open.beam_input < 0 ? nullptr : inputs_[decoder_.open.beam_input].get();
}

void Prompt::CheckLengths() const {
  const auto [batch, tokens, past] = lengths_;
  if (batch == 0 || tokens == 0) throw InvalidArgument("An inference needs at least one token");
  if (!decoder_.roles.batch.Admits(batch)) {
    throw InvalidArgument(fmt::format(
        "The inputs have a batch of {}, but the cache was reserved for {}. Give the inputs' first "
        "extent a bound, such as 1..{}, before loading the network",
        batch, decoder_.roles.batch.max, batch));
  }
  if (past + tokens > decoder_.capacity) {
    throw InvalidArgument(
        fmt::format("The cache holds {} tokens, and {} more would pass MAX_CONTEXT={}. Trim or "
                    "reset the state, "
                    "or load the network with a longer context",
                    past, tokens, decoder_.capacity));
  }
  for (int input = 0; input < std::ssize(inputs_); ++input) {
    const int axis = decoder_.roles.AxisOf(input, Role::kTotal);
    const bool matters = decoder_.is_read[input] || input == decoder_.roles.padding_input;
    if (axis < 0 || !matters || inputs_[input]->shape()[axis] == past + tokens) continue;
    throw InvalidArgument(fmt::format(
        "The input '{}' covers {} tokens, but the cache holds {} and {} are new. Give it {}, or "
        "reset the state for a new sequence",
        NameOf(input), inputs_[input]->shape()[axis], past, tokens, past + tokens));
  }
}

void Prompt::ReadPadding() {
  const int input = decoder_.roles.padding_input;
  padding_ = IntsOf(*inputs_[input]);
  for (auto row = padding_.begin(); row != padding_.end(); row += lengths_.Total()) {
    if (std::is_partitioned(row + lengths_.past, row + lengths_.Total(), std::identity())) continue;
    throw InvalidArgument(fmt::format(
        "In '{}', a new token follows padding. This model takes padding only at the end of a row",
        NameOf(input)));
  }
}

Blob::Ptr Prompt::LengthsBefore(std::int64_t first) const {
  Blob::Ptr blob = Blob::Create(ElementType::i32, {decoder_.LengthCount()});
  auto* length = blob->data<std::int32_t>();
  const std::int64_t past = lengths_.past + first;
  *length = static_cast<std::int32_t>(past);
  for (std::int64_t row = 0; !padding_.empty() && row < lengths_.batch; ++row) {
    const auto mask = padding_.begin() + row * lengths_.Total() % std::ssize(padding_);
    *++length = static_cast<std::int32_t>(past - std::count(mask, mask + past, 0));
  }
  return blob;
}

void Prompt::Feed(RequestTensors& step, std::int64_t first, std::int64_t count) const {
  for (int input = 0; input < std::ssize(inputs_); ++input) {
    Blob::Ptr part = inputs_[input];
    if (const int axis = decoder_.roles.AxisOf(input, Role::kTokens); axis >= 0)
      part = PartOf(part, axis, first, count, count);
    if (const int axis = decoder_.roles.AxisOf(input, Role::kTotal); axis >= 0) {
      const std::int64_t so_far = decoder_.is_read[input] ? lengths_.past + first + count : 0;
      part = PartOf(part, axis, 0, so_far, decoder_.width);
    }
    step.inputs[input].given = std::move(part);
  }
  step.inputs[decoder_.LengthsInput()].given = LengthsBefore(first);
  for (std::size_t i = 0; i < step.outputs.size(); ++i)
    step.outputs[i].given = count == lengths_.tokens ? ports_.outputs[i].given : nullptr;
}

}  // namespace tonnage::plugin
