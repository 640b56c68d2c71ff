#pragma once

#include "hexcast/base/file.h"
#include "hexcast/base/temporary_folder.h"

namespace hexcast::qnn {

/// A language model has many binaries of this size, which must not all be in memory at once.
inline bool is_large(const Bytes& binary) { return binary.size() > 100'000'000; }

/// Moves a large binary into a mapped file that has no name.
inline Bytes off_the_heap(Bytes binary) {
  if (!is_large(binary)) return binary;
  const TemporaryFolder folder;
  write_file(folder.path() / "binary", binary.text());
  return map_file(folder.path() / "binary");
}

}  // namespace hexcast::qnn
