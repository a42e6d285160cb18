#include "data/decoder_inputs.hpp"

#include <algorithm>

#include "data/elements.hpp"
#include "data/inputs.hpp"
#include "models.hpp"
#include "terminal.hpp"
#include "tonnage/error.hpp"

namespace tonnage::cli {
namespace {

bool NameHas(const TensorInfo& input, std::string_view part) {
  return input.name.find(part) != std::string::npos;
}

bool IsMask(const TensorInfo& input) { return NameHas(input, "mask"); }
bool IsPositions(const TensorInfo& input) { return NameHas(input, "position"); }
bool IsOfEncoder(const TensorInfo& input) { return NameHas(input, "encoder"); }

bool TakesTokens(const TensorInfo& input) {
  return input.shape.size() >= 2 && !IsMask(input) && !IsPositions(input) && !IsOfEncoder(input);
}

template <class Value>
Blob::Ptr Filled(const TensorInfo& input, const Shape& shape, const Value& value_at) {
  Blob::Ptr blob = Blob::Create(input.element_type, shape);
  for (std::size_t i = 0; i < blob->size(); ++i) SetElement(*blob, i, value_at(i));
  return blob;
}

}  // namespace

std::optional<std::int64_t> ContextOf(const Options& options) {
  const auto given = options.config.find("MAX_CONTEXT");
  if (given == options.config.end() || given->second.empty() || given->second == "NONE")
    return std::nullopt;
  return std::strtoll(given->second.c_str(), nullptr, 10);
}

DecoderInputs::DecoderInputs(std::vector<TensorInfo> inputs)
    : inputs_(std::move(inputs)),
      tokens_(std::ranges::find_if(inputs_, TakesTokens) - inputs_.begin()),
      others_(inputs_.size()) {
  if (tokens_ == inputs_.size()) {
    std::string message = "no input takes tokens, as [batch, tokens, ...]. The inputs are:";
    for (const TensorInfo& input : inputs_) message += "\n  " + Printable(Describe(input));
    throw InvalidArgument(message);
  }
  if (const Dimension& batch = inputs_[tokens_].shape[0]; batch.IsBounded()) batch_ = batch.max;
}

std::vector<Blob::Ptr> DecoderInputs::ForTokens(std::int64_t batch, std::int64_t past,
                                                std::int64_t count) const {
  std::vector<Blob::Ptr> blobs(inputs_.size());
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    TensorInfo input = inputs_[i];
    const std::size_t rank = input.shape.size();
    if (IsOfEncoder(input)) continue;
    if (i == tokens_) {
      input.shape[0] = batch;
      input.shape[1] = count;
      blobs[i] = MakeNoise(input);
    } else if (IsMask(input) && rank == 2) {
      blobs[i] = Filled(input, {batch, past + count}, [](auto) { return 1; });
    } else if (IsPositions(input) && (rank == 1 || rank == 2)) {
      blobs[i] = Filled(input, rank == 1 ? Shape{count} : Shape{batch, count},
                        [&](std::int64_t at) { return past + at % count; });
    } else if (NameHas(input, "beam_idx")) {
      blobs[i] = Filled(input, {batch}, [](std::int64_t at) { return at; });
    }
  }
  return blobs;
}

void DecoderInputs::Feed(InferRequest& request, std::int64_t past, std::int64_t count) {
  const std::vector<Blob::Ptr> blobs = ForTokens(batch_, past, count);
  for (std::size_t i = 0; i < blobs.size(); ++i) {
    if (!blobs[i] && !others_[i]) {
      TensorInfo input = inputs_[i];
      if (!input.shape.empty() && input.shape[0].Admits(batch_)) input.shape[0] = batch_;
      others_[i] = IsMask(input) ? Filled(input, ChooseShape(input), [](auto) { return 1; })
                                 : MakeNoise(input);
    }
    request.SetInput(i, blobs[i] ? blobs[i] : others_[i]);
  }
}

}  // namespace tonnage::cli
