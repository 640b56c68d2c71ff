#pragma once

#include <cstddef>
#include <set>
#include <string>

namespace hexcast {

/// The library prints nothing. While a Listener lives, it hears what the thread that made it is doing.
class Listener {
 public:
  Listener();
  virtual ~Listener();
  Listener(const Listener&) = delete;
  Listener& operator=(const Listener&) = delete;

  virtual void on_progress(const std::string& task, size_t done, size_t total) = 0;
  virtual void on_warning(const std::string& text) = 0;

 private:
  friend void warn(const std::string& text);

  Listener* outer_;
  std::set<std::string> heard_;
};

/// A listener hears each text once.
void warn(const std::string& text);

/// While it lives, the tasks of this thread are not reported, as they are the parts of a larger one.
class Unreported {
 public:
  Unreported();
  ~Unreported();
  Unreported(const Unreported&) = delete;
  Unreported& operator=(const Unreported&) = delete;
};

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
