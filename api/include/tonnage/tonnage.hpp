#pragma once

#include "tonnage/blob.hpp"
#include "tonnage/cnn_network.hpp"
#include "tonnage/core.hpp"
#include "tonnage/element_type.hpp"
#include "tonnage/error.hpp"
#include "tonnage/executable_network.hpp"
#include "tonnage/infer_request.hpp"
#include "tonnage/keys.hpp"
#include "tonnage/memory.hpp"
#include "tonnage/parameter.hpp"
#include "tonnage/shape.hpp"
#include "tonnage/tensor_info.hpp"
