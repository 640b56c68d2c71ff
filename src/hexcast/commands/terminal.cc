#include "hexcast/commands/terminal.h"

#include <algorithm>
#include <cstdint>
#include <indicators/progress_bar.hpp>
#include <iostream>

#include "hexcast/base/error.h"
#include "hexcast/base/file.h"
#include "hexcast/base/interrupt.h"
#include "hexcast/base/os.h"

namespace hexcast::commands {
namespace {

constexpr int kRed = 31;
constexpr int kYellow = 33;

std::string label(std::string_view word, int colour) {
  const bool is_plain = !os::is_terminal(stderr) || !from_environment("NO_COLOR").empty();
  return is_plain ? format("{}: ", word) : format("\x1b[1;{}m{}:\x1b[0m ", colour, word);
}

}  // namespace

std::string error_label() { return label("error", kRed); }

void show_graph(std::string_view pass, const std::string& graph) {
  std::cerr << "== after " << pass << '\n' << graph << '\n';
}

Terminal::Terminal(ShowWarning show_warning) : show_warning_(std::move(show_warning)) {}

void Terminal::listen_to(Context& context) {
  context.on_progress = std::bind_front(&Terminal::on_progress, this);
  context.on_warning = std::bind_front(&Terminal::on_warning, this);
}

Terminal::~Terminal() { clear_bar(); }

void Terminal::clear_bar() {
  if (bar_ != nullptr) std::cerr << "\r\x1b[K" << std::flush;
  bar_ = nullptr;
}

void Terminal::on_progress(const std::string& task, size_t done, size_t total) {
  namespace option = indicators::option;
  if (!os::is_terminal(stderr)) return;
  if (done == 0 || done >= total) clear_bar();
  if (done >= total) return;
  if (bar_ == nullptr) {
    bar_ = std::make_unique<indicators::ProgressBar>(option::BarWidth{24}, option::PrefixText{task + " "},
                                                     option::MaxProgress{total}, option::ShowRemainingTime{true},
                                                     option::Stream{std::cerr});
  }
  bar_->set_option(option::PostfixText{format("{}/{}", done, total)});
  bar_->set_progress(done);
}

void Terminal::on_warning(const std::string& text) {
  if (std::ranges::count(warnings_, text) > 0) return;
  clear_bar();
  if (show_warning_) {
    show_warning_(text);
  } else {
    std::cerr << label("warning", kYellow) << text << '\n';
  }
  warnings_.push_back(text);
}

void print(const std::string& text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0)
    fail("cannot write to standard output");
}

std::optional<std::string> read_prompt() {
  const bool is_typed = os::is_terminal(stdin);
  std::string line;
  for (bool has_ended = false; trim(line).empty();) {
    if (has_ended) return std::nullopt;
    if (is_typed) std::cerr << "> " << std::flush;
    for (std::optional<char> byte; byte != '\n' && !has_ended;) {
      // A blocking read would not return on Ctrl-C.
      while (!os::has_input(std::chrono::milliseconds(200))) check_interrupt();
      byte = os::read_input();
      has_ended = !byte;
      if (byte) line += *byte;
    }
    line = std::string(without_byte_order_mark(line));
  }
  return std::string(trim(line));
}

}  // namespace hexcast::commands
