#include "hexcast/runtime/platform.h"

#include <map>

namespace hexcast::runtime {

Platform loading_once(Platform platform) {
  const auto loaded = std::make_shared<std::map<const std::byte*, std::shared_ptr<qnn::LoadedBinary>>>();
  platform.load = [loaded, load = platform.load](const pte::QnnDelegate& delegate) {
    std::shared_ptr<qnn::LoadedBinary>& binary = (*loaded)[delegate.context_binary.data()];
    if (binary == nullptr) binary = load(delegate);
    return binary;
  };
  return platform;
}

std::vector<Bytes> allocate_together(const std::function<Bytes(size_t)>& allocate, const std::vector<size_t>& sizes) {
  // This is the width of the NPU's vectors.
  constexpr int64_t kAlignment = 128;
  const auto padded = [](size_t size) { return static_cast<size_t>(round_up(static_cast<int64_t>(size), kAlignment)); };
  size_t total = 0;
  for (const size_t size : sizes) total += padded(size);
  Bytes block = allocate(total);
  std::fill_n(block.mutable_data(), total, std::byte{0});

  std::vector<Bytes> parts;
  size_t offset = 0;
  for (const size_t size : sizes) {
    parts.push_back(block.slice(offset, size));
    offset += padded(size);
  }
  return parts;
}

}  // namespace hexcast::runtime
