// These definitions take the place of glibc's in the whole process, count each call, and pass it on.

#include "counters.h"

#include <dlfcn.h>

#include <cstddef>

namespace hexcast::bench {

Counters& counters() {
  static Counters only;
  return only;
}

namespace {

template <class Function>
Function* next(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

void count_copy(size_t size) { counters().copied_bytes += static_cast<int64_t>(size); }

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier): glibc offers its allocator under these names.
extern "C" {

void* __libc_malloc(size_t size);
void* __libc_calloc(size_t count, size_t size);
void* __libc_realloc(void* memory, size_t size);
void* __libc_memalign(size_t alignment, size_t size);

void* malloc(size_t size) {
  ++counters().allocations;
  return __libc_malloc(size);
}

void* calloc(size_t count, size_t size) {
  ++counters().allocations;
  return __libc_calloc(count, size);
}

void* realloc(void* memory, size_t size) {
  ++counters().allocations;
  return __libc_realloc(memory, size);
}

void* aligned_alloc(size_t alignment, size_t size) {
  ++counters().allocations;
  return __libc_memalign(alignment, size);
}

void* memcpy(void* to, const void* from, size_t size) {
  static auto* const real = next<decltype(memcpy)>("memcpy");
  count_copy(size);
  return real(to, from, size);
}

void* memmove(void* to, const void* from, size_t size) {
  static auto* const real = next<decltype(memmove)>("memmove");
  count_copy(size);
  return real(to, from, size);
}

void* memset(void* to, int value, size_t size) {
  static auto* const real = next<decltype(memset)>("memset");
  count_copy(size);
  return real(to, value, size);
}

}  // extern "C"
// NOLINTEND(bugprone-reserved-identifier)

}  // namespace hexcast::bench
