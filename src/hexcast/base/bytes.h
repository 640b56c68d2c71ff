#pragma once

#include <cstddef>
#include <cstring>
#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace hexcast {

/// A run of bytes that keeps its owner (a mapping, a buffer) alive. Copies and slices share the memory.
class Bytes {
 public:
  Bytes() = default;
  Bytes(std::shared_ptr<std::byte> data, size_t size) : data_(std::move(data)), size_(size) {}

  /// Allocates uninitialized memory that is aligned for any SIMD load.
  static Bytes allocate(size_t size);
  static Bytes copy_of(std::string_view text);
  static Bytes copy_of(const void* data, size_t size);

  /// Refers to memory that the caller keeps alive.
  static Bytes borrow(const void* data, size_t size);

  /// Fails unless both have the same size.
  void copy_from(const Bytes& source);

  const std::byte* data() const { return data_.get(); }
  /// Use this only on memory that the caller allocated: mapped files are read-only.
  std::byte* mutable_data() { return data_.get(); }
  size_t size() const { return size_; }
  std::string_view text() const { return {reinterpret_cast<const char*>(data()), size_}; }

  /// If the bytes are a mapped file's, takes them out of the process's memory until they are read again.
  void release_pages() const;

  /// Fails if the range is out of bounds, so a parser is safe even with an offset from a damaged file.
  Bytes slice(size_t offset, size_t size) const;
  Bytes slice(size_t offset) const { return slice(offset, size_ - offset); }

  template <class T>
  T read(size_t offset) const {
    T value;
    std::memcpy(&value, slice(offset, sizeof value).data(), sizeof value);
    return value;
  }

 private:
  std::shared_ptr<std::byte> data_;
  size_t size_ = 0;
};

/// Appends a number in the machine's byte order, which is little-endian on every host and device.
template <class T>
void append_raw(std::string& out, const T& value) {
  out.append(reinterpret_cast<const char*>(&value), sizeof value);
}

}  // namespace hexcast
