#include "tonnage/error.hpp"

#include <utility>

namespace tonnage {

Exception::Exception(const std::string& message, const Exception& origin) : Exception(origin) {
  Reword(message);
}

void Exception::Reword(const std::string& message) {
  std::runtime_error::operator=(std::runtime_error(message));
}

OutOfMemory::OutOfMemory(std::string cause, const std::string& remedy, std::uint64_t needed,
                         std::uint64_t available)
    : Exception(cause), needed_bytes(needed), available_bytes(available), cause_(std::move(cause)) {
  Advise(remedy);
}

void OutOfMemory::Advise(const std::string& remedy) { Reword(cause_ + ". " + remedy); }

}  // namespace tonnage
