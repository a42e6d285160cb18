#pragma once

#include <functional>
#include <iosfwd>
#include <string>

#include "tonnage/export.hpp"

/// What a program around Tonnage may want to do as the library does.
namespace tonnage {

/// Whether this process was forked from one that had opened the OpenCL drivers, which do not
/// survive that. Every call that concerns a device then throws DeviceError, and inherited networks,
/// requests and Blobs are never freed.
TONNAGE_API bool IsForkedChild();
/// Throws that error if so.
TONNAGE_API void RefuseForkedChild();

/// Makes what `write` gives the contents of `path`, all or nothing. The file keeps its permissions,
/// its owner and its symbolic and hard links, and a pipe or a device is written to. Throws
/// InvalidArgument, or what `write` throws.
TONNAGE_API void ReplaceFile(const std::string& path,
                             const std::function<void(std::ostream&)>& write);

}  // namespace tonnage
