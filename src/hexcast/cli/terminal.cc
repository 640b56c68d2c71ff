#include "hexcast/cli/terminal.h"

#include <unistd.h>

#include <cstdint>
#include <indicators/progress_bar.hpp>
#include <iostream>

#include "hexcast/base/text.h"

namespace hexcast::cli {

Terminal::Terminal() = default;

Terminal::~Terminal() { clear_bar(); }

void Terminal::clear_bar() {
  if (bar_ != nullptr) std::cerr << "\r\x1b[K" << std::flush;
  bar_ = nullptr;
}

void Terminal::on_progress(const std::string& task, size_t done, size_t total) {
  namespace option = indicators::option;
  if (isatty(STDERR_FILENO) == 0) return;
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
  clear_bar();
  std::cerr << "warning: " << text << '\n';
  warnings_.push_back(text);
}

}  // namespace hexcast::cli
