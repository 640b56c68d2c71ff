#include "hexcast/device/workspace.h"

#include <xxhash.h>

#include <algorithm>
#include <random>
#include <set>
#include <utility>

namespace hexcast::device {
namespace {

/// Matches the 16 digits of our folders' names, so that nothing else in the root is ever removed.
std::string any_number() { return join(std::vector<std::string>(16, "[0-9a-f]"), ""); }

uint64_t hash_of(const Files& files) {
  uint64_t hash = 0;
  for (const auto& [name, path] : files) {
    const Bytes file = map_file(path);
    hash = XXH3_64bits_withSeed(file.data(), file.size(), XXH3_64bits_withSeed(name.data(), name.size(), hash));
  }
  return hash;
}

}  // namespace

Workspace::Workspace(const Adb& adb) : adb_(adb), root_(adb.options().folder) {
  std::random_device random;
  folder_ = format("{}/run-{:08x}{:08x}", root_, random(), random());
  // The folder of a killed run is removed after a day.
  adb_.shell(format("mkdir -p {} && cd {} && find . -maxdepth 1 -name 'run-{}' -mtime +0 | xargs rm -rf",
                    shell_word(folder_ + "/results"), shell_word(root_), any_number()));
}

Workspace::~Workspace() {
  constexpr double kSeconds = 2;
  try {
    adb_.shell("adb shell", "rm -rf " + shell_word(folder_), {std::min(kSeconds, adb_.options().timeout_seconds)});
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): a later run removes it.
  }
}

bool Workspace::is_whole(const std::string& upload, const Files& files) const {
  const std::vector<std::string> lines =
      adb_.shell(format("cd {} && touch . && stat -c '%s %n' * || true", shell_word(upload)));
  const std::set<std::string> found(lines.begin(), lines.end());
  return std::ranges::all_of(
      files, [&](const auto& file) { return found.contains(format("{} {}", file_size(file.second), file.first)); });
}

void Workspace::push(const Files& files, const std::string& destination) const {
  constexpr size_t kMostAtOnce = 200;
  std::vector<Path> batch;
  for (const auto& [name, path] : files) {
    // adb would push a link as a link.
    const Path real = canonical(path);
    if (real.filename() != name) {
      adb_.push({real}, format("{}/{}", destination, name));
      continue;
    }
    batch.push_back(real);
    if (batch.size() == kMostAtOnce) adb_.push(std::exchange(batch, {}), destination);
  }
  if (!batch.empty()) adb_.push(batch, destination);
}

std::string Workspace::provide(const std::string& kind, const Files& files) const {
  std::string upload = format("{}/{}-{:016x}", root_, kind, hash_of(files));
  if (is_whole(upload, files)) return upload;
  const std::string unfinished = folder_ + "/parcel";
  adb_.shell(format("cd {} && rm -rf {} $(ls -dt {}-{} 2>/dev/null | tail -n +3) && mkdir {}", shell_word(root_),
                    shell_word(upload), kind, any_number(), shell_word(unfinished)));
  push(files, unfinished);
  // Another run may have been quicker.
  adb_.shell(format("if [ -d {1} ]; then rm -rf {0}; else mv {0} {1}; fi", shell_word(unfinished), shell_word(upload)));
  if (!is_whole(upload, files)) throw Fault("the files arrived incomplete on the device", "check its free space");
  return upload;
}

}  // namespace hexcast::device
