#include "hexcast/qnn/direct/shared_memory.h"

#include <dlfcn.h>

#include "hexcast/base/error.h"

namespace hexcast::qnn {

SharedMemory share_memory(const Library& library, abi::Handle context, const abi::Tensor& tensor, size_t size) {
  constexpr int kSystemHeap = 25;
  constexpr uint32_t kCached = 1;
  void* driver = dlopen("libcdsprpc.so", RTLD_NOW | RTLD_LOCAL);
  if (driver == nullptr) fail("{}", dlerror());
  const auto allocate = reinterpret_cast<void* (*)(int, uint32_t, int)>(dlsym(driver, "rpcmem_alloc"));
  const auto descriptor_of = reinterpret_cast<int (*)(void*)>(dlsym(driver, "rpcmem_to_fd"));
  if (allocate == nullptr || descriptor_of == nullptr) fail("libcdsprpc.so has no rpcmem_alloc");

  SharedMemory memory = {static_cast<std::byte*>(allocate(kSystemHeap, kCached, static_cast<int>(size))), nullptr};
  if (memory.data == nullptr) fail("the driver could not allocate {}", describe_bytes(size));
  const abi::Memory record = {
      .rank = tensor.rank, .sizes = tensor.sizes, .type = tensor.type, .descriptor = descriptor_of(memory.data)};
  library.call(abi::kMemoryRegister, context, &record, 1, &memory.handle);
  return memory;
}

}  // namespace hexcast::qnn
