#include "tonnage/tensor_info.hpp"

#include <fmt/core.h>

#include "tonnage/error.hpp"

namespace tonnage {

SizeVector TensorInfo::getDims() const {
  if (!IsStatic()) {
    throw InvalidArgument(fmt::format("'{}' has the dynamic shape {}: reshape the network first",
                                      name, rank_known ? ToString(shape) : "[...]"));
  }
  const Shape extents = ToShape(shape);
  return {extents.begin(), extents.end()};
}

}  // namespace tonnage
