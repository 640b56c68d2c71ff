#include "hexcast/base/output_folder.h"

#include <algorithm>
#include <optional>
#include <ranges>

#include "hexcast/base/error.h"
#include "hexcast/base/interrupt.h"
#include "hexcast/base/os.h"
#include "hexcast/base/progress.h"

namespace hexcast {
namespace {

constexpr std::string_view kWorkPrefix = ".hexcast-staging-";

/// Lets one run at a time change the folder. The system releases the lock of a run that is killed.
class FolderLock {
 public:
  explicit FolderLock(const Path& folder) : descriptor_(os::open_folder(folder)) {
    if (descriptor_ < 0) fail("cannot open the folder {}: {}", folder.string(), os::last_error());
    os::lock(descriptor_);
  }
  ~FolderLock() {
    // A forked child would keep the lock past `close`.
    os::unlock(descriptor_);
    os::close(descriptor_);
  }
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;

 private:
  int descriptor_;
};

/// Renames that are undone unless `keep` is reached.
class Renames {
 public:
  Renames() = default;
  ~Renames() {
    std::error_code ignored;
    for (const auto& [from, to] : std::views::reverse(done_)) std::filesystem::rename(to, from, ignored);
  }
  Renames(const Renames&) = delete;
  Renames& operator=(const Renames&) = delete;

  void apply(const Path& from, const Path& to) {
    std::error_code error;
    create_directories(to.parent_path(), error);
    if (!error) std::filesystem::rename(from, to, error);
    if (error) fail("cannot move {} to {}: {}", from.string(), to.string(), error.message());
    done_.emplace_back(from, to);
  }
  /// Leaves the file at `from` too, for a rename to replace it. A file system without hard links gets a plain rename.
  void link(const Path& from, const Path& to) {
    std::error_code error;
    create_directories(to.parent_path(), error);
    create_hard_link(from, to, error);
    if (error) return apply(from, to);
    done_.emplace_back(from, to);
  }
  void keep() { done_.clear(); }

