#include "graph/ops/attention.hpp"

#include <algorithm>

#include "graph/check.hpp"

namespace tonnage::graph::ops {
namespace {

using enum Attention::Operand;

bool Has(const Attention& op, int operand) {
  if (operand == kMask) return op.has_mask;
  if (operand == kSourceRows) return op.has_source_rows;
  if (operand == kCos || operand == kSin) return op.rotation.features > 0;
  return operand <= kValues || op.cache != Attention::Cache::kNone;
}

bool IsReal(const TensorType& tensor) {
  return IsFloat(tensor.type) && tensor.type != ElementType::f64;
}

bool BroadcastsTo(const Shape& shape, const Shape& target) {
  const auto fits = [](std::int64_t from, std::int64_t to) { return from == to || from == 1; };
  return shape.size() <= target.size() &&
         std::equal(shape.rbegin(), shape.rend(), target.rbegin(), fits);
}

void CheckHeads(const TensorType& queries, const TensorType& keys, const TensorType& values) {
  const Shape &q = queries.shape, &k = keys.shape, &v = values.shape;
  Require(IsReal(queries) && IsReal(keys) && IsReal(values), "Attention takes f32, f16 or bf16");
  Require(q.size() == 4 && k.size() == 4 && v.size() == 4 && BroadcastsTo({k[0]}, {q[0]}) &&
              BroadcastsTo({v[0]}, {q[0]}) && k[1] > 0 && q[1] % k[1] == 0 && v[1] == k[1] &&
              k[2] > 0 && v[2] == k[2] && k[3] == q[3],
          "The queries {}, keys {} and values {} do not suit each other", ToString(q), ToString(k),
          ToString(v));
  Require(std::min(k[3], v[3]) > 0 && std::max(k[3], v[3]) <= Attention::kMaxHeadSize,
          "A head must have 1 to {} features", Attention::kMaxHeadSize);
}

void CheckRotation(const Rotation& rotation, const Shape& queries, const TensorType& cos,
                   const TensorType& sin) {
  const std::int64_t angles = cos.Rank() > 0 ? cos.shape.back() : 0;
  const bool is_by_token = cos.Rank() == 4 && cos.shape[2] == queries[2] &&
                           BroadcastsTo(cos.shape, {queries[0], 1, queries[2], angles});
  Require(IsReal(cos) && cos == sin && (cos.Rank() == 2 || is_by_token) &&
              rotation.features % 2 == 0 && rotation.features <= queries[3] &&
              (angles == rotation.features || 2 * angles == rotation.features),
          "The cosines {} and sines {} do not suit the queries {}", ToString(cos.shape),
          ToString(sin.shape), ToString(queries));
}

// The cache, once it holds the new entries.
TensorType Updated(const Attention& op, TensorType cache, const Shape& entries,
                   std::int64_t batch) {
  const bool is_copied = op.cache == Attention::Cache::kCopied;
  Shape& shape = cache.shape;
  Require(IsReal(cache) && shape.size() == 4 && shape[0] >= batch && shape[1] == entries[1] &&
              shape[3] == entries[3],
          "The cache {} does not suit its new entries {}", ToString(shape), ToString(entries));
  if (is_copied) shape[2] = std::max(shape[2], op.capacity);
  Require(shape[2] >= entries[2], "A cache of {} tokens cannot take {}", shape[2], entries[2]);
  return cache;
}

}  // namespace

int Attention::PositionOf(Operand operand) const {
  if (!Has(*this, operand)) return -1;
  int position = 0;
  for (int earlier = 0; earlier < operand; ++earlier) position += Has(*this, earlier) ? 1 : 0;
  return position;
}

TensorTypes Attention::Infer(const TensorTypes& inputs) const {
  const auto input = [&](Operand operand) -> const TensorType& {
    Require(PositionOf(operand) < std::ssize(inputs), "An input of attention is missing");
    return inputs.at(PositionOf(operand));
  };
  CheckHeads(input(kQueries), input(kKeys), input(kValues));
  const Shape& q = input(kQueries).shape;
  TensorTypes outputs = {{input(kQueries).type, {q[0], q[1], q[2], input(kValues).shape[3]}}};
  std::int64_t keys = input(kKeys).shape[2];
  if (cache != Cache::kNone) {
    Require(keys == q[2], "There are {} new keys for {} queries", keys, q[2]);
    const TensorType& starts = input(kStarts);
    Require(!IsFloat(starts.type) && starts.Rank() == 1 && BroadcastsTo(starts.shape, {q[0]}),
            "A cache needs an integer start for each of its {} rows", q[0]);
    const TensorType key_cache = Updated(*this, input(kKeyCache), input(kKeys).shape, q[0]);
    const TensorType value_cache = Updated(*this, input(kValueCache), input(kValues).shape, q[0]);
    keys = key_cache.shape[2];
    Require(value_cache.shape[0] == key_cache.shape[0] && value_cache.shape[2] == keys,
            "The cache has keys {}, but values {}", ToString(key_cache.shape),
            ToString(value_cache.shape));
    if (cache == Cache::kCopied) outputs.insert(outputs.end(), {key_cache, value_cache});
  }
  if (has_mask) {
    const Shape scores = {q[0], q[1], q[2], keys};
    Require(IsReal(input(kMask)) && BroadcastsTo(input(kMask).shape, scores),
            "The mask {} does not suit the scores {}", ToString(input(kMask).shape),
            ToString(scores));
  }
  if (has_source_rows) {
    Require(cache == Cache::kInPlace && q[2] == 1 &&
                input(kSourceRows) == TensorType{ElementType::i32, {q[0], keys}},
            "Source rows need one token, a cache in place, and an i32 for each of its entries");
  }
  if (rotation.features > 0) {
    Require(cache != Cache::kNone, "Only attention with a cache rotates its heads");
    CheckRotation(rotation, q, input(kCos), input(kSin));
  }
  return outputs;
}

std::string Attention::Attributes() const {
  std::string text = "scale=" + std::to_string(scale);
  if (softcap > 0) text += fmt::format(" softcap={}", softcap);
  if (causal) text += " causal";
  if (keys_before >= 0) text += fmt::format(" keys_before={}", keys_before);
  if (offset != 0) text += fmt::format(" offset={}", offset);
  if (cache != Cache::kNone) text += cache == Cache::kCopied ? " cache=copied" : " cache=in_place";
  if (has_source_rows) text += " source_rows";
  if (rotation.features > 0) {
    text +=
        fmt::format(" rotated={}{}", rotation.features, rotation.interleaved ? " interleaved" : "");
  }
  return text;
}

}  // namespace tonnage::graph::ops
