#pragma once

#include "graph/op.hpp"

/// The ops that nearly every network uses. Rarer ones have headers of their own, in graph/ops/.
namespace tonnage::graph::ops {

/// Operands have one element type, but for kSelect's boolean condition. The result has that type,
/// but for kConvert and the tests, which give booleans.
enum class Function : std::uint8_t {
  // One operand.
  kConvert,  ///< floats truncate towards zero; any value but zero is a true boolean
  kNeg,
  kAbs,
  kSign,
  kNot,  ///< bitwise on integers, logical on booleans, as are kAnd, kOr and kXor
  kFloor,
  kCeil,
  kRoundEven,
  kRoundAway,
  kSqrt,
  kExp,
  kLog,
  kSin,
  kCos,
  kTan,
  kAsin,
  kAcos,
  kAtan,
  kSinh,
  kCosh,
  kTanh,
  kAsinh,
  kAcosh,
  kAtanh,
  kErf,
  kSigmoid,
  kSoftplus,
  kRelu,
  kGelu,
  kGeluTanh,
  kIsNan,
  kIsInf,
  // Two.
  kAdd,
  kSub,
  kMul,
  kDiv,  ///< integers truncate towards zero, and give 0 for a zero divisor
  kMod,  ///< with the sign of the divisor
  kRem,  ///< with the sign of the dividend
  kPow,
  kMin,
  kMax,
  kPRelu,  ///< x < 0 ? x * slope : x
  kEqual,
  kLess,
  kLessEqual,
  kAnd,
  kOr,
  kXor,
  kShiftLeft,
  kShiftRight,
  // Three.
  kSelect,
};

inline constexpr std::size_t kFunctionCount = static_cast<std::size_t>(Function::kSelect) + 1;

/// "Add" for kAdd.
std::string_view NameOf(Function function);

/// Operands broadcast as in NumPy.
struct Elementwise {
  static constexpr std::string_view kName = "Elementwise";
  TensorTypes Infer(const TensorTypes& inputs) const;
  std::optional<AxisRule> Along(int along, const TensorTypes& inputs) const;
  std::string Attributes() const;

  Function function = Function::kConvert;
  ElementType to = ElementType::f32;  ///< for kConvert only
};

struct Reshape {
  static constexpr std::string_view kName = "Reshape";
  TensorTypes Infer(const TensorTypes& inputs) const;

  Shape shape;
};

struct Transpose {
  static constexpr std::string_view kName = "Transpose";
  TensorTypes Infer(const TensorTypes& inputs) const;
  std::optional<AxisRule> Along(int along, const TensorTypes& inputs) const;
  std::string Attributes() const;

  Axes order;
};

/// On every axis, takes `shape` elements from `starts` on, `steps` apart. Steps may be negative.
struct Slice {
  static constexpr std::string_view kName = "Slice";
  TensorTypes Infer(const TensorTypes& inputs) const;
  std::optional<AxisRule> Along(int along, const TensorTypes& inputs) const;
  std::string Attributes() const;

  Shape starts, steps, shape;
};

/// Broadcasts to `shape`, which has the input's rank.
struct Expand {
  static constexpr std::string_view kName = "Expand";
  TensorTypes Infer(const TensorTypes& inputs) const;
  std::optional<AxisRule> Along(int along, const TensorTypes& inputs) const;

  Shape shape;
};

struct Concat {
  static constexpr std::string_view kName = "Concat";
  TensorTypes Infer(const TensorTypes& inputs) const;
  std::optional<AxisRule> Along(int along, const TensorTypes& inputs) const;
  std::string Attributes() const;

  int axis = 0;
};

enum class PadMode : std::uint8_t { kConstant, kEdge, kReflect, kSymmetric, kWrap };

/// Inputs: the data and a scalar to fill with. No amount is negative.
struct Pad {
  static constexpr std::string_view kName = "Pad";
  TensorTypes Infer(const TensorTypes& inputs) const;
  std::optional<AxisRule> Along(int along, const TensorTypes& inputs) const;
  std::string Attributes() const;

  Shape before, after;
  PadMode mode = PadMode::kConstant;
};

/// 0, 1, ... count - 1 as i64.
struct Iota {
  static constexpr std::string_view kName = "Iota";
  TensorTypes Infer(const TensorTypes& inputs) const;

