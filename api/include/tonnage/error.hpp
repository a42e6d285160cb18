#pragma once

#include <stdexcept>

namespace tonnage {

/// The base of every error that Tonnage throws. The message names the cause and the remedy.
class Exception : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The caller's mistake: a wrong name, shape, type, key, value or device.
class InvalidArgument : public Exception {
 public:
  using Exception::Exception;
};

/// A model file that is missing, damaged or contradicts itself.
class InvalidModel : public InvalidArgument {
 public:
  using InvalidArgument::InvalidArgument;
};

/// A valid model that uses an op, a type or a format that Tonnage lacks.
class Unsupported : public InvalidArgument {
 public:
  using InvalidArgument::InvalidArgument;
};

/// The driver or the host refused an allocation.
class OutOfMemory : public Exception {
 public:
  using Exception::Exception;
};

/// An allocation would have passed MEMORY_BUDGET or DEVICE_MEMORY_BUDGET, and was not made.
class OverBudget : public OutOfMemory {
 public:
  using OutOfMemory::OutOfMemory;
};

/// The OpenCL driver is missing or reported a failure.
class DeviceError : public Exception {
 public:
  using Exception::Exception;
};

/// InferRequest::Cancel stopped the inference.
class InferCancelled : public Exception {
 public:
  using Exception::Exception;
};

/// The request is running, so it cannot be changed or started again.
class RequestBusy : public InvalidArgument {
 public:
  using InvalidArgument::InvalidArgument;
};

}  // namespace tonnage
