#include "hexcast/tasks/speech/whisper_samples.h"

#include <array>

#include "hexcast/base/progress.h"
#include "hexcast/drivers/log_mel.h"
#include "hexcast/drivers/silence.h"
#include "hexcast/engine/engine.h"
#include "hexcast/formats/audio/audio.h"
#include "hexcast/passes/passes.h"

namespace hexcast::tasks {
namespace {

using Sound = std::vector<float>;

constexpr size_t kCalibrationWindows = 12;
constexpr size_t kMeasuredWindows = 4;
constexpr size_t kStepsOfWindow = 24;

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

/// Returns the answers that the samples come from.
std::vector<WholeAnswer> add_samples(drivers::Transcriber& floats, const std::vector<Sound>& pieces,
                                     size_t window_count, std::vector<SampleItem>& for_encoder,
                                     std::vector<SampleItem>& for_decoder) {
  DecoderSteps steps(kStepsOfWindow);
  std::vector<WholeAnswer> answers;
  Progress progress("Transcribing in floats", window_count);
  for (size_t i = 0; i < window_count; ++i) {
    const Tensor features =
        floats.features_of(window_from(pieces, i, window_count, floats.window_frames() * drivers::kHopLength));
    for_encoder.push_back(sample_of({features}));
    const bool translates = i % 6 == 5 && floats.settings().tasks.contains("translate");
    drivers::SpeechRequest request = settle({"", translates ? "translate" : "", i % 2 == 1}, floats.settings());
    const drivers::Transcriber::Decoded decoded = floats.decode(features, request);
    generate::Tokens fed = decoded.prompt;
    fed.insert(fed.end(), decoded.tokens.begin(), decoded.tokens.end());
    fed.resize(floats.model().position());
    answers.push_back({{features}, fed});
    steps.add(floats.model(), fed, i % 3 == 1 ? decoded.tokens : generate::Tokens());
    progress.step();
  }
  for_decoder = steps.samples();
  return answers;
}

}  // namespace

EncoderDecoderSamples whisper_samples(drivers::Transcriber& floats, const std::vector<Path>& recordings) {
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
  EncoderDecoderSamples samples;
  samples.calibrated_on =
      add_samples(floats, calibration, kCalibrationWindows, samples.encoder.calibration, samples.decoder.calibration);
  samples.held_out =
      add_samples(floats, measured, kMeasuredWindows, samples.encoder.measured, samples.decoder.measured);
  return samples;
}

std::vector<SampleItem> steps_of_runner(const ir::Graph& encoder, const std::vector<WholeAnswer>& answers,
                                        int64_t context) {
  // Each step projects the whole window again, so most answers are cut short. One is repeated to fill the context.
  constexpr int64_t kStepsOfShortAnswer = 12;
  constexpr size_t kLongAnswer = 1;
  constexpr float kMasked = -255;
  engine::Engine engine(passes::lay_out(passes::simplify(encoder)));
  std::vector<SampleItem> steps;
  for (size_t i = 0; i < answers.size(); ++i) {
    const Tensor hidden_states = engine.run(answers[i].encoder_inputs).front();
    const generate::Tokens& fed = answers[i].fed;
    const int64_t count = i == kLongAnswer ? context : std::min({std::ssize(fed), context, kStepsOfShortAnswer});
    std::vector<float> mask(context, kMasked);
    for (int64_t position = 0; position < count; ++position) {
      mask[position] = 0;
      steps.push_back(
          sample_of({Tensor::of({1, 1}, Ints{fed[position % std::ssize(fed)]}), Tensor::of({1, 1, 1, context}, mask),
                     hidden_states, Tensor::of({1}, Ints{position})}));
    }
  }
  return steps;
}

}  // namespace hexcast::tasks
