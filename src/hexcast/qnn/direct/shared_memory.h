#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "hexcast/base/bytes.h"
#include "hexcast/qnn/direct/abi.h"

namespace hexcast::qnn {

/// Blocks of memory that the NPU reads and writes in place. They come from the NPU's driver.
class SharedMemory {
 public:
  /// Returns null on a machine without that driver, which has no NPU.
  static std::shared_ptr<SharedMemory> open();

  /// Warns and returns ordinary memory if the driver has none.
  Bytes allocate(size_t size);
  /// Returns nothing for a buffer outside the blocks.
  std::optional<abi::PlaceInBlock> find(const Bytes& buffer) const;

 private:
  struct Block {
    std::weak_ptr<std::byte> memory;
    size_t size;
    int descriptor;
  };

  void* (*allocate_)(int heap, uint32_t flags, int size) = nullptr;
  void (*free_)(void* memory) = nullptr;
  int (*descriptor_of_)(void* memory) = nullptr;
  std::vector<Block> blocks_;
};

}  // namespace hexcast::qnn
