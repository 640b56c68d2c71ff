#include "hexcast/formats/torch/zip.h"

#include <miniz/miniz.h>

#include <exception>
#include <functional>

#include "hexcast/base/error.h"
#include "hexcast/base/interrupt.h"

namespace hexcast::formats {
namespace {

constexpr size_t kLocalHeaderSize = 30;

using Sink = std::function<void(uint64_t offset, std::string_view data)>;

/// Carries an exception across miniz, which is C.
struct Output {
  Sink sink;
  std::exception_ptr failure = nullptr;

  static size_t write(void* opaque, mz_uint64 offset, const void* data, size_t size) {
    auto& self = *static_cast<Output*>(opaque);
    try {
      self.sink(offset, {static_cast<const char*>(data), size});
      return size;
    } catch (...) {
      self.failure = std::current_exception();
      return 0;
    }
  }
};

/// An extra field that makes the data start at a multiple of 64, given where it would start without one.
std::string alignment_field(uint64_t data_offset) {
  constexpr size_t kAlignment = 64;
  const auto padding = static_cast<uint16_t>((kAlignment - (data_offset + 4) % kAlignment) % kAlignment);
  std::string field = "FB";
  append_raw(field, padding);
  return field.append(padding, 'Z');
}

void write_entries(const Sink& sink, const std::string& folder, const ZipEntries& entries) {
  Output output = {sink};
  mz_zip_archive zip = {};
  zip.m_pWrite = Output::write;
  zip.m_pIO_opaque = &output;
  const std::unique_ptr<mz_zip_archive, decltype(&mz_zip_writer_end)> closer(&zip, mz_zip_writer_end);
  const auto check = [&](mz_bool succeeded) {
    if (output.failure) std::rethrow_exception(output.failure);
    if (succeeded == 0) fail("cannot write the archive: {}", mz_zip_get_error_string(mz_zip_get_last_error(&zip)));
  };

  check(mz_zip_writer_init_v2(&zip, 0, 0));
  // The date is fixed, so that equal contents give equal files.
  MZ_TIME_T date = 1'000'000'000;
  for (const auto& [name, data] : entries) {
    check_interrupt();
    const std::string path = folder.empty() ? name : format("{}/{}", folder, name);
    const std::string extra = alignment_field(zip.m_archive_size + kLocalHeaderSize + path.size());
    check(mz_zip_writer_add_mem_ex_v2(&zip, path.c_str(), data.data(), data.size(), nullptr, 0, MZ_NO_COMPRESSION, 0, 0,
                                      &date, extra.data(), extra.size(), nullptr, 0));
    data.release_pages();
  }
  check(mz_zip_writer_finalize_archive(&zip));
}

}  // namespace

struct ZipReader::Archive {
  Archive() = default;
  Archive(const Archive&) = delete;
  Archive& operator=(const Archive&) = delete;
  ~Archive() { mz_zip_reader_end(&zip); }

  void check(mz_bool succeeded) {
    if (succeeded != 0) return;
    fail("the archive is cut short or damaged ({}); copy or save it again",
         mz_zip_get_error_string(mz_zip_get_last_error(&zip)));
  }

  mz_zip_archive zip = {};
};

bool is_zip(const Bytes& file) { return file.text().starts_with("PK\x03\x04"); }

ZipReader::ZipReader(Bytes file) : file_(std::move(file)), archive_(std::make_unique<Archive>()) {
  archive_->check(mz_zip_reader_init_mem(&archive_->zip, file_.data(), file_.size(), 0));
  for (mz_uint index = 0; index < mz_zip_reader_get_num_files(&archive_->zip); ++index) {
    mz_zip_archive_file_stat entry;
    archive_->check(mz_zip_reader_file_stat(&archive_->zip, index, &entry));
    const std::string path = entry.m_filename;
    entries_[names_.emplace_back(path.substr(path.find('/') + 1))] = index;
  }
}

ZipReader::~ZipReader() = default;

Bytes ZipReader::read(const std::string& name) const {
  const auto found = entries_.find(name);
  if (found == entries_.end()) fail("the archive lacks its entry {}", name);
  mz_zip_archive_file_stat entry;
  archive_->check(mz_zip_reader_file_stat(&archive_->zip, found->second, &entry));
  if (entry.m_method != 0) {
    // Deflate cannot exceed this compression ratio.
    constexpr uint64_t kBestRatio = 1032;
    if (entry.m_uncomp_size / kBestRatio > file_.size()) fail("its entry {} claims an impossible size", name);
    Bytes data = Bytes::allocate(entry.m_uncomp_size);
    archive_->check(mz_zip_reader_extract_to_mem(&archive_->zip, found->second, data.mutable_data(), data.size(), 0));
    return data;
  }
  const Bytes header = file_.slice(entry.m_local_header_ofs);
  const size_t name_and_extra = header.read<uint16_t>(26) + header.read<uint16_t>(28);
  return header.slice(kLocalHeaderSize + name_and_extra, entry.m_uncomp_size);
}

void write_zip(const Path& path, const std::string& folder, const ZipEntries& entries) {
  OutputFile file(path);
  write_entries([&](uint64_t offset, std::string_view data) { file.write_at(offset, data); }, folder, entries);
  file.commit();
}

Bytes zip_in_memory(const std::string& folder, const ZipEntries& entries) {
  std::string buffer;
  const auto place = [&](uint64_t offset, std::string_view data) {
    buffer.resize(std::max(buffer.size(), offset + data.size()));
    buffer.replace(offset, data.size(), data);
  };
  write_entries(place, folder, entries);
  return Bytes::copy_of(buffer);
}

}  // namespace hexcast::formats
