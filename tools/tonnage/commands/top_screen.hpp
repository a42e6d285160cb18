#pragma once

#include <termios.h>

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

namespace tonnage::cli {

/// The whole terminal, which is given back as it was. Make it before any thread starts, since it
/// takes the signals that would end or stop the process.
class Screen {
 public:
  enum class Event : std::uint8_t { kRedraw, kQuit, kUp, kDown, kPageUp, kPageDown };
  struct Size {
    int rows;
    int columns;
  };

  /// Whether standard output is a terminal that can do this.
  static bool IsAvailable();

  Screen();
  Screen(const Screen&) = delete;
  Screen& operator=(const Screen&) = delete;
  ~Screen();

  static Size size();
  static void Draw(const std::vector<std::string>& lines);
  /// Waits for a key or a signal, and gives kRedraw if none comes in time.
  Event Wait(std::chrono::milliseconds timeout);

 private:
  void Enter();
  void Leave() const;
  Event ReadSignal();
  Event ReadKey();

  int signals_ = -1;
  bool has_keyboard_ = false;
  termios before_{};
};

}  // namespace tonnage::cli
