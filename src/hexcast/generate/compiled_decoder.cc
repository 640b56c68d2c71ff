#include "hexcast/generate/compiled_decoder.h"

#include "hexcast/base/error.h"
#include "hexcast/formats/pte/facts.h"

namespace hexcast::generate {
namespace {

class SharedBinary : public qnn::LoadedBinary {
 public:
  explicit SharedBinary(std::shared_ptr<qnn::LoadedBinary> binary) : binary_(std::move(binary)) {}

  const qnn::BinaryInfo& info() const override { return binary_->info(); }
  std::vector<Bytes> execute(const std::string& graph, const std::vector<Bytes>& inputs) override {
    return binary_->execute(graph, inputs);
  }

 private:
  std::shared_ptr<qnn::LoadedBinary> binary_;
};

Tensor as_reals(const Tensor& logits, const qnn::Quantization& quantization) {
  Tensor reals = logits.to(DType::F32);
  if (quantization.scales.empty()) return reals;
  for (float& value : reals.mutable_values<float>())
    value = (value - static_cast<float>(quantization.zero_points[0])) * quantization.scales[0];
  return reals;
}

Method open_method(const pte::Method& source, const runtime::Loader& load, size_t leading_inputs) {
  const auto runner = std::make_shared<runtime::Runner>(source, load);
  Method method;
  for (const runtime::Port& port : runner->inputs()) method.inputs.push_back(Tensor::full(port.dtype, port.shape, 0));
  if (runner->outputs().empty() || method.inputs.size() != leading_inputs + runner->outputs().size() - 1)
    fail("{} does not take tokens, masks, positions and one KV cache input for each KV cache output", source.name);
  method.run = [runner, quantization = runner->outputs()[0].quantization](const Tensors& inputs) {
    Tensors outputs = runner->run(inputs);
    outputs[0] = as_reals(outputs[0], quantization);
    return outputs;
  };
  return method;
}

}  // namespace

DecoderFacts describe_decoder(const pte::Program& program) {
  const auto method = std::ranges::find(program.methods, kDecodeMethod, &pte::Method::name);
  if (method == program.methods.end() || method->inputs.size() < 2 || method->outputs.empty())
    fail("has no method {}, so it is not a language model", kDecodeMethod);
  const pte::Value& mask = method->values[method->inputs[1]];
  const pte::Value& logits = method->values[method->outputs[0]];
  if (mask.shape.empty() || logits.shape.empty()) fail("{} has no mask or no logits", kDecodeMethod);
  const std::vector<pte::Value> windows = pte::constants_of(program, "get_sliding_window");
  return {mask.shape.back(), logits.shape.back(), logits.dtype, windows.empty() ? 0 : windows[0].integer,
          std::ranges::count(program.methods, kPrefillMethod, &pte::Method::name) > 0};
}

Decoder open_compiled(const pte::Program& program, const runtime::Loader& load) {
  std::map<const std::byte*, std::shared_ptr<qnn::LoadedBinary>> loaded;
  const runtime::Loader load_once = [&](const pte::QnnDelegate& delegate) {
    std::shared_ptr<qnn::LoadedBinary>& binary = loaded[delegate.context_binary.data()];
    if (binary == nullptr) binary = load(delegate);
    return std::make_unique<SharedBinary>(binary);
  };
  const int64_t window = describe_decoder(program).window;
  std::vector<Method> methods;
  for (const char* name : {kPrefillMethod, kDecodeMethod}) {
    const auto found = std::ranges::find(program.methods, name, &pte::Method::name);
    if (found != program.methods.end()) methods.push_back(open_method(*found, load_once, window > 0 ? 4 : 3));
  }
  return {std::move(methods), {.window = window}};
}

}  // namespace hexcast::generate
