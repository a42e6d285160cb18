#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "tonnage/blob.hpp"
#include "tonnage/export.hpp"

namespace tonnage {

class IInferRequest;

enum StatusCode {
  OK = 0,
  GENERAL_ERROR = -1,
  RESULT_NOT_READY = -9,
  INFER_NOT_STARTED = -11,
  INFER_CANCELLED = -13
};

/// The time of one kernel or transfer, in the last inference.
struct ProfileInfo {
  enum LayerStatus { NOT_RUN, OPTIMIZED_OUT, EXECUTED };

  std::string name;
  std::string layer_type;  ///< "Upload" and "Download" are transfers
  std::string exec_type;   ///< the kernel, or "transfer"
  LayerStatus status = EXECUTED;
  long long realTime_uSec = 0;
  long long cpu_uSec = 0;  ///< the host's time to enqueue it
  std::uint64_t nanoseconds = 0;
  unsigned execution_index = 0;
};
using InferenceEngineProfileInfo = ProfileInfo;

/// A variable that a stateful model keeps from one inference of a request to the next.
class TONNAGE_API VariableState {
 public:
  VariableState(std::shared_ptr<IInferRequest> request, std::string name);

  const std::string& GetName() const { return name_; }
  void Reset();
  Blob::Ptr GetState() const;  ///< a copy
  void SetState(const Blob::CPtr& value);

 private:
  std::shared_ptr<IInferRequest> request_;
  std::string name_;
};

/// One inference at a time, with its own inputs, outputs and states. Copies are handles to the
/// same request, which keeps its network alive. Different requests may run in different threads;
/// Wait and Cancel are safe from any thread. Dropping the last handle waits for a running
/// inference, except in its own callback.
class TONNAGE_API InferRequest {
 public:
  enum WaitMode : std::int64_t { RESULT_READY = -1, STATUS_ONLY = 0 };

  InferRequest() = default;
  explicit InferRequest(std::shared_ptr<IInferRequest> impl);
  explicit operator bool() const { return impl_ != nullptr; }

  /// The Blob is not copied: each inference reads or fills it. It gives a dynamic input its shape.
  /// Kernels use a device Blob in place. Null goes back to the request's own memory.
  void SetBlob(const std::string& name, const Blob::Ptr& blob);
  /// The Blob that was set, or else the request's own, which the next inference reuses. A dynamic
  /// output must be fetched again after each inference.
  Blob::Ptr GetBlob(const std::string& name);
  /// The same by position, in the model's order.
  void SetInput(std::size_t index, const Blob::Ptr& blob);
  void SetOutput(std::size_t index, const Blob::Ptr& blob);
  Blob::Ptr GetInput(std::size_t index = 0);
  Blob::Ptr GetOutput(std::size_t index = 0);

  /// Runs on the caller's thread.
  void Infer();
  void StartAsync();
  /// Waits for the inference and its callback, and rethrows what either threw. Gives OK,
  /// RESULT_NOT_READY or INFER_NOT_STARTED.
  StatusCode Wait(std::int64_t milliseconds = RESULT_READY);
  /// Infer or Wait then throws InferCancelled, unless the inference had already finished.
  void Cancel();

  /// Called on a worker thread after each StartAsync, with the error if there was one. It may
  /// read the outputs, start the request again, or drop it.
  void SetCompletionCallback(std::function<void(std::exception_ptr)> callback);
  void SetCompletionCallback(std::function<void(InferRequest, StatusCode)> callback);
  /// This form is called only after a success.
  void SetCompletionCallback(std::function<void()> callback);

  /// Called on the inference's thread as its tiles or partitions are run, with how many are done.
  /// An inference that runs whole never calls it. Throwing abandons the inference.
  void SetProgressCallback(std::function<void(std::uint64_t done, std::uint64_t total)> callback);

  /// Both need PERF_COUNT=YES. GetProfile is in the order of execution.
  std::map<std::string, ProfileInfo> GetPerformanceCounts() const;
  std::vector<ProfileInfo> GetProfile() const;

  std::vector<VariableState> QueryState();
  /// Keeps the first so many tokens of the key-value cache. It needs MAX_CONTEXT.
  void TrimState(std::int64_t tokens);

 private:
  IInferRequest& impl() const;

  std::shared_ptr<IInferRequest> impl_;
};

}  // namespace tonnage
