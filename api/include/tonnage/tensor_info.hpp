#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "tonnage/element_type.hpp"
#include "tonnage/export.hpp"
#include "tonnage/shape.hpp"

namespace tonnage {

using SizeVector = std::vector<std::size_t>;

/// The Inference Engine's spelling of element types.
struct Precision {
  static constexpr ElementType BOOL = ElementType::boolean, I8 = ElementType::i8,
                               U8 = ElementType::u8, I16 = ElementType::i16, U16 = ElementType::u16,
                               I32 = ElementType::i32, U32 = ElementType::u32,
                               I64 = ElementType::i64, U64 = ElementType::u64,
                               FP16 = ElementType::f16, BF16 = ElementType::bf16,
                               FP32 = ElementType::f32, FP64 = ElementType::f64;
};

/// Tensors are dense and row-major, in the order of the model's own axes. These names all say so.
enum class Layout { ANY, SCALAR, C, NC, HW, CHW, NCHW, NCDHW };

/// An element type and a static shape.
class TensorDesc {
 public:
  TensorDesc(ElementType type, SizeVector dims, Layout = Layout::ANY)
      : type_(type), dims_(std::move(dims)) {}

  ElementType getPrecision() const { return type_; }
  SizeVector getDims() const { return dims_; }

 private:
  ElementType type_;
  SizeVector dims_;
};

/// An input or an output of a network.
struct TONNAGE_API TensorInfo {
  using Ptr = std::shared_ptr<const TensorInfo>;
  using CPtr = Ptr;

  std::string name;
  std::vector<std::string> names;  ///< every name that it answers to, `name` first
  ElementType element_type = ElementType::f32;
  PartialShape shape;
  bool rank_known = true;  ///< if false, `shape` is empty and says nothing
  std::string
      layout;  ///< the names that an IR file gives an input's axes, as "[N,C,H,W]", or empty

  bool IsStatic() const { return rank_known && tonnage::IsStatic(shape); }
  const std::string& getName() const { return name; }
  ElementType getPrecision() const { return element_type; }
  /// Both throw InvalidArgument for a dynamic shape.
  SizeVector getDims() const;
  TensorDesc getTensorDesc() const { return {element_type, getDims()}; }
};

using InputInfo = TensorInfo;
using DataPtr = TensorInfo::Ptr;
using CDataPtr = TensorInfo::Ptr;
using InputsDataMap = std::map<std::string, TensorInfo::Ptr>;
using OutputsDataMap = InputsDataMap;
using ConstInputsDataMap = InputsDataMap;
using ConstOutputsDataMap = InputsDataMap;

}  // namespace tonnage
