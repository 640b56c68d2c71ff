#include "hexcast/formats/audio/audio.h"

#include <sndfile.h>
#include <soxr.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "hexcast/base/error.h"
#include "hexcast/base/interrupt.h"

namespace hexcast::formats {
namespace {

using namespace std::string_view_literals;

constexpr int64_t kMostHours = 24;
constexpr int kLeastRate = 1000;

bool lacks_wav_data(SNDFILE* file, uint64_t file_size) {
  // A program that streams does not know the size, and states one of about 2 or 4 GB.
  constexpr uint32_t kUnknownSize = 0x7FFF0000;
  SF_CHUNK_INFO chunk = {.id = "data", .id_size = 4};
  const SF_CHUNK_ITERATOR* found = sf_get_chunk_iterator(file, &chunk);
  return found != nullptr && sf_get_chunk_size(found, &chunk) == SF_ERR_NO_ERROR && chunk.datalen > file_size &&
         chunk.datalen < kUnknownSize;
}

/// The header of an Ogg stream's last page has a flag that says so.
bool lacks_last_ogg_page(std::string_view content) {
  constexpr int kEndOfStream = 4;
  const size_t page = content.rfind("OggS\0"sv);
  return page == std::string_view::npos || page + 5 >= content.size() || (content[page + 5] & kEndOfStream) == 0;
}

/// libsndfile reads most files that were cut short as if they were whole. It has read `frame_count` frames of this one.
bool is_cut_short(SNDFILE* file, const SF_INFO& info, std::string_view content, int64_t frame_count) {
  const int container = info.format & SF_FORMAT_TYPEMASK;
  if (container == SF_FORMAT_OGG) return lacks_last_ogg_page(content);
  if (container == SF_FORMAT_MPEG) {
    // Without one of these tags, an MP3's length is only an estimate. With one, it may be off by an encoder's delay.
    const bool states_length = std::min(content.find("Xing\0\0\0"sv), content.find("Info\0\0\0"sv)) < content.size();
    return states_length && frame_count < info.frames - info.samplerate / 2;
  }
  return (info.frames != SF_COUNT_MAX && frame_count < info.frames) || lacks_wav_data(file, content.size());
}

std::vector<float> read_mono(SNDFILE* file, const SF_INFO& info) {
  constexpr int64_t kBlockFrames = 4096;
  std::vector<float> mono;
  std::vector<float> block(kBlockFrames * info.channels);
  while (const int64_t count = sf_readf_float(file, block.data(), kBlockFrames)) {
    check_interrupt();
    if (sf_error(file) != SF_ERR_NO_ERROR) break;
    for (auto frame = block.begin(); frame < block.begin() + count * info.channels; frame += info.channels)
      mono.push_back(std::accumulate(frame, frame + info.channels, 0.0F) / static_cast<float>(info.channels));
    if (std::ssize(mono) > kMostHours * 3600 * info.samplerate) fail("is longer than {} hours", kMostHours);
  }
  if (sf_error(file) != SF_ERR_NO_ERROR) fail("is cut short or damaged: {}", sf_strerror(file));
  return mono;
}

std::vector<float> resampled(const std::vector<float>& samples, int64_t from, int64_t to) {
  std::vector<float> result((std::ssize(samples) * to + from - 1) / from);
  size_t count = 0;
  if (const soxr_error_t error =
          soxr_oneshot(static_cast<double>(from), static_cast<double>(to), 1, samples.data(), samples.size(), nullptr,
                       result.data(), result.size(), &count, nullptr, nullptr, nullptr))
    fail("cannot be resampled: {}", error);
  return result;
}

}  // namespace

std::vector<float> read_audio(const Path& path, int64_t sample_rate) {
  const Bytes content = map_file(path);
  return with_context(path.string(), [&] {
    if (content.size() == 0) fail("is empty");
    SF_INFO info = {};
    const std::unique_ptr<SNDFILE, int (*)(SNDFILE*)> file(sf_open(path.c_str(), SFM_READ, &info), sf_close);
    if (!file) fail("is not a readable WAV, FLAC, MP3 or Ogg file; convert other formats, such as M4A, first");
    if (info.samplerate < kLeastRate) fail("has a sample rate of {} Hz, which is too low for speech", info.samplerate);
    const std::vector<float> mono = read_mono(file.get(), info);
    if (is_cut_short(file.get(), info, content.text(), std::ssize(mono))) fail("is cut short");
    if (mono.empty()) fail("has no samples");
    if (!std::ranges::all_of(mono, [](float sample) { return std::isfinite(sample); }))
      fail("has samples that are NaN or infinite");
    return info.samplerate == sample_rate ? mono : resampled(mono, info.samplerate, sample_rate);
  });
}

}  // namespace hexcast::formats
