#include "execution/tiled_tensors.hpp"

#include <sys/mman.h>

#include "execution/blob_memory.hpp"
#include "memory/host_memory.hpp"

namespace tonnage::plugin {
namespace {

using Kind = TiledTensor::Kind;

// Below this, the host is not asked how much it has free.
constexpr std::uint64_t kAlwaysInMemory = 64 << 20;

std::shared_ptr<void> Pages(std::size_t bytes) {
  void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) throw std::bad_alloc();
  // Faults in small pages would take longer than the copies.
  madvise(pages, bytes, MADV_HUGEPAGE);
  return {pages, [bytes](void* start) { munmap(start, bytes); }};
}

/// The same runs, end to end.
Strided DenseAt(std::uint64_t offset, Strided box) {
  box.offset = offset;
  std::size_t stride = box.run;
  for (auto level = box.levels.rbegin(); level != box.levels.rend(); stride *= level++->count)
    level->stride = stride;
  return box;
}

}  // namespace

TiledTensors::TiledTensors(const Tiling& tiling, PortTransfers& ports, std::string spill_folder)
    : tiling_(tiling), spill_folder_(std::move(spill_folder)), homes_(tiling.tensors.size()) {
  // The outputs come first, since an input that lies in one must move out.
  for (const Kind kind : {Kind::kOutput, Kind::kInput}) {
    for (std::size_t i = 0; i < homes_.size(); ++i) {
      const TiledTensor& tensor = tiling.tensors[i];
      if (tensor.kind != kind) continue;
      const bool is_input = kind == Kind::kInput;
      const Blob& blob =
          is_input ? ports.SourceApart(tensor.port) : ports.Target(tensor.port, tensor.type);
      homes_[i] = {ports.NameOf(is_input ? Direction::kInput : Direction::kOutput, tensor.port),
                   blob.on_device() ? nullptr : blob.data<std::byte>(), DeviceBufferOf(blob)};
    }
  }
  if (const std::uint64_t bytes = tiling.BetweenBytes(); bytes > kAlwaysInMemory) {
    const std::optional<runtime::HostMemory> host = runtime::QueryHostMemory();
    spills_ = host && bytes > host->free / 2;
  }
}

void TiledTensors::Enter(int pass) {
  for (const bool takes : {false, true}) {
    for (std::size_t i = 0; i < homes_.size(); ++i) {
      const TiledTensor& tensor = tiling_.tensors[i];
      if (tensor.kind != Kind::kBetween) continue;
      Home& home = homes_[i];
      const std::uint64_t bytes = tensor.type.Bytes();
      if (!takes && (pass < tensor.first_pass || pass > tensor.last_pass)) home = {};
      if (!takes || pass != tensor.first_pass || home.owner || !bytes) continue;
      if (spills_ && bytes > kAlwaysInMemory) {
        const auto file = std::make_shared<SpillFile>(spill_folder_, bytes);
        home.owner = std::shared_ptr<void>(file, file->data());
      } else {
        home.owner = Pages(bytes);
      }
      home.host = static_cast<std::byte*>(home.owner.get());
    }
  }
}

Strided TiledTensors::Locate(const Pass::Transfer& transfer,
                             const std::vector<graph::Interval>& box, std::int64_t row) const {
  const TiledTensor& tensor = tiling_.tensors[transfer.tensor];
  Strided strided;
  if (tensor.kind != Kind::kBetween) strided.offset = tensor.type.Bytes() / tiling_.repeats * row;
  // No axis of the grid is the view's last.
  std::size_t stride = strided.run = ByteSize(tensor.type.type, transfer.view.back());
  for (std::size_t axis = box.size() - 1; axis-- > 0; stride *= transfer.view[axis]) {
    const auto count = static_cast<std::size_t>(box[axis].size());
    strided.offset += box[axis].begin * stride;
    if (strided.levels.empty() && strided.run == stride) {
      strided.run *= count;
    } else if (count > 1) {
      strided.levels.insert(strided.levels.begin(), {count, stride});
    }
  }
  return strided;
}

void TiledTensors::Upload(int tensor, const Strided& box, Place to, runtime::Queue& queue,
                          runtime::Staging& staging, runtime::Event* done) const {
  const Home& home = homes_[tensor];
  if (!box.run) return;
  if (home.device) return queue.Copy(*to.buffer, DenseAt(to.offset, box), *home.device, box);
  staging.Upload(queue, *to.buffer, to.offset, home.host, box, done);
}

void TiledTensors::Download(int tensor, const Strided& box, Place from, runtime::Queue& queue,
                            runtime::Staging& staging, runtime::Event* done) const {
  const Home& home = homes_[tensor];
  if (!box.run) return;
  if (home.device) return queue.Copy(*home.device, box, *from.buffer, DenseAt(from.offset, box));
  staging.Download(queue, home.host, box, *from.buffer, from.offset, done);
}

}  // namespace tonnage::plugin
