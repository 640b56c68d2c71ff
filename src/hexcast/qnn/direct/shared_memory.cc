#include "hexcast/qnn/direct/shared_memory.h"

#include <utility>

#include "hexcast/base/os.h"
#include "hexcast/base/progress.h"
#include "hexcast/base/text.h"

namespace hexcast::qnn {
namespace {

template <class Function>
void look_up(void* library, const char* name, Function& function) {
  function = reinterpret_cast<Function>(os::find_symbol(library, name));
}

}  // namespace

std::shared_ptr<SharedMemory> SharedMemory::open() {
  void* driver = os::open_library("libcdsprpc.so");
  if (driver == nullptr) return nullptr;
  auto memory = std::make_shared<SharedMemory>();
  look_up(driver, "rpcmem_alloc", memory->allocate_);
  look_up(driver, "rpcmem_free", memory->free_);
  look_up(driver, "rpcmem_to_fd", memory->descriptor_of_);
  return memory;
}

Bytes SharedMemory::allocate(size_t size) {
  constexpr int kSystemHeap = 25;
  constexpr uint32_t kCached = 1;
  const bool is_possible =
      allocate_ != nullptr && free_ != nullptr && descriptor_of_ != nullptr && std::in_range<int>(size);
  void* start = is_possible ? allocate_(kSystemHeap, kCached, static_cast<int>(size)) : nullptr;
  if (start == nullptr) {
    warn(format("the NPU's driver cannot share {}, so each call copies its tensors", describe_bytes(size)));
    return Bytes::allocate(size);
  }
  const std::shared_ptr<std::byte> memory(static_cast<std::byte*>(start), free_);
  std::erase_if(blocks_, [](const Block& block) { return block.memory.expired(); });
  blocks_.push_back({memory, size, descriptor_of_(start)});
  return {memory, size};
}

std::optional<abi::PlaceInBlock> SharedMemory::find(const Bytes& buffer) const {
  for (const Block& block : blocks_) {
    const std::shared_ptr<std::byte> start = block.memory.lock();
    const uintptr_t offset = reinterpret_cast<uintptr_t>(buffer.data()) - reinterpret_cast<uintptr_t>(start.get());
    if (start != nullptr && offset < block.size && buffer.size() <= block.size - offset)
      return abi::PlaceInBlock{.block_size = block.size, .descriptor = block.descriptor, .offset = offset};
  }
  return std::nullopt;
}

}  // namespace hexcast::qnn
