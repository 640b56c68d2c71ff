#include "hexcast/api/session.h"

#include "hexcast/api/pictures.h"
#include "hexcast/engine/engine.h"
#include "hexcast/formats/pte/facts.h"
#include "hexcast/formats/torch/pt2.h"
#include "hexcast/passes/output_parts.h"
#include "hexcast/passes/passes.h"
#include "hexcast/runtime/runner.h"

namespace hexcast::api {
namespace {

/// The IR has fixed shapes, so a model with dynamic ones is imported again whenever a sample's differ.
class HostSession : public Session {
 public:
  explicit HostSession(const Path& path) : path_(path), program_(formats::read_pt2(path)) {
    aten::Shapes shapes;
    for (const aten::Input& input : with_context(path.string(), [&] { return aten::inputs_of(program_); })) {
      formats::InputSpec& spec =
          inputs_.emplace_back(formats::InputSpec{input.name, *input.meta.dtype, input.meta.shape});
      for (int64_t axis = 0; axis < std::ssize(input.meta.symbols); ++axis) {
        if (!input.meta.symbols[axis].empty()) spec.dynamic_axes.push_back(axis);
      }
      shapes[input.name] = input.meta.shape;
    }
    if (std::ranges::all_of(inputs_, [](const auto& spec) { return spec.dynamic_axes.empty(); })) prepare(shapes);
  }

  std::vector<formats::InputSpec> inputs() const override { return inputs_; }
  std::string place() const override { return "host engine"; }
  Tensors output_parts() const override { return parts_; }

  Tensors run(const Tensors& sample) override {
    aten::Shapes shapes;
    for (size_t i = 0; i < inputs_.size(); ++i) shapes[inputs_[i].name] = sample.at(i).shape();
    if (!engine_ || shapes != shapes_) prepare(shapes);
    return with_context(path_.string(), [&] { return engine_->run(sample); });
  }

 private:
  void prepare(const aten::Shapes& shapes) {
    with_context(path_.string(), [&] {
      ir::Graph graph = passes::simplify(aten::import_program(program_, shapes).graph);
      parts_ = passes::label_output_parts(graph);
      graph = passes::lay_out(std::move(graph));
      if (engine_) graph.initial_state = engine_->state();
      engine_.emplace(graph);
    });
    shapes_ = shapes;
  }

  Path path_;
  torch::Program program_;
  std::vector<formats::InputSpec> inputs_;
  aten::Shapes shapes_;
  Tensors parts_;
  std::optional<engine::Engine> engine_;
};

std::optional<ir::Encoding> encoding_of(const runtime::Port& port) {
  if (port.quantization.scales.empty() || is_float(port.dtype)) return std::nullopt;
  const ir::Grid grid = visit_dtype(port.dtype, [&]<class T>(T) -> ir::Grid {
    if constexpr (std::is_integral_v<T> && sizeof(T) <= sizeof(int32_t))
      return {port.dtype, std::numeric_limits<T>::min(), std::numeric_limits<T>::max()};
    return {};
  });
  return ir::Encoding{grid, port.quantization.scales, port.quantization.zero_points};
}

/// Where another tool's file has quantized inputs and outputs, they are floats to our caller all the same.
class EmulatorSession : public Session {
 public:
  EmulatorSession(const Path& path, const pte::Program& program, const QnnOptions& qnn)
      : path_(path),
        facts_(pte::read_facts(program)),
        runner_(main_method(program), [&](const pte::QnnDelegate& delegate) {
          return qnn::load_on_emulator(resolve(qnn),
                                       qnn::make_chip(delegate.soc_model, delegate.arch, delegate.vtcm_mb),
                                       delegate.context_binary);
        }) {}

  std::vector<formats::InputSpec> inputs() const override {
    std::vector<formats::InputSpec> specs;
    const std::vector<runtime::Port> ports = runner_.inputs();
    for (const runtime::Port& port : ports) {
      const std::string name = facts_.input_names.size() == ports.size() ? facts_.input_names[specs.size()]
                                                                         : format("input_{}", specs.size());
      formats::InputSpec& spec = specs.emplace_back(formats::InputSpec{name, port.dtype, port.shape});
      spec.takes_reals = encoding_of(port).has_value();
    }
    return specs;
  }

  std::string place() const override { return "emulator"; }

  Tensors run(const Tensors& sample) override {
    Tensors tensors = sample;
    const std::vector<runtime::Port> inputs = runner_.inputs();
    for (const pte::PictureInput& picture : facts_.pictures) {
      Tensor& tensor = tensors.at(picture.position);
      tensor = as_picture(tensor, picture, inputs.at(picture.position).shape);
    }
    for (size_t i = 0; i < std::min(inputs.size(), tensors.size()); ++i) {
      const std::optional<ir::Encoding> encoding = encoding_of(inputs[i]);
      if (!is_float(tensors[i].dtype())) continue;
      tensors[i] = encoding ? ir::quantize(tensors[i].to(DType::F32), *encoding) : tensors[i].to(inputs[i].dtype);
    }
    tensors = with_context(path_.string(), [&] { return runner_.run(tensors); });
    const std::vector<runtime::Port> outputs = runner_.outputs();
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (const std::optional<ir::Encoding> encoding = encoding_of(outputs[i]))
        tensors[i] = ir::dequantize(tensors[i], *encoding);
    }
    std::ranges::rotate(tensors, tensors.begin() + std::min(std::ssize(facts_.changed_inputs), std::ssize(tensors)));
    return tensors;
  }

 private:
  Path path_;
  pte::Facts facts_;
  runtime::Runner runner_;
};

}  // namespace

const pte::Method& main_method(const pte::Program& program) {
  auto method = std::ranges::find(program.methods, "forward", &pte::Method::name);
  if (method == program.methods.end()) {
    method = std::ranges::find_if(program.methods, [](const pte::Method& each) { return !each.instructions.empty(); });
  }
  if (method == program.methods.end()) fail("has no method that computes anything");
  return *method;
}

std::unique_ptr<Session> open_session(const Path& path, const QnnOptions& qnn) {
  if (!pte::is_pte(map_file(path)) && path.extension() != ".pte") return std::make_unique<HostSession>(path);
  const pte::Program program = pte::read_pte(path);
  return with_context(path.string(), [&] { return std::make_unique<EmulatorSession>(path, program, qnn); });
}

}  // namespace hexcast::api
