#include "hexcast/base/digest.h"

#include <xxhash.h>

#include "hexcast/base/parallel.h"
#include "hexcast/base/shape.h"
#include "hexcast/base/text.h"

namespace hexcast {

Digest& Digest::add_stamp(const Path& file) {
  std::error_code absent;
  return add(file_size(file, absent), last_write_time(file, absent).time_since_epoch().count());
}

std::string Digest::text() const {
  const XXH128_hash_t hash = XXH3_128bits(summary_.data(), summary_.size());
  return format("{:016x}{:016x}", hash.high64, hash.low64);
}

void Digest::write(std::span<const std::byte> data) {
  constexpr int64_t kLongestKept = 64;
  constexpr int64_t kChunk = 4 << 20;
  if (std::ssize(data) <= kLongestKept) {
    summary_.append(reinterpret_cast<const char*>(data.data()), data.size());
    return;
  }
  std::vector<XXH128_hash_t> hashes(divide_up(std::ssize(data), kChunk));
  parallel_for(std::ssize(data), kChunk,
               [&](int64_t begin, int64_t end) { hashes[begin / kChunk] = XXH3_128bits(&data[begin], end - begin); });
  for (const XXH128_hash_t& hash : hashes) append_raw(summary_, hash);
}

}  // namespace hexcast
