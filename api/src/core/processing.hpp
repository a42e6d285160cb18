#pragma once

#include "graph/model.hpp"
#include "tonnage/processing.hpp"

namespace tonnage {

/// Makes the input a tensor of the given type and shape, which the steps turn into what the model
/// took. Both throw InvalidArgument, and leave the outputs to be inferred again.
void PrependSteps(graph::Model& model, std::size_t input, ElementType type,
                  const PartialShape& shape, const std::vector<ProcessingStep>& steps);
void AppendSteps(graph::Model& model, std::size_t output, const std::vector<ProcessingStep>& steps);

}  // namespace tonnage
