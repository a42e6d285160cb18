#pragma once

#include <cstdint>
#include <map>
#include <stdexcept>
#include <string>

#include "tonnage/export.hpp"

namespace tonnage {

/// The base of every error that Tonnage throws. The message names the cause and the remedy, for
/// people. Programs read the fields, which are empty or zero where they do not apply.
class TONNAGE_API Exception : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
  /// Tells of `origin` in other words, and keeps its layer and path.
  Exception(const std::string& message, const Exception& origin);

  /// Replaces the message, and keeps the type and the fields.
  void Reword(const std::string& message);

  std::string layer;       ///< the name of the model's node that is at fault
  std::string layer_type;  ///< its op
  std::string path;        ///< the file that is at fault
};

/// The caller's mistake: a wrong name, shape, type, key, value or device.
class TONNAGE_API InvalidArgument : public Exception {
 public:
  using Exception::Exception;
};

/// A model file that is missing, damaged or contradicts itself.
class TONNAGE_API InvalidModel : public InvalidArgument {
 public:
  using InvalidArgument::InvalidArgument;
};

/// A valid model that uses an op, a type or a format that Tonnage lacks.
class TONNAGE_API Unsupported : public InvalidArgument {
 public:
  using InvalidArgument::InvalidArgument;
};

/// The driver or the host refused an allocation.
class TONNAGE_API OutOfMemory : public Exception {
 public:
  using Exception::Exception;
  /// The message is the two sentences in turn.
  OutOfMemory(std::string cause, const std::string& remedy, std::uint64_t needed = 0,
              std::uint64_t available = 0);

  /// Replaces the advice that ends the message.
  void Advise(const std::string& remedy);

  std::uint64_t needed_bytes = 0;
  std::uint64_t available_bytes = 0;

 private:
  std::string cause_ = what();
};

/// An allocation would have passed a budget, and was not made.
class TONNAGE_API OverBudget : public OutOfMemory {
 public:
  using OutOfMemory::OutOfMemory;

  std::string budget_key;                        ///< such as "MEMORY_BUDGET"
  std::map<std::string, std::uint64_t> holders;  ///< the other owners' bytes within that budget
};

/// The OpenCL driver is missing or reported a failure.
class TONNAGE_API DeviceError : public Exception {
 public:
  using Exception::Exception;

  int status = 0;  ///< OpenCL's error code
};

/// A value of `layer` passed the range of f16, and an output depends on it. The outputs hold no
/// result, and the request's state is as it was.
class TONNAGE_API PrecisionOverflow : public Exception {
 public:
  using Exception::Exception;

  std::string output;     ///< the first output or state that is spoiled, where that is known
  std::string precision;  ///< the INFERENCE_PRECISION_HINT to load the network with instead
};

/// InferRequest::Cancel stopped the inference.
class TONNAGE_API InferCancelled : public Exception {
 public:
  using Exception::Exception;
};

/// The request is running, so it cannot be changed or started again.
class TONNAGE_API RequestBusy : public InvalidArgument {
 public:
  using InvalidArgument::InvalidArgument;
};

}  // namespace tonnage
