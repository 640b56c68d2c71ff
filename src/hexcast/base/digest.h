#pragma once

#include "hexcast/base/file.h"
#include "hexcast/base/serialize.h"

namespace hexcast {

/// A 128-bit hash of a sequence of values. It guards against accidental collisions, not against an adversary.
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

  /// Adds a file's size and modification time, for a program or a library that is too large to hash each time.
  Digest& add_stamp(const Path& file);

  /// Returns the hash as 32 hexadecimal digits.
  std::string text() const;

  void write(std::span<const std::byte> data);

 private:
  /// The data so far: short writes verbatim, and long writes as their hashes.
  std::string summary_;
};

}  // namespace hexcast
