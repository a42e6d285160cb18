#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tonnage/keys.hpp"

namespace tonnage::cli {

/// How an image file becomes a tensor.
struct ImageOptions {
  bool bgr = false;
  std::vector<double> mean;   ///< one value, or one a channel
  std::vector<double> scale;  ///< divides what is left
};

struct BenchOptions {
  std::string api;
  std::string data_shape;
  std::vector<std::string> config_files;
  std::optional<std::uint64_t> iterations;
  std::optional<double> seconds;
  std::optional<std::int64_t> prompt;  ///< tokens
  int percentile = 50;
  bool device_memory = false;
  bool perf_counts = false;
  bool no_warmup = false;
};

/// The command line. Each subcommand reads the part that it offers.
struct Options {
  std::vector<std::string> models;
  std::string device = "AUTO";
  std::vector<std::string> shapes;
  std::optional<std::size_t> batch;
  Config config;  ///< -c, and the flags that stand for config keys
  bool json = false;

  std::vector<std::string> inputs;
  bool random_inputs = false;
  ImageOptions image;
  std::string output;

  bool layers = false;
  std::string report_file;
  std::string trace_file;

  BenchOptions bench;
  double interval = 1;  ///< seconds between the pictures of `top`
};

}  // namespace tonnage::cli
