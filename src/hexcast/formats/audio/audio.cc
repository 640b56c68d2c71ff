#include "hexcast/formats/audio/audio.h"

#include <sndfile.h>
#include <soxr.h>

#include <algorithm>
#include <numeric>
#include <optional>

#include "hexcast/base/audio_samples.h"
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

/// Counts the Ogg pages whose header has this flag. 2 marks the first page of a stream, and 4 its last.
size_t count_ogg_pages(std::string_view content, int flag) {
  constexpr std::string_view kMark = "OggS\0"sv;
  size_t count = 0;
  for (size_t at = content.find(kMark); at < content.size(); at = content.find(kMark, at + 1)) {
    if (at + kMark.size() < content.size() && (content[at + kMark.size()] & flag) != 0) ++count;
  }
  return count;
}

/// Returns what follows the bytes that an MP3's Xing tag states. Without that tag, its length is only an estimate.
std::optional<std::string_view> rest_of_mp3(std::string_view content) {
  const size_t tag = std::min(content.find("Xing\0\0\0"sv), content.find("Info\0\0\0"sv));
  constexpr int kHasFramesAndBytes = 3;
  if (tag == std::string_view::npos || tag + 16 > content.size() || (~content[tag + 7] & kHasFramesAndBytes) != 0)
    return std::nullopt;
  size_t size = 0;
  for (const char byte : content.substr(tag + 12, 4)) size = size << 8 | static_cast<uint8_t>(byte);
  const size_t frame = std::min(content.rfind('\xFF', tag), tag);
  const std::string_view rest = content.substr(std::min(frame + size, content.size()));
  constexpr size_t kId3v1Size = 128;
  return rest.starts_with("TAG") ? rest.substr(std::min(kId3v1Size, rest.size())) : rest;
}

/// libsndfile reads most files that lack a part as if they were whole, and only the first of several joined files.
void require_whole(SNDFILE* file, const SF_INFO& info, std::string_view content, int64_t frames_read) {
  const int container = info.format & SF_FORMAT_TYPEMASK;
  bool is_joined = false;
  bool is_cut = info.frames != SF_COUNT_MAX && frames_read < info.frames;
  if (container == SF_FORMAT_OGG) {
    is_joined = count_ogg_pages(content, 2) > 1;
    is_cut = is_cut || count_ogg_pages(content, 4) == 0;
  } else if (container == SF_FORMAT_MPEG) {
    const std::optional<std::string_view> rest = rest_of_mp3(content);
    is_joined = rest && rest->size() > 1000 && (rest->starts_with("ID3") || rest->starts_with('\xFF'));
    // The stated length may be off by the encoder's delay.
    is_cut = rest && frames_read < info.frames - info.samplerate / 2;
  }
  if (is_joined) fail("holds several streams, as files that were joined do; convert it to one WAV or FLAC file");
  if (is_cut || lacks_wav_data(file, content.size())) fail("is cut short or damaged");
}

double energy_of(const std::vector<float>& samples) {
  return std::inner_product(samples.begin(), samples.end(), samples.begin(), 0.0);
}

std::vector<float> read_mono(SNDFILE* file, const SF_INFO& info) {
  constexpr int64_t kBlockFrames = 4096;
  std::vector<float> means;
  std::vector<float> first_channel;
  std::vector<float> block(kBlockFrames * info.channels);
  while (const int64_t count = sf_readf_float(file, block.data(), kBlockFrames)) {
    check_interrupt();
    if (sf_error(file) != SF_ERR_NO_ERROR) break;
    for (auto frame = block.begin(); frame < block.begin() + count * info.channels; frame += info.channels) {
      means.push_back(std::accumulate(frame, frame + info.channels, 0.0F) / static_cast<float>(info.channels));
      if (info.channels == 2) first_channel.push_back(*frame);
    }
    if (std::ssize(means) > kMostHours * 3600 * info.samplerate) fail("is longer than {} hours", kMostHours);
  }
  if (sf_error(file) != SF_ERR_NO_ERROR) fail("is cut short or damaged");
  // A balanced microphone on a stereo input gives two channels of opposite sign, which cancel.
  return energy_of(means) < 0.1 * energy_of(first_channel) ? std::move(first_channel) : std::move(means);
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
    require_whole(file.get(), info, content.text(), std::ssize(mono));
    if (mono.empty()) fail("has no samples");
    if (!are_audio_samples(mono)) fail("has samples that are NaN, or far outside the range from -1 to 1");
    return info.samplerate == sample_rate ? mono : resampled(mono, info.samplerate, sample_rate);
  });
}

}  // namespace hexcast::formats
