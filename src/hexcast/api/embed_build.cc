#include "hexcast/api/embed_texts.h"
#include "hexcast/api/module_build.h"
#include "hexcast/api/task_bundle.h"
#include "hexcast/tasks/embed/encoder_graph.h"
#include "hexcast/tasks/embed/encoder_samples.h"

namespace hexcast {
namespace {

/// An SQNR of 32 dB is a cosine of 0.9997. A reranker needs more, as its best passages often score nearly alike.
constexpr double kEmbeddingTargetDb = 32;
constexpr double kRerankerTargetDb = 40;

Ints lengths_for(Ints lengths, int64_t maximum) {
  if (lengths.empty()) {
    // A further method is not worth its size if the longest is hardly longer.
    for (const int64_t length : {32, 128}) {
      if (3 * length <= 2 * maximum) lengths.push_back(length);
    }
    lengths.push_back(maximum);
  }
  constexpr size_t kMostLengths = 8;
  std::ranges::sort(lengths);
  if (lengths.back() > maximum || lengths.size() > kMostLengths || std::ranges::adjacent_find(lengths) != lengths.end())
    throw UsageError(format("{} takes up to {} different lengths of at most {}, the checkpoint's maximum",
                            spelled("lengths"), kMostLengths, maximum));
  return lengths;
}

}  // namespace

EmbedBuildResult embed_build(const EmbedBuildOptions& options) {
  api::check_bundle_options(api::build_options_of(options.bundle, kEmbeddingTargetDb, options.recipe),
                            drivers::kEmbedDescription);
  const tasks::EncoderCheckpoint checkpoint = tasks::open_encoder(options.model);
  const drivers::TextEncoder encoder =
      checkpoint.encoder_with(lengths_for(options.lengths, checkpoint.settings.lengths.back()));
  const drivers::EncoderSettings& settings = encoder.settings();

  BuildOptions build = api::build_options_of(
      options.bundle, settings.is_reranker ? kRerankerTargetDb : kEmbeddingTargetDb, options.recipe);
  build.quantization.per_channel_embedding = true;
  build.share_weights = options.share_weights;
  api::TaskModule task = {.name = options.model,
                          .hash = checkpoint.hash,
                          .inputs = {checkpoint.folder, options.texts.file},
                          .are_alike = true};
  for (const auto& [length, samples] : encoder_samples(encoder, api::texts_of(options.texts, settings.is_reranker))) {
    const std::string method = drivers::method_for_length(length);
    task.graphs[method] = encoder_graph(checkpoint, length);
    build.methods.push_back({.name = method,
                             .input_list = {"the calibration texts", samples.calibration},
                             .eval_list = {"the held-out texts", samples.measured}});
  }
  Json description = describe_settings(settings);
  description["float"] = api::record_checkpoint(options.model, checkpoint.folder, checkpoint.hash, build.output_folder);
  task.files = {{"tokenizer.json", checkpoint.tokenizer}, {drivers::kEmbedDescription, json_text(description)}};
  return {build.output_folder, settings.is_reranker, settings.dimension, settings.lengths,
          api::build_module(build, &task)};
}

}  // namespace hexcast
