// An entry is one file: a checksum of the file's name and of the rest, and then the value as serialize.h writes it.

#include "hexcast/base/cache.h"

#include <xxhash.h>

#include <algorithm>
#include <charconv>
#include <utility>

#include "hexcast/base/error.h"
#include "hexcast/base/os.h"
#include "hexcast/base/progress.h"

namespace hexcast {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kVersionFolder = "v1";
constexpr std::string_view kExtension = ".entry";
constexpr uint32_t kDefaultMegabytes = 5000;

using Checksum = XXH64_hash_t;

Checksum seed_of(const Path& entry) {
  const std::string name = entry.filename().string();
  return XXH3_64bits(name.data(), name.size());
}

/// Buffers short writes, to save system calls.
class EntryFile {
 public:
  explicit EntryFile(const Path& path) : file_(path) {
    XXH3_INITSTATE(&checksum_);
    XXH3_64bits_reset_withSeed(&checksum_, seed_of(path));
  }

  void write(std::string_view data) {
    constexpr size_t kGathered = 1 << 16;
    if (pending_.size() + data.size() <= kGathered) {
      pending_ += data;
      return;
    }
    append(std::exchange(pending_, {}));
    append(data);
  }

  void commit() {
    append(pending_);
    std::string header;
    append_raw(header, XXH3_64bits_digest(&checksum_));
    file_.write_at(0, header);
    file_.commit();
  }

 private:
  void append(std::string_view data) {
    XXH3_64bits_update(&checksum_, data.data(), data.size());
    file_.write_at(size_, data);
    size_ += data.size();
  }

  XXH3_state_t checksum_ = {};
  OutputFile file_;
  uint64_t size_ = sizeof(Checksum);
  std::string pending_;
};

}  // namespace

Cache Cache::of_user() {
  uint32_t megabytes = kDefaultMegabytes;
  if (const std::string limit = from_environment("HEXCAST_CACHE_MB"); !limit.empty()) {
    const auto [end, error] = std::from_chars(limit.data(), limit.data() + limit.size(), megabytes);
    if (error != std::errc() || *end != '\0')
      throw UsageError(format("HEXCAST_CACHE_MB needs a whole number of megabytes, but is {}", limit));
  }
  Path root = from_environment("XDG_CACHE_HOME");
  if (!root.is_absolute()) root = Path(from_environment("HOME")) / ".cache";
  if (!root.is_absolute()) return {};
  return {root / "hexcast" / kVersionFolder, uint64_t{megabytes} * 1'000'000};
}

void Cache::remember_file(const Digest& key, const Path& file, const std::function<void()>& write) const {
  if (const std::optional<Bytes> known = find<Bytes>(key)) return write_file(file, known->text());
  write();
  if (is_on()) store(key, map_file(file));
}

Bytes Cache::Reader::take(size_t size) {
  Bytes taken = rest.slice(0, size);
  rest = rest.slice(size);
  return taken;
}

void Cache::Reader::read(std::span<std::byte> data) { std::copy_n(take(data.size()).data(), data.size(), data.data()); }

Path Cache::path_of(Digest key) const {
  // Another build of hexcast may compute other results.
  static const std::string code = Digest().add_stamp(os::own_library().value_or(os::own_program())).text();
  return folder_ / format("{}{}", key.add(code).text(), kExtension);
}

std::optional<Cache::Reader> Cache::open(const Digest& key) const {
  if (!is_on()) return std::nullopt;
  const Path path = path_of(key);
  try {
    const Bytes file = map_file(path);
    const Bytes value = file.slice(sizeof(Checksum));
    if (file.read<Checksum>(0) != XXH3_64bits_withSeed(value.data(), value.size(), seed_of(path))) return std::nullopt;
    std::error_code ignored;
    last_write_time(path, fs::file_time_type::clock::now(), ignored);
    return Reader{value};
  } catch (const Error&) {
    return std::nullopt;
  }
}

void Cache::save(const Digest& key, const std::function<void(Writer&)>& describe) const {
  if (!is_on()) return;
  uint64_t size = sizeof(Checksum);
  Writer counter = {[&](std::span<const std::byte> data) { size += data.size(); }};
  describe(counter);
  if (size > most_bytes_) return;

  // The folder is private, as the entries hold the user's weights.
  std::error_code ignored;
  if (create_directories(folder_, ignored)) permissions(folder_, fs::perms::owner_all, ignored);
  make_room(size);
  try {
    EntryFile file(path_of(key));
    Writer writer = {[&](std::span<const std::byte> data) {
      file.write({reinterpret_cast<const char*>(data.data()), data.size()});
    }};
    describe(writer);
    file.commit();
  } catch (const Error&) {
    warn(
        format("cannot write to the cache in {}, so the next run repeats this work; XDG_CACHE_HOME moves the cache, "
               "and {} turns it off",
               folder_.string(), spelled("no_cache")));
  }
}

void Cache::make_room(uint64_t bytes) const {
  // The age limit also evicts the entries of earlier hexcast builds, and the partial files of killed runs.
  constexpr auto kLongestIdle = std::chrono::days(30);
  struct Entry {
    Path path;
    fs::file_time_type used;
    uint64_t size;
  };
  std::vector<Entry> entries;
  std::error_code unreadable;
  for (fs::directory_iterator each(folder_, unreadable); each != fs::directory_iterator(); each.increment(unreadable)) {
    if (each->path().extension() != kExtension && each->path().extension() != ".tmp") continue;
    std::error_code gone;
    const Entry entry = {each->path(), each->last_write_time(gone), each->file_size(gone)};
    if (gone) continue;
    entries.push_back(entry);
    bytes += entry.size;
  }
  std::ranges::sort(entries, {}, &Entry::used);
  const auto long_ago = fs::file_time_type::clock::now() - kLongestIdle;
  for (const Entry& entry : entries) {
    if (bytes <= most_bytes_ && entry.used > long_ago) break;
    remove(entry.path, unreadable);
    bytes -= entry.size;
  }
}

}  // namespace hexcast
