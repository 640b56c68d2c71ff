#pragma once

#include "hexcast/base/file.h"
#include "hexcast/base/serialize.h"

namespace hexcast {

/// Names a sequence of values by their contents, in 128 bits. It guards against chance, not against an adversary.
class Digest {
 public:
  Digest() = default;
  /// The topic keeps apart equal values that mean different things.
  explicit Digest(std::string_view topic) { add(topic); }

  template <class... Values>
  Digest& add(const Values&... values) {
    (send(*this, values), ...);
    return *this;
  }

  /// By its size and its time of change, for a program or a library that is too large to read each time.
  Digest& add_stamp(const Path& file);

  /// 32 hexadecimal digits.
  std::string text() const;

  void write(std::span<const std::byte> data);

 private:
  /// Short writes as they are, and long ones as their hashes.
  std::string summary_;
};

}  // namespace hexcast
