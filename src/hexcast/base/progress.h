#pragma once

#include <cstddef>
#include <string>

#include "hexcast/base/context.h"

namespace hexcast {

void warn(const std::string& text);

/// A task of `total` steps. Each step is also a point where Ctrl-C takes effect.
class Progress {
 public:
  Progress(std::string task, size_t total);
  void step();

 private:
  void report() const;

  std::string task_;
  size_t total_;
  size_t done_ = 0;
};

}  // namespace hexcast
