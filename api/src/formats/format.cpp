#include "formats/format.hpp"

#include "base/text.hpp"
#include "formats/file_contents.hpp"

namespace tonnage::formats {
namespace {

using namespace std::string_view_literals;

constexpr std::size_t kHeadSize = 1024;

bool Contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

bool HasAt(std::string_view text, std::size_t offset, std::string_view part) {
  return text.size() >= offset && text.substr(offset).starts_with(part);
}

// The start of the file in lower case, without a byte order mark or leading blanks.
std::string HeadAsText(const MappedFile& file) {
  std::string_view head = file.bytes().substr(0, kHeadSize);
  if (head.starts_with("\xef\xbb\xbf")) head.remove_prefix(3);
  head.remove_prefix(std::min(head.find_first_not_of(" \t\r\n"), head.size()));
  return Lowercase(head);
}

// A GraphDef starts with field 1 as a message, where ONNX has its version as a number. A
// SavedModel has that number, 1, and then field 2 as a long message.
bool IsTensorFlowProtobuf(const MappedFile& file) {
  const std::string_view bytes = file.bytes();
  if (bytes.starts_with("\x08\x01\x12")) return true;
  return bytes.starts_with('\n') && (Contains(bytes.substr(0, kHeadSize), "Placeholder") ||
                                     Lowercase(file.name()).ends_with(".pb"));
}

// What another framework's file is, and how to get a model from it. Empty if it is none.
std::string_view DescribeForeign(const MappedFile& file) {
  const std::string_view bytes = file.bytes();
  const std::string_view head = bytes.substr(0, kHeadSize);
  const bool is_zip = bytes.starts_with("PK\x03\x04");
  const bool is_pickle = bytes.size() > 2 && bytes[0] == '\x80' && bytes[1] >= 2 && bytes[1] <= 5;
  if (is_pickle || (is_zip && (Contains(head, ".pkl") || Contains(head, "/data/")))) {
    return "a PyTorch checkpoint. Export the model with torch.onnx.export";
  }
  if (bytes.starts_with("\x89HDF") || (is_zip && Contains(head, "metadata.json"))) {
    return "a Keras (TensorFlow) model. Convert it with tf2onnx or OpenVINO's ovc";
  }
  if (is_zip) return "a zip archive. Unpack it and give the .onnx or .xml file";
  if (bytes.starts_with("\x1f\x8b")) return "a gzip archive. Unpack it first";
  if (HasAt(bytes, 4, "TFL3")) return "a TensorFlow Lite model. Convert it with OpenVINO's ovc";
  if (HasAt(bytes, 4, "ORTM")) return "in ONNX Runtime's own format. Give the .onnx file";
  if (bytes.starts_with("GGUF")) return "a GGUF model. Export the original model to ONNX";
  if (HasAt(bytes, 4, "\0\0\0\0{"sv)) {
    return "a safetensors file, which has weights but no graph. Export the model to ONNX";
  }
  if (IsTensorFlowProtobuf(file)) {
    return "a TensorFlow model. Convert it with tf2onnx or OpenVINO's ovc";
  }
  return {};
}

}  // namespace

void RejectFailedDownload(const MappedFile& file) {
  const std::string head = HeadAsText(file);
  if (head.starts_with("version https://git-lfs")) {
    RejectFile(
        file,
        "'{}' is a Git LFS pointer, not the file itself. Run 'git lfs pull' in its repository");
  }
  if (head.starts_with('<') && (Contains(head, "<!doctype html") || Contains(head, "<html"))) {
    RejectFile(file, "'{}' is an HTML page. Download the file again from its raw link");
  }
}

Format DetectFormat(const MappedFile& file) {
  const std::string_view bytes = file.bytes();
  if (bytes.empty()) RejectFile(file, "'{}' is empty. Download or export it again");
  if (bytes.starts_with(kExportMagic)) return Format::kExport;
  RejectFailedDownload(file);
  const std::string head = HeadAsText(file);
  const bool is_utf16 = bytes.starts_with("\xff\xfe<\0"sv) || bytes.starts_with("\xfe\xff\0<"sv);
  if (is_utf16 || head.starts_with("<?") || head.starts_with("<net") || head.starts_with("<!")) {
    return Format::kIr;
  }
  if (const auto foreign = DescribeForeign(file); !foreign.empty()) {
    RejectFile<Unsupported>(file, "Tonnage reads ONNX and OpenVINO IR, but '{}' is {}", foreign);
  }
  const std::string name = Lowercase(file.name());
  if (name.ends_with(".bin") && !bytes.starts_with('\x08')) {
    RejectFile(file, "'{}' looks like the weights of an IR model. Give the .xml file beside it");
  }
  return name.ends_with(".xml") ? Format::kIr : Format::kOnnx;
}

}  // namespace tonnage::formats
