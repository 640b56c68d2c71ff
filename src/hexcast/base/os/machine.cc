#include <malloc.h>
#include <sched.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>

#include "hexcast/base/os.h"

namespace hexcast::os {

uint64_t usable_memory() {
  uint64_t bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  for (const char* file : {"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"}) {
    if (uint64_t limit = 0; std::ifstream(file) >> limit) bytes = std::min(bytes, limit);
  }
  return bytes;
}

void prefer_huge_pages(std::byte* memory, size_t size) { madvise(memory, size, MADV_HUGEPAGE); }

// Only the host's programs call these two, and Android's C library has neither.
#ifdef __GLIBC__
void release_free_memory() { malloc_trim(0); }

// glibc fills each allocation with the complement of this byte, unless the byte is 0.
void fill_allocations_with_zeros(bool is_on) { mallopt(M_PERTURB, is_on ? 0xFF : 0); }
#endif

int usable_cores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

#ifdef __aarch64__
bool has_arm_dot_product() { return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0; }
#endif

}  // namespace hexcast::os