  std::int64_t count = 0;
};

/// NumPy's take. Inputs: data and integer indices. A negative index counts from the end, and one
/// out of range gives zeros.
struct Gather {
  static constexpr std::string_view kName = "Gather";
  TensorTypes Infer(const TensorTypes& inputs) const;
  std::optional<AxisRule> Along(int along, const TensorTypes& inputs) const;
  std::string Attributes() const;

  int axis = 0;
};

/// The kArg ones take one axis and give i64; of equal elements, the first or the last.
enum class Reduction : std::uint8_t {
  kSum,
  kMean,
  kProduct,
  kMax,
  kMin,
  kArgMax,
  kArgMin,
  kArgMaxLast,
  kArgMinLast
};

/// Reduced axes, which are sorted, stay with extent 1.
struct Reduce {
  static constexpr std::string_view kName = "Reduce";
  TensorTypes Infer(const TensorTypes& inputs) const;
  std::optional<AxisRule> Along(int along, const TensorTypes& inputs) const;
  std::string Attributes() const;

  Reduction reduction = Reduction::kSum;
  Axes axes;
};

struct Softmax {
  static constexpr std::string_view kName = "Softmax";
  TensorTypes Infer(const TensorTypes& inputs) const;
  std::optional<AxisRule> Along(int along, const TensorTypes& inputs) const;
  std::string Attributes() const;

  int axis = 0;
  bool log = false;
};

/// (x - mean) / sqrt(variance + epsilon) over the axes from `first_axis` on. Without `centre` the
/// mean is taken as zero, which is the RMS norm. Scale and bias are ops of their own.
struct Normalize {
  static constexpr std::string_view kName = "Normalize";
  TensorTypes Infer(const TensorTypes& inputs) const;
  std::optional<AxisRule> Along(int along, const TensorTypes& inputs) const;
  std::string Attributes() const;

  int first_axis = 0;
  float epsilon = 0;
  bool centre = true;
};

/// [..., m, k] by [..., k, n], of one rank and one type; leading axes broadcast.
struct MatMul {
  static constexpr std::string_view kName = "MatMul";
  TensorTypes Infer(const TensorTypes& inputs) const;
  std::optional<AxisRule> Along(int along, const TensorTypes& inputs) const;
};

/// How a kernel slides, with an entry for each of one to three spatial axes.
struct Window {
  Shape strides, dilations, pads_before, pads_after;
};

/// Inputs: [n, c, spatial...] and weights [out, c / groups, kernel...]. A bias is an op of its own.
struct Convolution {
  static constexpr std::string_view kName = "Convolution";
  TensorTypes Infer(const TensorTypes& inputs) const;
  std::optional<AxisRule> Along(int along, const TensorTypes& inputs) const;
  std::string Attributes() const;

  Window window;
  std::int64_t groups = 1;
};

/// Inputs: [n, c, spatial...] and weights [c, out / groups, kernel...]. The pads are cut from the
/// output, and a negative one extends it with zeros, which is how output padding is said.
struct TransposedConvolution {
  static constexpr std::string_view kName = "TransposedConvolution";
  TensorTypes Infer(const TensorTypes& inputs) const;
  std::optional<AxisRule> Along(int along, const TensorTypes& inputs) const;
  std::string Attributes() const;

  Window window;
  std::int64_t groups = 1;
};

enum class Pooling : std::uint8_t {
  kMax,
  kMaxWithIndices,   ///< a second output, i64: the row-major position among the spatial axes
  kAverage,          ///< padding is not counted
  kAverageWithPads,  ///< padding is counted, but not what a window overhangs beyond it
};

/// Input: [n, c, spatial...]. `output` holds the spatial extents, so rounding is already decided.
struct Pool {
  static constexpr std::string_view kName = "Pool";
  TensorTypes Infer(const TensorTypes& inputs) const;
  std::optional<AxisRule> Along(int along, const TensorTypes& inputs) const;
  std::string Attributes() const;

  Pooling pooling = Pooling::kMax;
  Shape kernel;
  Window window;
  Shape output;
};

}  // namespace tonnage::graph::ops
