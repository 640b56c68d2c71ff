// Loads, runs and frees a model on the emulator again and again, and counts what stays behind:
// hexcast-load-cycles MODEL QNN_FOLDER [CYCLES]
//
// The model is a .pte or a bundle. The first cycle is left out of the counts, as it fills tables that last.

#include <link.h>
#include <malloc.h>

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <new>
#include <string_view>

#include "counting_qnn.h"
#include "hexcast/runtime.h"

namespace {

/// The addresses of the runtime library and of its C++ library. Qualcomm's libraries have their own.
std::array<std::pair<uintptr_t, uintptr_t>, 2> own_code = {};
std::atomic<int64_t> own_allocations = 0;
std::atomic<int64_t> own_live_bytes = 0;

/// An allocation by our own code ends in this mark.
constexpr uint64_t kMark = 0x6865786361737421;

void* mark_of(void* memory) { return static_cast<char*>(memory) + malloc_usable_size(memory) - sizeof kMark; }

void* allocate(size_t size, size_t alignment, const void* caller) {
  void* memory = nullptr;
  if (posix_memalign(&memory, alignment, size + sizeof kMark) != 0) throw std::bad_alloc();
  const auto address = reinterpret_cast<uintptr_t>(caller);
  uint64_t mark = 0;
  for (const auto& [begin, end] : own_code) mark = address >= begin && address < end ? kMark : mark;
  std::memcpy(mark_of(memory), &mark, sizeof mark);
  if (mark != 0) {
    ++own_allocations;
    own_live_bytes += static_cast<int64_t>(malloc_usable_size(memory));
  }
  return memory;
}

void release(void* memory) {
  if (memory != nullptr && std::memcmp(mark_of(memory), &kMark, sizeof kMark) == 0)
    own_live_bytes -= static_cast<int64_t>(malloc_usable_size(memory));
  std::free(memory);
}

int note_library(dl_phdr_info* library, size_t, void*) {
  const std::string_view name = library->dlpi_name;
  const bool is_runtime = name.ends_with("libhexcast_runtime.so");
  if (!is_runtime && name.find("libstdc++") == std::string_view::npos) return 0;
  for (int i = 0; i < library->dlpi_phnum; ++i) {
    const ElfW(Phdr) & segment = library->dlpi_phdr[i];
    const uintptr_t begin = library->dlpi_addr + segment.p_vaddr;
    if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X) != 0)
      own_code[is_runtime ? 0 : 1] = {begin, begin + segment.p_memsz};
  }
  return 0;
}

bool cycle_model(const char* path, const hexcast_options& options) {
  hexcast_model* model = nullptr;
  bool is_fine = hexcast_model_load(path, &options, &model) == HEXCAST_OK;
  const hexcast_method* method = hexcast_model_find_method(model, nullptr);
  for (size_t i = 0; is_fine && i < method->input_count; ++i) {
    void* zeros = nullptr;
    is_fine = hexcast_model_buffer(model, nullptr, method->inputs[i].name, &zeros) == HEXCAST_OK;
  }
  is_fine = is_fine && hexcast_model_run(model, nullptr) == HEXCAST_OK;
  hexcast_model_free(model);
  return is_fine;
}

bool cycle_chat(const char* path, const hexcast_options& options) {
  hexcast_chat* chat = nullptr;
  const bool is_fine = hexcast_chat_open(path, &options, nullptr, &chat) == HEXCAST_OK &&
                       hexcast_chat_send(chat, "Hello", 2, nullptr, nullptr, nullptr) == HEXCAST_OK;
  hexcast_chat_free(chat);
  return is_fine;
}

int64_t count_entries(const char* folder) {
  const std::filesystem::directory_iterator entries(folder);
  return std::distance(begin(entries), end(entries));
}

/// What the process holds now.
struct Holdings {
  int64_t handles = hexcast::bench::handle_counts().created - hexcast::bench::handle_counts().freed;
  int64_t own_bytes = own_live_bytes;
  int64_t heap_bytes = static_cast<int64_t>(mallinfo2().uordblks + mallinfo2().hblkhd);
  int64_t files = count_entries("/proc/self/fd");
  int64_t threads = count_entries("/proc/self/task");
};

}  // namespace

void* operator new(size_t size) { return allocate(size, alignof(std::max_align_t), __builtin_return_address(0)); }
void* operator new(size_t size, std::align_val_t alignment) {
  return allocate(size, std::max(static_cast<size_t>(alignment), sizeof(void*)), __builtin_return_address(0));
}
void operator delete(void* memory) noexcept { release(memory); }
void operator delete(void* memory, size_t) noexcept { release(memory); }
void operator delete(void* memory, std::align_val_t) noexcept { release(memory); }
void operator delete(void* memory, size_t, std::align_val_t) noexcept { release(memory); }

int main(int count, char** arguments) try {
  if (count < 3) {
    std::fputs("usage: hexcast-load-cycles MODEL QNN_FOLDER [CYCLES]\n", stderr);
    return 2;
  }
  const long cycles = count > 3 ? std::strtol(arguments[3], nullptr, 10) : 1000;
  dl_iterate_phdr(note_library, nullptr);
  hexcast::bench::handle_counts().folder = arguments[2];
  hexcast_options options = HEXCAST_OPTIONS_INIT;
  options.qnn_libraries = HEXCAST_COUNTING_QNN;
  const auto cycle = std::filesystem::is_directory(arguments[1]) ? cycle_chat : cycle_model;

  if (!cycle(arguments[1], options)) throw std::runtime_error(hexcast_last_error());
  const Holdings before;
  for (long i = 0; i < cycles; ++i) {
    if (!cycle(arguments[1], options)) throw std::runtime_error(hexcast_last_error());
  }
  const Holdings after;
  std::printf(
      R"({"cycles": %ld, "handles_created": %ld, "handles_left": %ld, "own_allocations": %ld, "own_bytes_left": %ld, )"
      R"("heap_bytes_left": %ld, "files_left": %ld, "threads_left": %ld})"
      "\n",
      cycles, hexcast::bench::handle_counts().created, after.handles, own_allocations.load(),
      after.own_bytes - before.own_bytes, after.heap_bytes - before.heap_bytes, after.files - before.files,
      after.threads - before.threads);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
