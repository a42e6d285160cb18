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
  const std::string& NameOf(Direction direction, int index) const;
  /// The Blob that an output of this type goes to.
  const Blob& Target(int index, const graph::TensorType& type);
  /// An input for tiles, which read it while they write the targets so far. It is a copy if it
  /// shares memory with one of those.
  const Blob& SourceApart(int index);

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
  runtime::Staging& StagingFor(const RequestTensors::Port& port, const Blob& blob);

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
};

}  // namespace tonnage::plugin
