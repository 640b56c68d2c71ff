#pragma once

#include "hexcast/api/hexcast.h"
#include "hexcast/api/task_options.h"
#include "hexcast/tasks/embed/agreement.h"

// The public library for embedding models and rerankers.

namespace hexcast {

/// The texts of a command: a file, or texts in memory.
struct TextChoice {
  Path file = {};
  std::vector<std::string> texts = {};
  /// For a reranker: one query for all texts, or one for each.
  std::vector<std::string> queries = {};

  void declare(OptionList& options) {
    options.add(&file, "i input_list",
                "A file with one text on each line; for a reranker, a query, a tab and a passage");
    options.add(&texts, "text", "The texts themselves, in place of a file");
    options.add(&queries, "query", "A reranker's query for all texts, which are then passages alone; or one for each");
  }
};

struct EmbedBuildOptions {
  std::string model = {};
  TextChoice texts = {};
  BundleOptions bundle = {"output_embed"};
  Ints lengths = {};
  Path recipe = {};
  bool share_weights = true;

  void declare(OptionList& options) {
    options.add(&model, "a artifact", "A sentence-transformers or cross-encoder folder, or a name on the hub")
        .required();
    texts.declare(options);
    options.find("input_list")->defaults_to("only hexcast's own texts");
    bundle.declare(options);
    options.find("target_sqnr")->defaults_to("32, and 40 for a reranker");
    options.add(&lengths, "lengths", "The sequence lengths, as in 32,128; a text is cut to the longest")
        .defaults_to("32, 128 and the checkpoint's maximum");
    options.add(&recipe, "recipe", "A TOML file that sets the precision of single layers");
    options
        .add(&share_weights, "no_weight_sharing",
             "Each length gets its own weights, so that the emulator loads the file")
        .inverted();
  }
};

struct EmbedBuildResult {
  Path bundle;
  bool is_reranker = false;
  int64_t dimension = 0;
  Ints lengths = {};
  /// It has a method for each length, and its report has the verdict.
  BuildResult build = {};
};

EmbedBuildResult embed_build(const EmbedBuildOptions& options);

/// A model, its texts, and where it runs.
struct EmbedJob {
  TaskModel model = {};
  TextChoice texts = {};
  std::string prompt = {};
  std::string prompt_name = {};

  void declare(OptionList& options) {
    model.declare(options);
    texts.declare(options);
    options.add(&prompt, "prompt", "A text to put before each text").defaults_to("the checkpoint's default prompt");
    options.add(&prompt_name, "prompt_name", "One of the checkpoint's prompts, such as query");
  }
};

/// How the texts of a job ran.
struct EmbedSummary {
  std::string ran_on;
  size_t text_count = 0;
  int64_t max_length = 0;
  /// The texts that were cut to the maximum length, numbered from 0.
  std::vector<size_t> cut_texts = {};
  /// How many texts ran at each length.
  std::map<int64_t, size_t> counts_by_length = {};
};

struct EmbedRunOptions {
  EmbedJob job = {};
  /// If this is empty, no file is written.
  Path output_folder = "output_embeddings";

  void declare(OptionList& options) {
    job.declare(options);
    declare_output_folder(output_folder, options);
  }
};

struct EmbedRunResult {
  EmbedSummary summary;
  bool is_reranker = false;
  /// Float32, with a row for each text. A reranker with one score gives a vector.
  Tensor values = {};
  /// embeddings.npy, or a reranker's scores.npy.
  Path file = {};
};

EmbedRunResult embed_run(const EmbedRunOptions& options);

struct EmbedEvalOptions {
  EmbedJob job = {};
  std::string float_model = {};

  void declare(OptionList& options) {
    job.declare(options);
    TaskModel::declare_for_eval(float_model, options);
  }
};

struct EmbedEvalResult {
  EmbedSummary summary;
  std::variant<tasks::EmbeddingAgreement, tasks::RerankingAgreement> agreement;
};

EmbedEvalResult embed_eval(const EmbedEvalOptions& options);

}  // namespace hexcast
