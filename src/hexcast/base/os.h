#pragma once

#include <chrono>
#include <cstdio>
#include <functional>
#include <vector>

#include "hexcast/base/file.h"

// All that hexcast asks of the operating system, beyond the C++ standard library. A host for another system implements
// this header, as base/os/ does for Linux.

namespace hexcast::os {

/// Says why the last call of this thread failed.
std::string last_error();

// Files. A function that returns a descriptor returns -1 if it fails.

Bytes map_read_only(const Path& path);
/// The deleter of a mapped file's bytes.
struct Unmapper {
  size_t size;
  void operator()(std::byte* data) const;
};
/// Call this only on a part of a mapped file.
void release_pages(const std::byte* data, size_t size);
/// Creates or empties a file, and does not follow a link.
int create_file(const Path& path);
bool write_at(int file, uint64_t offset, std::string_view data);
bool close(int descriptor);
/// Returns what all paths of one file have in common, or nothing if there is no such file.
std::optional<std::pair<uint64_t, uint64_t>> file_id(const Path& path);
/// Whether the text matches a pattern with *, ? and [].
bool matches_pattern(const std::string& pattern, const std::string& text);

/// Creates a private folder whose path begins with the prefix. Returns an empty path if it fails.
Path create_unique_folder(const Path& prefix);
void remove_folder_if_empty(const Path& folder);
int open_folder(const Path& folder);
/// A lock is between processes, and ends with the process that holds it.
void lock(int folder);
bool try_lock(int folder);
void unlock(int folder);

// Memory and processors.

/// The machine's memory in bytes, or the container's limit if that is lower.
uint64_t usable_memory();
void prefer_huge_pages(std::byte* memory, size_t size);
void release_free_memory();
void fill_allocations_with_zeros(bool is_on);
int usable_cores();
bool has_arm_dot_product();

// Shared libraries.

/// Returns null if it fails. `library_error` then says why.
void* open_library(const Path& file);
std::string library_error();
void* find_symbol(void* library, const char* name);
bool can_open_library(const Path& file);
/// The shared library that holds this code, or nothing if the code is linked into the program.
std::optional<Path> own_library();
Path own_program();

// This process, and its standard streams.

int process_id();
/// The function runs in the child of every later fork.
void call_after_fork(void (*function)());
/// The handler gets each signal that asks the program to end, unless the caller has made the program ignore it.
/// A write past the limit of a file's size then fails, and no longer ends the program.
void handle_stop_signals(void (*handler)(int));
bool is_terminal(std::FILE* stream);
/// Whether a read of standard input would return at once, after waiting at most so long.
bool has_input(std::chrono::milliseconds wait);
/// Reads without buffering. Returns nothing at the end.
std::optional<char> read_input();
void wait_until_input_closes();
/// Returns a stream to standard output, and sends all other writes to standard output to standard error.
std::FILE* take_standard_output();

// Other processes.

std::chrono::nanoseconds processor_time(int process);
/// Describes the signal that ended a process.
std::string describe_signal(int number);
bool is_kill_signal(int number);
/// Runs a write to a pipe, which then fails if the reader is gone, and does not end this process.
int write_to_pipe(const std::function<int()>& write);

/// A program from PATH, which runs without a shell, with its standard output and standard error in one stream.
/// The destructor kills it with its children. Unlike ChildProcess, it does not wait for those to end.
class Program {
 public:
  /// Without `takes_input`, its standard input is empty.
  Program(const std::vector<std::string>& command, bool takes_input);
  ~Program();
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;

  /// Returns nothing while the program runs. Afterwards it returns what went wrong, or an empty string on success.
  const std::optional<std::string>& outcome();
  /// Returns the available output, after waiting briefly for some.
  std::string read_some() const;
  /// Sends as much as fits without waiting, and removes that from `input`.
  void write_some(std::string_view& input) const;

 private:
  int process_ = 0;
  int input_ = -1;
  int output_ = -1;
  std::optional<std::string> fault_;
};

}  // namespace hexcast::os
