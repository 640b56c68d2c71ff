#pragma once

#include "hexcast/generate/continuation.h"
#include "hexcast/llm/evaluations/evaluations.h"

namespace hexcast::tasks {

/// Returns one of hexcast's own questions about an image.
std::string own_question(size_t number);

/// Returns the prompt for a question about an image. Fails if the context has no room for an answer.
generate::Prompt prompt_about(const generate::Image& image, const std::string& question,
                              const generate::Language& language, int64_t context);

/// Compares a quantized model with its float model on whole answers, vision encoders included.
class ImageAnswers {
 public:
  ImageAnswers(const llm::Config& config, const llm::GraphMaker& floats, const ir::Graph& float_encoder,
               const llm::GraphMaker& quantized, const ir::Graph& quantized_encoder);

  /// The float model answers a question about each image greedily, and the quantized model is fed that answer.
  void ask_about(size_t image_count, const std::function<generate::Image(size_t)>& image_at,
                 const generate::Language& language, int64_t most_new_tokens);

  const llm::Predictions& predictions() const { return predictions_; }
  /// Adds the figures, and a note on how they were measured. `images` names those, as in "held-out image".
  void report(const std::string& images, analysis::Report& report) const;

 private:
  void add(const generate::Prompt& prompt, const generate::GenerationOptions& generation);

  generate::Generator floats_;
  generate::Decoder quantized_;
  llm::Predictions predictions_;
  size_t image_count_ = 0;
  size_t token_count_ = 0;
};

/// Runs a vision encoder's graph on the host engine.
std::shared_ptr<generate::ImageEmbeddings> encoder_on_host(const ir::Graph& encoder);

}  // namespace hexcast::tasks
