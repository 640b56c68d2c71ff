#include "hexcast/base/bytes.h"

#include <new>

#include "hexcast/base/error.h"
#include "hexcast/base/os.h"

namespace hexcast {

Bytes Bytes::allocate(size_t size) {
  // Large buffers are faster to fill and to read in huge pages.
  constexpr size_t kHugePage = 2 << 20;
  const std::align_val_t alignment{size < kHugePage ? 64 : kHugePage};
  auto* memory = static_cast<std::byte*>(::operator new(size, alignment));
  if (size >= kHugePage) os::prefer_huge_pages(memory, size / kHugePage * kHugePage);
  return {std::shared_ptr<std::byte>(memory, [=](std::byte* data) { ::operator delete(data, alignment); }), size};
}

Bytes Bytes::copy_of(std::string_view text) { return copy_of(text.data(), text.size()); }

Bytes Bytes::copy_of(const void* data, size_t size) {
  Bytes bytes = allocate(size);
  if (size > 0) std::memcpy(bytes.mutable_data(), data, size);
  return bytes;
}

Bytes Bytes::borrow(const void* data, size_t size) {
  return {std::shared_ptr<std::byte>(std::shared_ptr<void>(), static_cast<std::byte*>(const_cast<void*>(data))), size};
}

void Bytes::copy_from(const Bytes& source) {
  if (source.size() != size_) fail("a buffer of {} bytes cannot take {}", size_, source.size());
  if (size_ > 0 && source.data() != data()) std::memmove(mutable_data(), source.data(), size_);
}

void Bytes::release_pages() const {
  if (std::get_deleter<os::Unmapper>(data_) != nullptr) os::release_pages(data(), size_);
}

Bytes Bytes::slice(size_t offset, size_t size) const {
  if (offset > size_ || size > size_ - offset) {
    fail("the data is cut short or damaged: it has {} bytes, and refers to more", size_);
  }
  return {std::shared_ptr<std::byte>(data_, data_.get() + offset), size};
}

}  // namespace hexcast
