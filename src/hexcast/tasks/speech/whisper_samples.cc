#include "hexcast/tasks/speech/whisper_samples.h"

#include <array>
#include <numeric>

#include "hexcast/base/progress.h"
#include "hexcast/drivers/log_mel.h"
#include "hexcast/drivers/silence.h"
#include "hexcast/formats/audio/audio.h"
#include "hexcast/quant/samples.h"

namespace hexcast::tasks {
namespace {

using Sound = std::vector<float>;

constexpr size_t kCalibrationWindows = 12;
constexpr size_t kMeasuredWindows = 4;
constexpr size_t kStepsOfWindow = 24;

std::vector<size_t> evenly_spaced(size_t count, size_t most) {
  std::vector<size_t> all(count);
  std::iota(all.begin(), all.end(), 0);
  return quant::spread(all, most);
}

/// Cuts the recordings into pieces of at most one window, and keeps enough of those that are not silent.
std::vector<Sound> pieces_of(const std::vector<Path>& recordings, int64_t window) {
  constexpr size_t kMostPieces = 128;
  const std::vector<size_t> chosen = evenly_spaced(recordings.size(), kMostPieces);
  Progress progress("Reading the recordings", chosen.size());
  std::vector<Sound> pieces;
  for (const size_t number : chosen) {
    const Sound sound = formats::read_audio(recordings[number], drivers::kSampleRate);
    const int64_t size = std::ssize(sound);
    // A few recordings must still give a piece to measure on.
    const int64_t count = std::max(divide_up(size, window), divide_up(4, std::ssize(chosen)));
    for (const size_t i : evenly_spaced(count, kMostPieces / chosen.size())) {
      Sound piece(sound.begin() + size * i / count, sound.begin() + size * (i + 1) / count);
      if (!drivers::is_silent(piece)) pieces.push_back(std::move(piece));
    }
    progress.step();
  }
  return pieces;
}

/// Every third window is one piece. The others are filled with pieces and pauses, as far as they go.
Sound window_from(const std::vector<Sound>& pieces, size_t number, size_t window_count, size_t size) {
  constexpr std::array kPeaks = {1.0F, 0.3F, 0.03F, 0.7F, 0.1F};
  const size_t first = number * pieces.size() / window_count;
  const size_t wanted = number % 3 == 0 ? 1 : (number % 3 == 1 ? size : size / 2);
  Sound sound;
  for (size_t i = 0; sound.size() < wanted; ++i) {
    const Sound& piece = pieces[(first + i * (1 + number % 2)) % pieces.size()];
    sound.insert(sound.end(), piece.begin(), piece.end());
    sound.resize(sound.size() + size / 200 * (1 + number % 4));
  }
  sound.resize(std::min(sound.size(), size));
  const float peak = std::abs(std::ranges::max(sound, {}, [](float sample) { return std::abs(sample); }));
  for (float& sample : sound) sample *= kPeaks[number % kPeaks.size()] / peak;
  return sound;
}

/// Returns the decoder's inputs at some steps. They all share the final KV cache, whose later entries the mask hides.
std::vector<Tensors> steps_of(drivers::EncoderDecoder& model, const drivers::Transcriber::Decoded& decoded,
                              bool fills_context) {
  generate::Tokens fed = decoded.prompt;
  fed.insert(fed.end(), decoded.tokens.begin(), decoded.tokens.end());
  fed.resize(model.position());
  // Speech rarely fills the context, so the transcript is repeated to reach the late positions.
  for (size_t i = 0; fills_context && !decoded.tokens.empty() && model.position() < model.context(); ++i)
    model.step(fed.emplace_back(decoded.tokens[i % decoded.tokens.size()]));

  Tensors inputs;
  for (const Tensor& input : model.decoder_inputs()) inputs.push_back(input.clone());
  std::vector<Tensors> steps;
  for (const size_t position : evenly_spaced(fed.size(), kStepsOfWindow)) {
    std::vector<int32_t> mask(position, 1);
    mask.resize(model.context() - 1);
    inputs[0] = Tensor::full(DType::I32, {1, 1}, fed[position]);
    inputs[1] = Tensor::full(DType::I32, {1, 1}, static_cast<double>(position));
    inputs[2] = Tensor::of({1, std::ssize(mask)}, mask);
    steps.push_back(inputs);
  }
  return steps;
}

void add_samples(drivers::Transcriber& floats, const std::vector<Sound>& pieces, size_t window_count,
                 std::vector<SampleItem>& for_encoder, std::vector<SampleItem>& for_decoder) {
  std::vector<std::vector<Tensors>> steps;
  Progress progress("Transcribing in floats", window_count);
  for (size_t i = 0; i < window_count; ++i) {
    const Tensor features =
        floats.features_of(window_from(pieces, i, window_count, floats.window_frames() * drivers::kHopLength));
    for_encoder.push_back(sample_of({features}));
    const bool translates = i % 6 == 5 && floats.settings().tasks.contains("translate");
    drivers::SpeechRequest request = settle({"", translates ? "translate" : "", i % 2 == 1}, floats.settings());
    steps.push_back(steps_of(floats.model(), floats.decode(features, request), i % 3 == 1));
    progress.step();
  }
  // The windows take turns, so that any part of the list has steps of all.
  for (size_t step = 0; step < kStepsOfWindow; ++step) {
    for (const std::vector<Tensors>& of_window : steps) {
      if (step < of_window.size()) for_decoder.push_back(sample_of(of_window[step]));
    }
  }
}

}  // namespace

WhisperSamples whisper_samples(drivers::Transcriber& floats, const std::vector<Path>& recordings) {
  const int64_t window = floats.window_frames() * drivers::kHopLength;
  std::vector<Sound> calibration;
  std::vector<Sound> measured;
  int64_t total = 0;
  for (Sound& piece : pieces_of(recordings, window)) {
    total += std::ssize(piece);
    ((calibration.size() + measured.size()) % 4 == 1 ? measured : calibration).push_back(std::move(piece));
  }
  if (measured.empty() || 3 * total < window) {
    fail("the recordings have only {:.1f} s of sound, and calibration needs {:.1f} s; give a minute or more of speech",
         static_cast<double>(total) / drivers::kSampleRate, static_cast<double>(window) / 3 / drivers::kSampleRate);
  }
  WhisperSamples samples;
  add_samples(floats, calibration, kCalibrationWindows, samples.encoder.calibration, samples.decoder.calibration);
  add_samples(floats, measured, kMeasuredWindows, samples.encoder.measured, samples.decoder.measured);
  return samples;
}

}  // namespace hexcast::tasks
