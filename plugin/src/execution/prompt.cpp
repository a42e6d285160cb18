#include "execution/prompt.hpp"

#include <fmt/core.h>

#include "execution/blob_slices.hpp"
#include "tonnage/error.hpp"

namespace tonnage::plugin {

Prompt::Prompt(const Decoder& decoder, RequestTensors& ports, std::int64_t past)
    : decoder_(decoder), ports_(ports), outputs_(ports.outputs.size()) {
  for (std::size_t i = 0; i < ports.inputs.size(); ++i)
    inputs_.push_back(ports.GetBlob(Direction::kInput, i));
  lengths_ = {CommonExtent(Role::kBatch, decoder.roles.batch.min),
              CommonExtent(Role::kTokens, decoder.roles.tokens.min), past};
  CheckLengths();
  if (decoder.SkipsPadding()) ReadPadding();
}

const Blob* Prompt::beams() const {
  return decoder_.open.beam_input < 0 ? nullptr : inputs_[decoder_.open.beam_input].get();
}

std::int64_t Prompt::CommonExtent(Role role, std::int64_t otherwise) const {
  int first = -1;
  for (int input = 0; input < std::ssize(inputs_); ++input) {
    const int axis = decoder_.roles.AxisOf(input, role);
    if (axis < 0) continue;
    const std::int64_t extent = inputs_[input]->shape()[axis];
    if (first >= 0 && extent != otherwise) {
      throw InvalidArgument(fmt::format("The input '{}' has {} {}, but '{}' has {}", NameOf(input),
                                        extent, role == Role::kBatch ? "rows" : "tokens",
                                        NameOf(first), otherwise));
    }
    first = input;
    otherwise = extent;
  }
  return otherwise;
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
  for (std::size_t i = 0; i < outputs_.size(); ++i)
    step.outputs[i].given = count == lengths_.tokens ? ports_.outputs[i].given : nullptr;
}

Blob::Ptr Prompt::Target(int output, const Blob& part) const {
  Shape shape = part.shape();
  if (decoder_.token_axes[output] >= 0) shape[decoder_.token_axes[output]] = lengths_.tokens;
  const Blob::Ptr& given = ports_.outputs[output].given;
  if (given && (given->shape() != shape || given->element_type() != part.element_type())) {
    throw InvalidArgument(fmt::format(
        "The output '{}' is {} {} at these inputs, but its tensor has the shape {}. Set one that "
        "fits, or none",
        decoder_.open.model.outputs[output].name, ToString(part.element_type()), ToString(shape),
        ToString(given->shape())));
  }
  // One that is given may be an input too, which later steps have yet to read.
  return Blob::Create(part.element_type(), shape);
}

void Prompt::Collect(const RequestTensors& step, std::int64_t first, std::int64_t count) {
  for (int i = 0; i < std::ssize(outputs_); ++i) {
    const Blob::Ptr& part = step.outputs[i].blob();
    if (count == lengths_.tokens) {
      outputs_[i] = part;
      continue;
    }
    if (!outputs_[i]) outputs_[i] = Target(i, *part);
    if (const int axis = decoder_.token_axes[i]; axis >= 0) {
      CopyAlong(axis, *part, 0, *outputs_[i], first, count);
    } else if (part->size()) {
      part->CopyTo(outputs_[i]->data());
    }
  }
}

void Prompt::Publish() {
  for (std::size_t i = 0; i < outputs_.size(); ++i) {
    RequestTensors::Port& port = ports_.outputs[i];
    if (!port.given) {
      port.own = outputs_[i];
    } else if (port.given != outputs_[i] && port.given->size()) {
      port.given->CopyFrom(outputs_[i]->data());
    }
  }
}

}  // namespace tonnage::plugin
