#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>

#include "execution/request_tensors.hpp"

namespace tonnage::plugin {

class Decoding;

/// A request's life: idle, running, then in its callback, where it counts as idle again.
class Request final : public IInferRequest {
 public:
  /// Dropping the last pointer waits for the request's work. From a callback it does not: the
  /// worker then destroys the request.
  static std::shared_ptr<IInferRequest> Create(std::shared_ptr<Network> network);

  ~Request() override;

  /// For a network that is closing, and so has no inference left.
  void FreeTensors();
  /// Does nothing while it runs.
  void FreeResetVariables();

  const std::vector<TensorInfo>& Ports(Direction direction) const override;
  void SetBlob(Direction direction, std::size_t index, const Blob::Ptr& blob) override;
  Blob::Ptr GetBlob(Direction direction, std::size_t index) override;

  void Infer() override;
  void StartAsync() override;
  StatusCode Wait(std::int64_t milliseconds) override;
  void Cancel() override;
  void SetCallback(std::function<void(std::exception_ptr)> callback) override;
  void SetProgress(InferenceProgress progress) override;
  std::vector<ProfileInfo> Profile() const override;

  std::vector<std::string> StateNames() const override;
  Blob::Ptr GetState(const std::string& name) override;
  void SetState(const std::string& name, const Blob::CPtr& value) override;
  void TrimState(std::int64_t tokens) override;

 private:
  using Callback = std::function<void(std::exception_ptr)>;

  explicit Request(std::shared_ptr<Network> network);
  static void Drop(Request* request);

  /// Throws RequestBusy while an inference runs.
  std::unique_lock<std::mutex> LockIdle() const;
  /// The tensors that the user sets and gets.
  RequestTensors& ports();
  void Begin();
  void Run() noexcept;
  void Complete() noexcept;

  const std::shared_ptr<Network> network_;
  RequestTensors tensors_;
  std::unique_ptr<Decoding> decoding_;  // under MAX_CONTEXT
  InferenceProgress progress_;
  std::atomic<bool> cancelled_ = false;
  // Only the running inference writes these three.
  OpenCalls::Call call_;
  std::vector<ProfileInfo> profile_;
  std::exception_ptr error_;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  bool started_ = false;
  bool running_ = false;
  int jobs_ = 0;  // asynchronous inferences whose callbacks have not returned
  bool orphaned_ = false;
  std::shared_ptr<const Callback> callback_;
  std::exception_ptr callback_error_;
  std::mutex callback_turn_;
};

}  // namespace tonnage::plugin
