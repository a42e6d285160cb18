#pragma once

#include <list>

#include "execution/profiler.hpp"
#include "execution/request_tensors.hpp"
#include "opencl/staging.hpp"

namespace tonnage::plugin {

/// Moves the inputs and outputs of one inference between their Blobs and the places where kernels
/// use them. A device Blob is used where it lies.
class PortTransfers {
 public:
  /// Throws InvalidArgument if an input has no tensor, or if an output shares memory unsafely.
  PortTransfers(const Network& network, RequestTensors& tensors, Stream& stream,
                runtime::Staging& staging, Profiler& profiler);

  std::vector<Shape> InputShapes() const;
  /// Limits what follows to the rows from `first_row` on, of a batch of `batch`.
  void SelectRows(std::int64_t first_row, std::int64_t batch);

  /// Throws InvalidArgument if the stage writes to a device Blob that is an input too, unless it
  /// updates that in place.
  void CheckUpdates(const StageNode& node) const;

  /// Starts the upload, unless an earlier stage did. Where the host addresses the device's
  /// memory, the stream must be idle.
  Place PlaceInput(int index, const graph::TensorType& type);
  Place PlaceOutput(int index, const graph::TensorType& type);
  void StartDownloads();
  /// Waits for the stream, and leaves the outputs so far in their Blobs.
  void Finish();
  /// Hands the request the Blobs that were made for its dynamic outputs.
  void Publish();

 private:
  struct Download {
    int index;
    const runtime::Buffer* from;
    std::uint64_t bytes;
  };

  void CheckOutputsApart() const;
  [[noreturn]] void RefuseSharing(int output) const;
  const Blob& Target(int index, graph::TensorType type);
  runtime::Staging& StagingFor(const RequestTensors::Port& port, const Blob& blob);
  std::uint64_t RowOffset(const Blob& blob) const;
  const std::string& NameOf(Direction direction, int index) const;

  const Network& network_;
  RequestTensors& tensors_;
  Stream& stream_;
  runtime::Staging& stream_staging_;
  std::list<runtime::Staging> port_stagings_;
  runtime::Staging no_staging_;
  Profiler& profiler_;
  std::vector<Blob::Ptr> sources_;
  std::vector<Blob::Ptr> targets_;
  std::vector<bool> uploaded_;
  std::vector<Download> downloads_;
  std::int64_t first_row_ = 0;
  std::int64_t batch_ = 0;
};

}  // namespace tonnage::plugin
