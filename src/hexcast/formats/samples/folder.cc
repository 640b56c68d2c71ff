#include "hexcast/formats/samples/folder.h"

#include <algorithm>
#include <deque>
#include <map>
#include <set>

#include "hexcast/base/error.h"
#include "hexcast/base/interrupt.h"
#include "hexcast/base/manifest.h"
#include "hexcast/base/progress.h"

namespace hexcast::formats {
namespace {

bool has_extension(const Path& path, std::string_view choices) {
  std::string extension = path.extension().string();
  std::ranges::transform(extension, extension.begin(), [](unsigned char letter) { return std::tolower(letter); });
  return std::ranges::count(split(choices, ' '), extension) > 0;
}

/// Returns a key for natural sort order, by name and number. Each number is padded with zeros to one width, and the
/// slash is made the lowest character, so that a folder's files stay together.
std::string sort_key(const Path& path) {
  constexpr std::string_view kDigits = "0123456789";
  constexpr size_t kWidth = 32;
  const std::string& name = path.native();
  std::string key;
  for (size_t at = 0; at < name.size();) {
    const size_t digits = std::min(name.find_first_not_of(kDigits, at), name.size()) - at;
    if (digits == 0) {
      key += name[at] == '/' ? '\0' : name[at];
      ++at;
    } else {
      key.append(kWidth - std::min(digits, kWidth), '0').append(name, at, digits);
      at += digits;
    }
  }
  return key;
}

void sort_by_name_and_number(std::vector<Path>& paths) {
  std::vector<std::pair<std::string, Path>> keyed;
  for (const Path& path : paths) keyed.emplace_back(sort_key(path), path);
  std::ranges::sort(keyed);
  for (size_t i = 0; i < paths.size(); ++i) paths[i] = keyed[i].second;
}

bool encloses(const Path& outer, const Path& inner) { return stays_inside(inner.lexically_relative(outer)); }

/// Enters each folder once, and by its own path rather than by a link, so that no sample counts twice.
class FolderWalk {
 public:
  explicit FolderWalk(const Path& root) : real_root_(canonical(root)) {
    enter(root);
    for (; !links_.empty(); links_.pop_front()) {
      const Path& link = links_.front();
      const Path target = canonical(link);
      const bool is_cycle = encloses(target, real_root_) || encloses(target, canonical(link.parent_path()));
      if (!is_cycle) enter(link);
    }
  }

  /// Returns the files that were found, except hidden ones.
  const std::vector<Path>& files() const { return files_; }

 private:
  void enter(const Path& folder) {
    check_interrupt();
    if (!entered_.insert(canonical(folder)).second) return;
    std::vector<Path> entries = {std::filesystem::directory_iterator(folder), std::filesystem::directory_iterator()};
    sort_by_name_and_number(entries);
    for (const Path& entry : entries) {
      if (entry.filename().string().starts_with('.')) continue;
      if (std::error_code ignored; !exists(entry, ignored) && is_symlink(entry))
        fail("the link {} is broken, so samples may be missing; fix it or remove it", entry.string());
      if (!is_directory(entry)) {
        files_.push_back(entry);
      } else if (is_symlink(entry)) {
        links_.push_back(entry);
      } else {
        enter(entry);
      }
    }
  }

  Path real_root_;
  std::set<Path> entered_;
  std::deque<Path> links_;
  std::vector<Path> files_;
};

std::vector<Path> all_files_in(const Path& folder) {
  try {
    return FolderWalk(folder).files();
  } catch (const std::filesystem::filesystem_error& error) {
    fail("cannot read {}: {}", error.path1().string(), error.code().message());
  }
}

void drop_own_outputs(std::vector<Path>& files) {
  std::map<Path, Manifest> manifests;
  std::erase_if(files, [&](const Path& file) {
    const auto [entry, is_new] = manifests.try_emplace(file.parent_path());
    if (is_new) entry->second = read_manifest(file.parent_path());
    return entry->second.contains(file.filename());
  });
}

}  // namespace

bool names_photo(const Path& path) { return has_extension(path, ".jpg .jpeg .png"); }
bool names_tensors(const Path& path) { return has_extension(path, ".pt .pth .npy .npz .raw"); }

std::vector<Path> sample_files_in(const Path& folder) {
  std::vector<Path> photos;
  std::vector<Path> tensors;
  std::vector<Path> others;
  for (const Path& file : all_files_in(folder)) {
    if (names_photo(file)) {
      photos.push_back(file);
    } else if (names_tensors(file)) {
      tensors.push_back(file);
    } else if (!has_extension(file, ".txt .csv")) {
      others.push_back(file);
    }
  }
  // Tensors beside images may be hexcast's own outputs.
  if (!photos.empty()) drop_own_outputs(tensors);
  if (!photos.empty() && !tensors.empty()) {
    fail(
        "has both photos, such as {}, and tensors, such as {}; move one kind away, or name the samples in an input "
        "list",
        photos[0].string(), tensors[0].string());
  }
  std::vector<Path> files = photos.empty() ? tensors : photos;
  if (files.empty()) fail("has no JPEG or PNG photos, and no .pt, .npy, .npz or .raw files");
  if (!others.empty()) {
    warn(format("{}: left out {} other than {}, such as {}", folder.string(), count_of(others.size(), "file"),
                photos.empty() ? ".pt, .npy, .npz and .raw" : "JPEG and PNG", others[0].filename().string()));
  }
  sort_by_name_and_number(files);
  return files;
}

std::vector<Path> audio_files_in(const Path& folder) {
  std::vector<Path> files;
  std::vector<Path> others;
  for (const Path& file : all_files_in(folder)) {
    if (has_extension(file, ".wav .wave .flac .mp3 .ogg .oga .opus .aif .aiff")) {
      files.push_back(file);
    } else if (!has_extension(file, ".txt .csv .tsv .srt .json")) {
      others.push_back(file);
    }
  }
  if (files.empty()) fail("has no WAV, FLAC, MP3 or Ogg files");
  if (!others.empty()) {
    warn(format("{}: left out {} other than WAV, FLAC, MP3 and Ogg, such as {}", folder.string(),
                count_of(others.size(), "file"), others[0].filename().string()));
  }
  sort_by_name_and_number(files);
  return files;
}

}  // namespace hexcast::formats
