// Runs many models in one process, since opening a device takes longer than a small model does.
//
//     case_runner DEVICE
//
// Each line of standard input asks for one inference: MODEL, FOLDER and any KEY=VALUE, separated by
// tabs. FOLDER holds input_0, ... and receives output_0, ...; each is a line such as "f32 [2,3]"
// and then the elements. The answer is one line: "done", "unsupported", "invalid" or "error", and
// after a space the message.

#include <algorithm>
#include <fstream>
#include <iostream>
#include <sstream>
#include <tonnage/tonnage.hpp>

namespace {

tonnage::Blob::Ptr ReadTensor(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  std::string type_name, shape;
  file >> type_name >> shape;
  const auto type = tonnage::ParseElementType(type_name);
  if (!type) throw std::runtime_error("Cannot read " + path);
  auto blob = tonnage::Blob::Create(*type, tonnage::ToShape(tonnage::ParsePartialShape(shape)));
  file.ignore().read(blob->data<char>(), static_cast<std::streamsize>(blob->byteSize()));
  if (!file) throw std::runtime_error(path + " is too short");
  return blob;
}

void WriteTensor(const std::string& path, const tonnage::Blob& blob) {
  std::ofstream file(path, std::ios::binary);
  file << tonnage::ToString(blob.element_type()) << ' ' << tonnage::ToString(blob.shape()) << '\n';
  file.write(blob.data<char>(), static_cast<std::streamsize>(blob.byteSize()));
}

void Run(tonnage::Core& core, const std::string& device, const std::string& line) {
  std::istringstream fields(line);
  std::string model, folder;
  std::getline(fields, model, '\t');
  std::getline(fields, folder, '\t');
  tonnage::Config config;
  for (std::string key; std::getline(fields, key, '=');) std::getline(fields, config[key], '\t');

  const auto network = core.LoadNetwork(model, device, config);
  auto request = network.CreateInferRequest();
  for (std::size_t i = 0; i < network.inputs().size(); ++i) {
    request.SetInput(i, ReadTensor(folder + "/input_" + std::to_string(i)));
  }
  request.Infer();
  for (std::size_t i = 0; i < network.outputs().size(); ++i) {
    WriteTensor(folder + "/output_" + std::to_string(i), *request.GetOutput(i));
  }
}

void Answer(const char* status, std::string message) {
  std::ranges::replace(message, '\n', ' ');
  std::cout << status << ' ' << message << '\n' << std::flush;
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string device = argc > 1 ? argv[1] : "AUTO";
  tonnage::Core core;
  for (std::string line; std::getline(std::cin, line);) {
    try {
      Run(core, device, line);
      Answer("done", "");
    } catch (const tonnage::Unsupported& error) {
      Answer("unsupported", error.what());
    } catch (const tonnage::InvalidArgument& error) {
      Answer("invalid", error.what());
    } catch (const std::exception& error) {
      Answer("error", error.what());
    }
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
