#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "core/plugin.hpp"
#include "tonnage/process.hpp"

namespace tonnage {

/// Which plugin library serves which family of devices. Libraries are opened at first use, and
/// stay open, since networks may outlive their Core. Thread-safe.
class PluginRegistry {
 public:
  struct Target {
    IPlugin& plugin;
    std::string device;  ///< as the plugin names it
  };

  /// An empty path means plugins.xml beside this library, which need not exist.
  explicit PluginRegistry(const std::string& plugins_xml);

  void Register(const std::string& library, const std::string& family);
  /// Throws InvalidArgument, listing the devices that are present.
  Target Find(const std::string& device);
  /// Each once. Throws DeviceError if none is registered.
  std::vector<IPlugin*> All();
  std::vector<std::string> Devices();

 private:
  IPlugin& Open(const std::string& library);
  /// Throws in a forked child, which may have inherited the mutex locked.
  std::unique_lock<std::recursive_mutex> Lock();

  const bool made_in_forked_child_ = IsForkedChild();
  std::recursive_mutex mutex_;
  std::string list_path_;
  std::map<std::string, std::string> libraries_;             // by family
  std::map<std::string, std::unique_ptr<IPlugin>> plugins_;  // by library
};

}  // namespace tonnage
