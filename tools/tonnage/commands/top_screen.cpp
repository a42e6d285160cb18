#include "commands/top_screen.hpp"

#include <poll.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string_view>
#include <system_error>

#include "terminal.hpp"

namespace tonnage::cli {
namespace {

// The other screen, no cursor, and no wrapping of long lines; and the reverse.
constexpr const char* kEnter = "\033[?1049h\033[?25l\033[?7l";
constexpr const char* kLeave = "\033[?7h\033[?25h\033[?1049l";

void Send(const std::string& text) {
  std::fputs(text.c_str(), stdout);
  std::fflush(stdout);
}

/// A terminal would print the rest of a long line in its last column. Colours take no room.
std::string Crop(std::string_view line, int columns) {
  std::string kept;
  bool in_colour = false;
  for (const char byte : line) {
    in_colour = in_colour || byte == '\033';
    if (!in_colour) columns -= static_cast<int>(Width({&byte, 1}));
    if (in_colour || columns >= 0) kept += byte;
    in_colour = in_colour && byte != 'm';
  }
  return kept;
}

}  // namespace

bool Screen::IsAvailable() {
  const char* kind = std::getenv("TERM");
  return isatty(STDOUT_FILENO) != 0 && !(kind && std::string_view(kind) == "dumb");
}

Screen::Screen() {
  sigset_t taken;
  sigemptyset(&taken);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP, SIGWINCH})
    sigaddset(&taken, signal);
  signals_ = signalfd(-1, &taken, SFD_CLOEXEC);
  if (signals_ < 0) throw std::system_error(errno, std::generic_category(), "signalfd");
  sigprocmask(SIG_BLOCK, &taken, nullptr);
  Enter();
}

Screen::~Screen() {
  Leave();
  close(signals_);
}

void Screen::Enter() {
  has_keyboard_ = tcgetattr(STDIN_FILENO, &before_) == 0;
  termios raw = before_;
  raw.c_lflag &= ~(ICANON | ECHO);
  raw.c_cc[VMIN] = 1;
  if (has_keyboard_) tcsetattr(STDIN_FILENO, TCSANOW, &raw);
  Send(kEnter);
}

void Screen::Leave() const {
  Send(kLeave);
  if (has_keyboard_) tcsetattr(STDIN_FILENO, TCSAFLUSH, &before_);
}

Screen::Size Screen::size() {
  winsize window{};
  if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) != 0 || !window.ws_row || !window.ws_col)
    return {24, 80};
  return {window.ws_row, window.ws_col};
}

void Screen::Draw(const std::vector<std::string>& lines) {
  const auto [rows, columns] = size();
  std::string frame = "\033[H";
  for (const std::string& line : lines) {
    frame += &line == &lines.front() ? "\033[K" : "\n\033[K";
    frame += Crop(line, columns);
  }
  if (std::ssize(lines) < rows) frame += "\n\033[J";
  Send(frame);
}

Screen::Event Screen::Wait(std::chrono::milliseconds timeout) {
  std::array<pollfd, 2> sources = {{{signals_, POLLIN}, {STDIN_FILENO, POLLIN}}};
  poll(sources.data(), has_keyboard_ ? 2 : 1, static_cast<int>(timeout.count()));
  if (sources[0].revents) return ReadSignal();
  return sources[1].revents ? ReadKey() : Event::kRedraw;
}

Screen::Event Screen::ReadSignal() {
  signalfd_siginfo signal{};
  if (read(signals_, &signal, sizeof signal) < 0 || signal.ssi_signo == SIGWINCH)
    return Event::kRedraw;
  if (signal.ssi_signo != SIGTSTP) return Event::kQuit;
  Leave();
  raise(SIGSTOP);
  Enter();
  return Event::kRedraw;
}

Screen::Event Screen::ReadKey() {
  std::array<char, 64> buffer{};
  const auto count = read(STDIN_FILENO, buffer.data(), buffer.size());
  if (count <= 0) return Event::kQuit;  // The terminal has gone.
  const std::string_view keys(buffer.data(), count);
  if (keys.find('q') != keys.npos) return Event::kQuit;
  if (keys.ends_with("[A") || keys.ends_with('k')) return Event::kUp;
  if (keys.ends_with("[B") || keys.ends_with('j')) return Event::kDown;
  if (keys.ends_with("[5~")) return Event::kPageUp;
  if (keys.ends_with("[6~") || keys.ends_with(' ')) return Event::kPageDown;
  return Event::kRedraw;
}

}  // namespace tonnage::cli
