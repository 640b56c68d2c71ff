#include "hexcast/c_api/boundary.h"
#include "hexcast/drivers/text_encoder.h"
#include "hexcast/formats/pte/facts.h"
#include "hexcast/runtime/runner.h"

using namespace hexcast;
using namespace hexcast::c_api;

struct hexcast_embedder : Handle {
 public:
  using Handle::Handle;

  void load(const Path& bundle) {
    encoder_.emplace(drivers::TextEncoder::of_bundle(bundle));
    const Path file = bundle / "model.pte";
    const pte::Program program = pte::read_pte(file);
    with_context(file.string(), [&] {
      const runtime::Platform platform = npu_.emplace(program, platforms::LocalNpu::Options{libraries()}).platform();
      for (const int64_t length : settings().lengths) {
        const pte::Method& method = find_method(program, drivers::method_for_length(length));
        const runtime::Runner& runner = runners_.try_emplace(length, method, platform).first->second;
        if (runner.inputs().empty() || runner.inputs()[0].shape != Shape{1, length} || runner.outputs().size() != 1)
          fail("its method {} is not one of an embedding model", method.name);
      }
    });
  }

  const drivers::EncoderSettings& settings() const { return encoder_->settings(); }

  void answer(const std::string& first, const std::string& second, std::span<float> values, int32_t* is_cut) {
    require_pointer(values.data(), "values");
    if (std::ssize(values) != settings().dimension)
      throw UsageError(format("`count` must be the dimension, {}, but is {}", settings().dimension, values.size()));
    const drivers::Sequence sequence = encoder_->encode(first, second);
    const int64_t length = encoder_->length_for(sequence);
    const Tensors inputs = encoder_->inputs_for(sequence, length);
    const Vote vote(*npu_, mode_or(npu_->own_mode()));
    std::ranges::copy(encoder_->answer_from(runners_.at(length).run(inputs)[0]), values.begin());
    if (is_cut != nullptr) *is_cut = sequence.is_cut ? 1 : 0;
  }

 private:
  std::optional<drivers::TextEncoder> encoder_;
  std::optional<platforms::LocalNpu> npu_;
  std::map<int64_t, runtime::Runner> runners_;
};

hexcast_status hexcast_embedder_open(const char* bundle, const hexcast_options* options, hexcast_embedder** embedder) {
  return create(embedder, "embedder", options, [&](hexcast_embedder& created) {
    require_pointer(bundle, "bundle");
    created.load(bundle);
  });
}

void hexcast_embedder_free(hexcast_embedder* embedder) { delete embedder; }

int32_t hexcast_embedder_is_reranker(const hexcast_embedder* embedder) {
  return embedder != nullptr && embedder->settings().is_reranker ? 1 : 0;
}

size_t hexcast_embedder_dimension(const hexcast_embedder* embedder) {
  return embedder != nullptr ? embedder->settings().dimension : 0;
}

const char* hexcast_embedder_prompt(const hexcast_embedder* embedder, const char* name) {
  if (embedder == nullptr || name == nullptr) return nullptr;
  for (const auto& [own_name, text] : embedder->settings().prompts) {
    if (own_name == name) return text.c_str();
  }
  return nullptr;
}

hexcast_status hexcast_embedder_embed(hexcast_embedder* embedder, const char* prompt, const char* text, float* values,
                                      size_t count, int32_t* is_cut) {
  return call_on(embedder, [&] {
    if (embedder->settings().is_reranker) throw UsageError("the bundle is a reranker; call hexcast_embedder_score");
    const std::string start = prompt != nullptr ? checked_text(prompt, "prompt") : embedder->settings().default_prompt;
    embedder->answer(start + checked_text(text, "text"), "", {values, count}, is_cut);
  });
}

hexcast_status hexcast_embedder_score(hexcast_embedder* embedder, const char* query, const char* passage, float* values,
                                      size_t count, int32_t* is_cut) {
  return call_on(embedder, [&] {
    if (!embedder->settings().is_reranker) throw UsageError("the bundle is no reranker; call hexcast_embedder_embed");
    embedder->answer(embedder->settings().default_prompt + checked_text(query, "query"),
                     checked_text(passage, "passage"), {values, count}, is_cut);
  });
}
