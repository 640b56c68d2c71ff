#pragma once

#include "hexcast/api/llm.h"
#include "hexcast/base/output_folder.h"
#include "hexcast/llm/checkpoint/checkpoint.h"
#include "hexcast/llm/host.h"

namespace hexcast::api {

/// The files that a vision encoder adds to those of `llm::kBundleFiles`.
OutputFolder::Results vision_encoder_files();

ir::Graph read_quantized_vision_encoder(const Path& bundle);

/// The part of `llm build` that a model with images adds.
class VisionBuild {
 public:
  /// Reads the images. The arguments must outlive this.
  VisionBuild(const LlmBuildOptions& options, const llm::Config& config, const generate::Language& language,
              OutputFolder& folder);

  /// Quantizes, compiles, checks and stages the vision encoder.
  BuildResult build_encoder(const llm::Checkpoint& checkpoint, const Digest& model);

  /// The quantized encoder's embeddings of the calibration images, and prompts with these.
  const std::shared_ptr<generate::ImageEmbeddings>& embeddings() const { return embeddings_; }
  std::vector<generate::Tokens> calibration_prompts() const;

  /// Compares whole answers about the held-out images with the checkpoint's.
  void check_answers(const llm::Checkpoint& checkpoint, const llm::GraphMaker& quantized);
  /// Adds that comparison and the encoder's verdict to the decoder's report.
  void complete(analysis::Report& report) const;

 private:
  const LlmBuildOptions& options_;
  const llm::Config& config_;
  const generate::Language& language_;
  OutputFolder& folder_;
  std::vector<generate::Image> calibration_;
  std::vector<generate::Image> held_out_;
  std::shared_ptr<generate::ImageEmbeddings> embeddings_ = std::make_shared<generate::ImageEmbeddings>();
  analysis::Report findings_;
};

}  // namespace hexcast::api
