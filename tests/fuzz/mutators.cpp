#include "mutators.hpp"

#include <array>
#include <cstring>
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>
#include <vector>

#include "formats/archive/archive.hpp"

namespace tonnage::fuzz {
namespace {

std::int64_t AwkwardInteger(Random& random) {
  constexpr std::array<std::int64_t, 9> kLimits = {
      INT64_MIN, INT32_MIN, 1 << 12, 1 << 16, 1 << 24, INT32_MAX, 1LL << 32, 1LL << 43, INT64_MAX};
  if (random() % 3 == 0) return kLimits[random() % kLimits.size()];
  return static_cast<std::int64_t>(random() % 12) - 3;
}

struct Span {
  std::size_t start, size;
};

// The first run of these characters at or after a random place.
Span RandomRun(const std::string& text, const char* characters, Random& random) {
  const auto start = std::min(text.find_first_of(characters, random() % text.size()), text.size());
  return {start, std::min(text.find_first_not_of(characters, start), text.size()) - start};
}

Span RandomQuotedValue(const std::string& text, Random& random) {
  const auto quote = text.find("=\"", random() % text.size());
  const auto end = quote == std::string::npos ? quote : text.find('"', quote + 2);
  return end == std::string::npos ? Span{0, 0} : Span{quote + 2, end - quote - 2};
}

std::vector<std::string> SplitFields(const std::string& message) {
  std::vector<std::string> fields;
  protozero::pbf_reader reader(message);
  for (std::size_t start = 0; reader.next(); start += fields.back().size()) {
    reader.skip();
    fields.push_back(message.substr(start, message.size() - reader.length() - start));
  }
  return fields;
}

std::string MutatedField(const std::string& field, Random& random) {
  protozero::pbf_reader reader(field);
  reader.next();
  const auto tag = reader.tag();
  std::string result;
  protozero::pbf_writer writer(result);
  if (reader.wire_type() == protozero::pbf_wire_type::varint) {
    writer.add_int64(tag, AwkwardInteger(random));
  } else if (reader.wire_type() == protozero::pbf_wire_type::length_delimited) {
    std::string inner = reader.get_string();
    MutateProtobuf(inner, random);
    writer.add_string(tag, inner);
  }
  return result;
}

}  // namespace

void MutateText(std::string& text, Random& random) {
  if (text.empty()) return;
  if (random() % 3 == 0) {
    const Span from = RandomQuotedValue(text, random);
    const Span to = RandomQuotedValue(text, random);
    text.replace(to.start, to.size, text.substr(from.start, from.size));
  } else {
    const Span number = RandomRun(text, "-0123456789", random);
    text.replace(number.start, number.size, std::to_string(AwkwardInteger(random)));
  }
}

void MutateProtobuf(std::string& message, Random& random) {
  if (message.empty()) return;
  std::vector<std::string> fields;
  try {
    fields = SplitFields(message);
  } catch (const protozero::exception&) {
    return MutateInteger(message, 0, random);
  }
  // Longer fields are chosen more often, since they hold the graph.
  std::size_t place = random() % message.size();
  auto field = fields.begin();
  for (; place >= field->size(); ++field) place -= field->size();
  const auto choice = random() % 32;
  *field = choice == 0 ? "" : choice == 1 ? *field + *field : MutatedField(*field, random);
  message.clear();
  for (const std::string& each : fields) message += each;
}

void MutateExport(std::string& file, Random& random) {
  using namespace archive;
  Header header;
  constexpr std::size_t kHeaderOffset = kManifestOffset - sizeof header;
  if (file.size() < kManifestOffset) return;
  std::memcpy(&header, &file[kHeaderOffset], sizeof header);
  if (header.manifest_bytes > file.size()) return;
  std::string manifest = file.substr(kManifestOffset, header.manifest_bytes);
  const std::string weights =
      file.substr(std::min(Aligned(kManifestOffset + manifest.size()), file.size()));
  MutateProtobuf(manifest, random);
  file.resize(kManifestOffset);
  file += manifest;
  file.resize(Aligned(file.size()));
  file += weights;
  header.manifest_bytes = manifest.size();
  header.total_bytes = file.size();
  std::memcpy(&file[kHeaderOffset], &header, sizeof header);
}

void MutateInteger(std::string& bytes, std::size_t first, Random& random) {
  const std::int64_t value = AwkwardInteger(random);
  if (first > bytes.size() || bytes.size() - first < sizeof value) return;
  const std::size_t places = (bytes.size() - first - sizeof value) / 4 + 1;
  std::memcpy(&bytes[first + 4 * (random() % places)], &value, sizeof value);
}

}  // namespace tonnage::fuzz