 private:
  std::vector<std::pair<Path, Path>> done_;
};

std::vector<Path> entries_in(const Path& folder) {
  std::error_code ignored;
  return {std::filesystem::directory_iterator(folder, ignored), std::filesystem::directory_iterator()};
}

/// Whether the path exists, even as a broken link.
bool is_taken(const Path& path) {
  std::error_code ignored;
  return exists(symlink_status(path, ignored));
}

std::optional<std::string> name_within(const Path& folder, const Path& file) {
  std::error_code ignored;
  const Path name = relative(absolute(file, ignored), absolute(folder), ignored);
  return stays_inside(name) ? std::optional(name.string()) : std::nullopt;
}

/// Removes the staging folders that are not locked. Only a killed run leaves such a folder behind.
void remove_abandoned_staging(const Path& folder) {
  for (const Path& entry : entries_in(folder)) {
    if (!entry.filename().string().starts_with(kWorkPrefix)) continue;
    const int descriptor = os::open_folder(entry);
    if (descriptor < 0) continue;
    std::error_code ignored;
    if (os::try_lock(descriptor)) remove_all(entry, ignored);
    os::close(descriptor);
  }
}

/// "m_recipe.edited.toml"
Path name_for_edited(const Path& file) {
  for (int number = 1;; ++number) {
    const std::string mark = number == 1 ? "edited" : format("edited{}", number);
    Path name = Path(file).replace_extension(mark + file.extension().string());
    if (!is_taken(name)) return name;
  }
}

/// "a, b, c and 5 more"
std::string some_names(const std::set<std::string>& names) {
  constexpr size_t kMostNamed = 6;
  std::vector<std::string> first(names.begin(), names.end());
  first.resize(std::min(names.size(), kMostNamed));
  return join(first, ", ") + (names.size() > kMostNamed ? format(" and {} more", names.size() - kMostNamed) : "");
}

}  // namespace

OutputFolder::OutputFolder(Path folder, Results results, const std::vector<Path>& inputs)
    : folder_(std::move(folder)), results_(std::move(results)) {
  try {
    open_staging();
    protect(inputs);
  } catch (...) {
    clean_up();
    throw;
  }
}

OutputFolder::~OutputFolder() { clean_up(); }

void OutputFolder::open_staging() {
  for (Path missing = folder_; !missing.empty() && !is_taken(missing); missing = missing.parent_path())
    created_.push_back(missing);
  std::error_code error;
  if (!folder_.empty()) create_directories(folder_, error);
  if (error) fail("cannot create the folder {}: {}", folder_.string(), error.message());

  const FolderLock lock(path("."));
  at_start_ = read_manifest(folder_);
  remove_abandoned_staging(path("."));
  // Staging inside the output folder keeps the files on one file system, so a rename moves them.
  work_folder_ = os::create_unique_folder(folder_ / kWorkPrefix);
  if (work_folder_.empty()) fail("cannot write into the folder {}: {}", folder_.string(), os::last_error());
  work_lock_ = os::open_folder(work_folder_);
  os::try_lock(work_lock_);
  staged_folder_ = work_folder_ / "new";
  create_directory(staged_folder_, error);
  if (error) fail("cannot write into the folder {}: {}", folder_.string(), error.message());
}

void OutputFolder::clean_up() {
  std::error_code ignored;
  if (!work_folder_.empty()) remove_all(std::exchange(work_folder_, {}), ignored);
  if (work_lock_ >= 0) os::close(std::exchange(work_lock_, -1));
  for (const Path& folder : std::exchange(created_, {})) os::remove_folder_if_empty(folder);
}

void OutputFolder::protect(const std::vector<Path>& inputs) {
  const auto add = [&](const Path& file) {
    if (const std::optional<FileId> id = os::file_id(file)) inputs_.emplace(*id, file);
  };
  for (const Path& input : inputs) {
    if (std::error_code ignored; !is_directory(input, ignored)) {
      add(input);
    } else if (os::file_id(input) == os::file_id(path("."))) {
      fail("{}: is an input, whose files the results would replace or join; give {} a folder of its own",
           input.string(), spelled("output_folder"));
    } else {
      std::ranges::for_each(entries_in(input), add);
    }
  }
  for (const std::string& name : present_results()) check_replaceable(name);
}

bool OutputFolder::is_result(const std::string& name) const {
  return std::ranges::count(results_.names, name) > 0 || (results_.is_also && results_.is_also(name));
}

std::set<std::string> OutputFolder::present_results() const {
  std::set<std::string> names(results_.names.begin(), results_.names.end());
  for (const Path& entry : entries_in(path("."))) names.insert(entry.filename().string());
  std::erase_if(names, [&](const std::string& name) { return !is_result(name) || !is_taken(path(name)); });
  return names;
}

const Path* OutputFolder::input_at(const std::string& name) const {
  const std::optional<FileId> id = os::file_id(path(name));
  const auto input = id ? inputs_.find(*id) : inputs_.end();
  return input != inputs_.end() ? &input->second : nullptr;
}

void OutputFolder::check_replaceable(const std::string& name) const {
  if (const Path* input = input_at(name)) {
    fail("{}: is an input, and the result {} would overwrite it; give {} another folder", input->string(),
         path(name).string(), spelled("output_folder"));
  }
  if (std::error_code ignored; is_directory(path(name), ignored))
    fail("cannot write {}: it is a folder; move it, or give {} another folder", path(name).string(),
         spelled("output_folder"));
}

Path OutputFolder::stage(const std::string& name, const std::vector<Path>& made_from) {
  if (!stays_inside(name) || work_folder_.empty()) fail("internal error: the file {} cannot be staged", name);
  check_replaceable(name);
  if (!staged_.contains(name)) staging_order_.push_back(name);
  WrittenFile& file = staged_[name] = {};
  for (const Path& source : made_from) {
    if (const std::optional<std::string> within = name_within(path("."), final_path(source)))
      file.made_from.insert(*within);
  }
  return staged_folder_ / name;
}

Path OutputFolder::final_path(const Path& file) const {
  const Path name = file.lexically_relative(staged_folder_);
  return stays_inside(name) ? path(name) : file;
}

void OutputFolder::discard(const std::string& name) {
  if (staged_.erase(name) == 0) return;
  std::erase(staging_order_, name);
  std::error_code ignored;
  std::filesystem::remove(staged_folder_ / name, ignored);
}

void OutputFolder::check_sources(const Manifest& fresh, const Manifest& current) const {
  for (const auto& [name, file] : fresh) {
    for (const std::string& source : file.made_from) {
      const auto before = at_start_.find(source);
      const auto now = current.find(source);
      const std::string hash_before = before != at_start_.end() ? before->second.hash : "";
      const std::string hash_now = now != current.end() ? now->second.hash : "";
      if (!fresh.contains(source) && hash_before != hash_now) {
        fail("{}: another run replaced it while this one made {} from it; run this command again",
             path(source).string(), name);
      }
    }
  }
}

std::set<std::string> OutputFolder::stale_files(const Manifest& fresh, const Manifest& current) const {
  std::set<std::string> stale;
  const auto is_changed = [&](const std::string& source) {
    const auto written = fresh.find(source);
    if (written == fresh.end()) return stale.contains(source);
    return !current.contains(source) || current.at(source).hash != written->second.hash;
  };
  // Each round follows `made_from` one step further.
  for (size_t count = SIZE_MAX; std::exchange(count, stale.size()) != stale.size();) {
    for (const auto& [name, file] : current) {
      if (fresh.contains(name) || input_at(name) != nullptr) continue;
      if (is_result(name) || std::ranges::any_of(file.made_from, is_changed)) stale.insert(name);
    }
  }
  return stale;
}

void OutputFolder::warn_of_unknown_files(const Manifest& manifest, bool has_replaced_unknown) const {
  std::set<std::string> names = present_results();
  if (has_replaced_unknown) names.insert(results_.derived.begin(), results_.derived.end());
  std::erase_if(names, [&](const std::string& name) {
    return manifest.contains(name) || !is_taken(path(name)) || input_at(name) != nullptr;
  });
  if (names.empty()) return;
  warn(format("{} also holds {}, not from this run; hexcast removes only the files that it has a record of writing",
              folder_.string(), some_names(names)));
}

void OutputFolder::commit() {
  Manifest fresh = staged_;
  std::erase_if(fresh, [&](const auto& entry) { return !is_taken(staged_folder_ / entry.first); });
  std::erase_if(staging_order_, [&](const std::string& name) { return !fresh.contains(name); });
  for (auto& [name, file] : fresh) file.hash = content_hash(staged_folder_ / name);

  std::optional<FolderLock> lock(std::in_place, path("."));
  Manifest manifest = read_manifest(folder_);
  check_sources(fresh, manifest);
  if (manifest.empty() && results_.adopt) manifest = results_.adopt();
  const auto is_edited = [&](const std::string& name) {
    return manifest.contains(name) && content_hash(path(name)) != manifest.at(name).hash;
  };

  // All old files are moved out before any new one is moved in, so even a killed run never mixes old and new.
  // Only the first result stays until the new one replaces it, so that it is never missing.
  std::vector<std::pair<Path, Path>> leaving;
  std::vector<std::string> warnings;
  bool has_replaced_unknown = false;
  for (const std::string& name : std::views::reverse(staging_order_)) {
    if (!is_taken(path(name))) continue;
    check_replaceable(name);
    has_replaced_unknown |= !manifest.contains(name);
    if (is_edited(name)) {
      const Path kept = leaving.emplace_back(path(name), name_for_edited(path(name))).second;
      warnings.push_back(format("{} was edited, so it is kept as {}", path(name).string(), kept.string()));
    } else {
      leaving.emplace_back(path(name), work_folder_ / "old" / name);
    }
  }
  const std::set<std::string> stale = stale_files(fresh, manifest);
  for (const std::string& name : stale) {
    if (!is_edited(name)) {
      leaving.emplace_back(path(name), work_folder_ / "old" / name);
    } else if (is_taken(path(name)) && !is_result(name)) {
      warnings.push_back(format("{} is from an earlier run, but stays because it was edited", path(name).string()));
    }
  }
  if (is_taken(folder_ / kManifestName)) leaving.emplace_back(folder_ / kManifestName, work_folder_ / kManifestName);

  std::erase_if(manifest, [&](const auto& file) { return stale.contains(file.first) || !is_taken(path(file.first)); });
  for (const auto& [name, file] : fresh) manifest[name] = file;
  write_manifest(staged_folder_, manifest);

  check_interrupt();
  Renames renames;
  for (const auto& [from, to] : leaving) {
    const bool is_first = !staging_order_.empty() && to == work_folder_ / "old" / staging_order_.front();
    is_first ? renames.link(absolute(from), absolute(to)) : renames.apply(absolute(from), absolute(to));
  }
  std::vector<std::string> arriving = staging_order_;
  arriving.insert(arriving.begin() + (arriving.empty() ? 0 : 1), std::string(kManifestName));
  for (const std::string& name : arriving) renames.apply(staged_folder_ / name, absolute(path(name)));
  renames.keep();
  for (const std::string& name : stale) {
    if (Path(name).has_parent_path()) os::remove_folder_if_empty(path(name).parent_path());
  }
  lock.reset();
  clean_up();

  std::ranges::for_each(warnings, warn);
  warn_of_unknown_files(manifest, has_replaced_unknown);
}

}  // namespace hexcast
