#pragma once

#include <functional>

#include "hexcast/base/digest.h"

namespace hexcast {

/// A disk cache of results, keyed by the digest of their inputs. Any number of threads and processes may share a
/// folder. A damaged entry counts as absent, and one that cannot be written costs only a warning.
class Cache {
 public:
  /// Makes a disabled cache, which stores nothing.
  Cache() = default;
  /// When the cache exceeds `most_bytes`, it evicts the least recently used entries.
  Cache(Path folder, uint64_t most_bytes) : folder_(std::move(folder)), most_bytes_(most_bytes) {}

  /// Returns the user's cache, under XDG_CACHE_HOME or ~/.cache. HEXCAST_CACHE_MB sets its size limit.
  static Cache of_user();

  bool is_on() const { return most_bytes_ > 0; }

  template <class T>
  std::optional<T> find(const Digest& key) const {
    std::optional<Reader> entry = open(key);
    return entry ? std::optional(receive<T>(*entry)) : std::nullopt;
  }

  template <class T>
  void store(const Digest& key, const T& value) const {
    save(key, [&](Writer& writer) { send(writer, value); });
  }

  /// Returns the cached value for this key, or else calls `compute` and caches the result.
  template <class Compute>
  auto remember(const Digest& key, const Compute& compute) const {
    if (auto known = find<decltype(compute())>(key)) return std::move(*known);
    auto value = compute();
    store(key, value);
    return value;
  }

  /// Like `remember`, for a step whose result is one file.
  void remember_file(const Digest& key, const Path& file, const std::function<void()>& write) const;

 private:
  struct Reader {
    Bytes take(size_t size);
    void read(std::span<std::byte> data);

    Bytes rest;
  };

  struct Writer {
    std::function<void(std::span<const std::byte>)> write;
  };

  Path path_of(Digest key) const;
  std::optional<Reader> open(const Digest& key) const;
  void save(const Digest& key, const std::function<void(Writer&)>& describe) const;
  void make_room(uint64_t bytes) const;

  Path folder_;
  uint64_t most_bytes_ = 0;
};

}  // namespace hexcast
