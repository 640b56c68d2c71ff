#include "hexcast/quant/quantize.h"

#include "hexcast/api/common.h"
#include "hexcast/aten/export.h"
#include "hexcast/formats/torch/pt2.h"

namespace hexcast {
namespace api {

quant::Options resolve(const QuantizeSettings& settings, const ChipChoice& choice) {
  quant::Options options = {
      quant::find_scheme(settings.scheme), quant::find_observer(settings.observer), settings.per_channel,
      settings.per_channel_embedding,      settings.symmetric_activations,          settings.epsilon};
  if (!choice.is_given()) return options;
  const qnn::Chip chip = resolve(choice);
  options.has_16x16 = chip.has_16x16();
  if (!chip.has_16x16() && options.scheme.weights.bits() > 8) {
    fail("{} cannot multiply two 16-bit tensors, so it cannot run {}; use -c 16a8w", chip.describe(),
         options.scheme.name);
  }
  return options;
}

QuantizeResult quantize(const aten::Model& model, const QuantizeOptions& options) {
  const quant::Options recipe = resolve(options.settings, options.chip);
  if (model.graph.is_quantized())
    fail("{}: is already quantized; pass it to `hexcast compile`, or start from the float model",
         options.model.string());
  const formats::InputList list(options.input_list, input_specs(model.graph));
  const quant::Samples samples = {list.size(), [&](size_t index) { return list.read(index); }};
  const aten::Model quantized = {quant::quantize(model.graph, samples, recipe), model.signature};

  const Path path = options.output_folder / (options.model.stem().string() + "_quantized.pt2");
  formats::write_pt2(path, aten::export_program(quantized));
  return {path, file_size(path), recipe.scheme.name, list.size()};
}

}  // namespace api

QuantizeResult quantize(const QuantizeOptions& options) {
  // Wrong options fail before any work.
  api::resolve(options.settings, options.chip);
  return api::quantize(api::load_for_npu(options.model, options.shapes), options);
}

}  // namespace hexcast
