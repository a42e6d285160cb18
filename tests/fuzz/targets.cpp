// libFuzzer's entry points. TONNAGE_FUZZ_TARGET chooses the parser. An input must be taken, or
// refused with InvalidArgument: any other exception is a finding. No device is opened.

#include <fmt/core.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <sstream>

#include "base/text.hpp"
#include "data/image.hpp"
#include "data/npy.hpp"
#include "formats/model_io.hpp"
#include "graph/tracer.hpp"
#include "mutators.hpp"
#include "tonnage/tonnage.hpp"

extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t max_size);

namespace tonnage::fuzz {
namespace {

// These are relative to the project's root.
constexpr const char* kProfile = "tests/fuzz/seeds/profile/devices.json";
constexpr const char* kExample = "examples/models/digits_cnn.xml";

// For the parsers that take a path.
std::string AsFile(const std::string& contents) {
  static const std::string path = fmt::format("/proc/self/fd/{}", memfd_create("input", 0));
  std::ofstream(path, std::ios::binary) << contents;
  return path;
}

const Core& TheCore() {
  static const Core core;
  return core;
}

const CNNNetwork& Example() {
  static const CNNNetwork network = TheCore().ReadNetwork(kExample);
  return network;
}

// An estimate never carries out the recipes that loading does.
void ReadStartOfEachConstant(const graph::Model& model) {
  const auto inputs = graph::GuessInputs(model);
  if (!inputs) return;
  const graph::Segment segment = graph::Trace(model, *inputs);
  for (const graph::ValueInfo& value : segment.graph.values) {
    std::vector<std::byte> bytes(std::min<std::uint64_t>(value.type.Bytes(), 4096));
    if (value.constant) value.constant->Read({0, bytes.size()}, bytes.data());
  }
}

template <class Reader>
void ReadAndPlan(const Reader& read, bool on_gpu) {
  std::shared_ptr<const graph::Model> model;
  try {
    model = std::make_shared<const graph::Model>(read());
  } catch (const InvalidArgument& error) {
    if (Printable(error.what()) != error.what()) throw Exception("An unescaped message");
    throw;
  }
  ReadStartOfEachConstant(*model);
  TheCore().EstimateMemory(CNNNetwork(model), on_gpu ? "GPU" : "CPU",
                           {{"DEVICE_PROFILE", kProfile}});
}

// The XML, a zero byte, and the weights.
void Ir(const std::string& input) {
  const std::size_t end = std::min(input.find('\0'), input.size());
  const auto bytes = std::as_bytes(std::span(input)).subspan(std::min(end + 1, input.size()));
  const auto weights = graph::Constant::FromBytes({ElementType::u8, {std::ssize(bytes)}},
                                                  {bytes.begin(), bytes.end()});
  ReadAndPlan([&] { return formats::ReadModelFromMemory(input.substr(0, end), weights); }, end % 2);
}

void MutateIr(std::string& input, Random& random) {
  const std::size_t end = std::min(input.find('\0'), input.size());
  if (random() % 3 == 0) return MutateInteger(input, end + 1, random);
  std::string xml = input.substr(0, end);
  MutateText(xml, random);
  input.replace(0, end, xml);
}

void Onnx(const std::string& input) {
  ReadAndPlan([&] { return formats::ReadModelFromMemory(input, std::nullopt); }, input.size() % 2);
}

void Export(const std::string& input) {
  std::istringstream stream(input);
  ReadAndPlan([&] { return formats::ImportModel(stream).model; }, input.size() % 128);
}

void Npy(const std::string& input) {
  if (cli::IsNpy(input)) cli::DecodeNpy(input);
}

void Image(const std::string& input) {
  TensorInfo port;
  port.shape = ToPartialShape(input.size() % 2 ? Shape{1, 3, 5, 7} : Shape{6, 4, 1});
  cli::DecodeImage(input, port, {});
}

void Tuning(const std::string& input) {
  TheCore().EstimateMemory(
      Example(), "GPU",
      {{"DEVICE_PROFILE", kProfile},
       input.starts_with('{') ? Config::value_type("TUNING_FILE", AsFile(input))
                              : Config::value_type("TUNING", input)});
}

void Profile(const std::string& input) {
  TheCore().EstimateMemory(Example(), "AUTO", {{"DEVICE_PROFILE", AsFile(input)}});
}

// A Core opens the libraries that the list names only when it is asked for a device.
void PluginList(const std::string& input) { const Core core(AsFile(input)); }

struct Target {
  void (*run)(const std::string&);
  void (*mutate)(std::string&, Random&);
};

const Target& ChosenTarget() {
  static const std::map<std::string, Target> targets = {{"ir", {Ir, MutateIr}},
                                                        {"onnx", {Onnx, MutateProtobuf}},
                                                        {"export", {Export, MutateExport}},
                                                        {"npy", {Npy, MutateText}},
                                                        {"image", {Image, MutateText}},
                                                        {"tuning", {Tuning, MutateText}},
                                                        {"profile", {Profile, MutateText}},
                                                        {"plugins", {PluginList, MutateText}}};
  static const char* name = std::getenv("TONNAGE_FUZZ_TARGET");
  const auto found = targets.find(name ? name : "");
  if (found == targets.end())
    throw Exception("TONNAGE_FUZZ_TARGET names no target: see scripts/fuzz");
  return found->second;
}

}  // namespace

// Throws if the files above are out of reach, which would otherwise pass for refused inputs.
extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  TheCore().EstimateMemory(Example(), "GPU", {{"DEVICE_PROFILE", kProfile}});
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  try {
    ChosenTarget().run({reinterpret_cast<const char*>(data), size});
  } catch (const InvalidArgument&) {
    // Refused, as most inputs should be.
  }
  return 0;
}

extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size,
                                               std::size_t max_size, unsigned seed) {
  Random random(seed);
  std::string input(reinterpret_cast<const char*>(data), size);
  ChosenTarget().mutate(input, random);
  if (random() % 3 == 0 || input.size() > max_size) return LLVMFuzzerMutate(data, size, max_size);
  return input.copy(reinterpret_cast<char*>(data), max_size);
}

}  // namespace tonnage::fuzz
