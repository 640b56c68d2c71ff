// A compiled ONNX model becomes a program: each EPContext node a delegate, and the other nodes CPU kernels.

#include "hexcast/aten/speller.h"
#include "hexcast/compiler/substitutes.h"
#include "hexcast/emit/method_builder.h"
#include "hexcast/emit/onnx.h"
#include "hexcast/emit/onnx_facts.h"
#include "hexcast/formats/pte/qnn_delegate.h"
#include "hexcast/onnx/import.h"
#include "hexcast/onnx/interpreter.h"
#include "hexcast/onnx/ports.h"

namespace hexcast::emit {
namespace {

/// One EPContext node. Its tensors are in the binary's order.
struct ContextCall {
  Bytes binary;
  qnn::BinaryInfo info;
  ir::Vars inputs;
  size_t output_count = 0;
};

/// Returns the node's position for each of the binary's ports. Like ONNX Runtime, it goes by name if it can.
std::vector<size_t> match_ports(const std::vector<qnn::TensorSpec>& ports, const std::vector<std::string>& names) {
  if (ports.size() != names.size())
    fail("has {}, but its context binary has {}", count_of(names.size(), "tensor"), ports.size());
  std::vector<size_t> positions;
  for (const qnn::TensorSpec& port : ports) positions.push_back(std::ranges::find(names, port.name) - names.begin());
  if (std::ranges::count(positions, names.size()) > 0) std::iota(positions.begin(), positions.end(), 0);
  return positions;
}

/// Another tool quantizes inputs on the CPU, which has no kernels for encodings. So they become arithmetic.
ir::Graph without_encodings(const ir::Graph& quantized) {
  ir::Graph plain = quantized;
  for (ir::Value& value : plain.values) {
    if (value.data) value.data = value.reals();
    value.type.encoding.reset();
  }
  return rewrite(plain, [&](const ir::Node& node, const ir::Vars& inputs) -> ir::Replacement {
    const std::optional<ir::Encoding>& encoding = quantized.type(node.outputs[0]).encoding;
    if (node.as<ir::Requantize>() == nullptr) return {};
    if (!encoding) return inputs[0];
    const ir::Var steps = apply(ir::kRound, apply(ir::kDiv, inputs[0], encoding->scale()));
    return clamp(steps * encoding->scale(), encoding->lowest(), encoding->highest());
  });
}

ir::Graph with_cpu_kernels(const ir::Graph& graph) {
  return rewrite(graph, [&](const ir::Node& node, const ir::Vars& inputs) -> ir::Replacement {
    if (aten::has_cpu_kernels(graph, node)) return {};
    const auto* product = node.as<ir::MatMul>();
    if (product != nullptr && !product->transpose_b && inputs[1].rank() == 2)
      return linear(inputs[0], swap_axes(inputs[1], 0, 1), std::nullopt);
    return compiler::substitute_for_cpu(node, inputs);
  });
}

class ProgramReader {
 public:
  ProgramReader(onnx::Model model, const BinarySource& binaries)
      : model_(std::move(model)),
        binaries_(binaries),
        own_(facts_in(model_).value_or(OnnxFacts{{.method = ir::kForward}})) {}

  pte::Program read() && {
    const Tensors initial_state = take_buffers();
    ir::Graph graph = with_cpu_kernels(without_encodings(import()));
    const std::vector<compiler::Segment> segments = segments_of(graph);
    graph.inputs.resize(input_count_);
    graph.outputs.resize(model_.graph.outputs.size());
    graph.initial_state = initial_state;
    pte::Facts& facts = own_.facts;
    if (facts.changed_inputs.size() + initial_state.size() > graph.outputs.size()) fail("its metadata is damaged");

    MethodBuilder builder(graph);
    auto call = calls_.begin();
    for (const compiler::Segment& segment : segments)
      segment.on_cpu ? builder.add_kernels(segment) : builder.add_delegate(segment, delegate_for(*call++));
    pte::Program program = {{builder.finish(facts.changed_inputs.size(), false)}};
    program.methods[0].name = facts.method;
    for (size_t i = 0; i < graph.user_input_count(); ++i)
      facts.input_names.push_back(graph.values[graph.inputs[i]].name);
    facts.kernel_nodes = builder.kernel_nodes();
    if (facts.sdk_version.empty() && !calls_.empty()) facts.sdk_version = calls_[0].info.sdk_version;
    add_facts({facts}, program);
    sign_delegates(program);
    return program;
  }

 private:
  /// Removes the defaults of the buffers' inputs, and returns them.
  Tensors take_buffers() {
    onnx::Graph& graph = model_.graph;
    if (own_.buffer_count > graph.inputs.size()) fail("its metadata is damaged");
    Tensors values;
    for (const onnx::ValueInfo& input : std::span(graph.inputs).last(own_.buffer_count)) {
      const auto found = std::ranges::find(graph.initializers, input.name, &onnx::Constant::name);
      if (found == graph.initializers.end() || found->shape != input.shape || found->type != input.type)
        fail("lacks the first value of its buffer {}", input.name);
      values.push_back(to_tensor(*found));
      graph.initializers.erase(found);
    }
    return values;
  }

  /// The contexts' outputs follow the graph's inputs, and the contexts' inputs follow the graph's outputs.
  ir::Graph import() {
    onnx::Import import(model_);
    import.convert_context = [&](onnx::Call& call) { return add_context(call); };
    onnx::Interpreter interpreter(import, model_.graph, model_.opsets);
    for (const onnx::ValueInfo& input : onnx::inputs_of(model_.graph)) {
      interpreter.define(input.name, add_input(import.builder, input, fixed_shape(input)));
      ++input_count_;
    }
    const std::vector<std::optional<onnx::Value>> results = interpreter.run();
    if (!import.blockers.empty())
      fail("cannot run {}:\n{}", count_of(import.blockers.size(), "node"), describe(import.blockers));
    ir::Vars outputs;
    for (size_t i = 0; i < results.size(); ++i)
      outputs.push_back(as_output(results[i].value(), model_.graph.outputs[i]));
    for (const ContextCall& call : calls_) std::ranges::copy(call.inputs, std::back_inserter(outputs));
    return std::move(import.builder).finish(outputs);
  }

  static Shape fixed_shape(const onnx::ValueInfo& info) {
    if (!info.shape || std::ranges::count(*info.shape, -1) > 0) fail("the tensor {} has no fixed shape", info.name);
    return *info.shape;
  }

  const onnx::ValueInfo& declared(const std::string& name) const {
    for (const std::vector<onnx::ValueInfo>* list : {&model_.graph.outputs, &model_.graph.value_info}) {
      if (const auto found = std::ranges::find(*list, name, &onnx::ValueInfo::name); found != list->end())
        return *found;
    }
    fail("the model declares no type for its output {}", name);
  }

  Bytes binary_of(onnx::Call& call) const {
    for (const onnx::Attribute& attribute : call.node().attributes) call.ignore({attribute.name});
    const std::string source = call.text("source");
    if (!equals_ignoring_case(source.substr(0, 3), "QNN")) fail("is for the provider {}, and not for QNN", source);
    if (!call.flag("main_context", true)) fail("uses the binary of another node, which hexcast cannot run");
    const std::string& content = call.attribute("ep_cache_context", onnx::Attribute::Kind::Text).texts.at(0);
    return call.flag("embed_mode", true) ? Bytes::copy_of(content) : binaries_.read(content);
  }

  onnx::Results add_context(onnx::Call& call) {
    const onnx::Node& node = call.node();
    ContextCall context = {binary_of(call)};
    context.info = binaries_.describe(context.binary);
    const qnn::GraphInfo& graph = qnn::graph_of_method(context.info, own_.facts.method);
    for (const size_t position : match_ports(graph.inputs, node.inputs)) {
      const ir::Var input = cast(call.input(position), dtype_for(call.value(position).type));
      require_fit(graph.inputs[context.inputs.size()], input.dtype(), input.shape());
      context.inputs.push_back(input);
    }
    std::vector<onnx::Value> outputs(node.outputs.size());
    for (const size_t position : match_ports(graph.outputs, node.outputs)) {
      const onnx::ValueInfo& info = declared(node.outputs[position]);
      require_fit(graph.outputs[context.output_count++], dtype_for(info.type), fixed_shape(info));
      outputs[position] = add_input(call.builder(), info, fixed_shape(info));
    }
    calls_.push_back(std::move(context));
    return outputs;
  }

  /// Each node runs right after the last context that it depends on.
  std::vector<compiler::Segment> segments_of(const ir::Graph& graph) const {
    std::vector<compiler::Segment> segments(2 * calls_.size() + 1, {true});
    std::vector<size_t> ready_in(graph.values.size());
    std::vector<compiler::Segment> contexts;
    auto input = graph.outputs.begin() + std::ssize(model_.graph.outputs);
    auto output = graph.inputs.begin() + static_cast<ptrdiff_t>(input_count_);
    for (const ContextCall& call : calls_) {
      compiler::Segment& context = contexts.emplace_back(compiler::Segment{false});
      while (context.inputs.size() < call.inputs.size()) context.inputs.push_back(*input++);
      while (context.outputs.size() < call.output_count)
        ready_in[context.outputs.emplace_back(*output++)] = 2 * contexts.size();
    }
    for (const ir::Node& node : graph.nodes) {
      if (!aten::has_cpu_kernels(graph, node)) fail("hexcast has no CPU kernel for {}", node.origin->describe());
      size_t segment = 0;
      for (const ir::ValueId id : node.inputs) segment = std::max(segment, ready_in[id]);
      for (const ir::ValueId id : node.outputs) ready_in[id] = segment;
      segments[segment].nodes.push_back(&node);
    }
    connect(graph, segments);
    for (size_t i = 0; i < contexts.size(); ++i) segments[2 * i + 1] = contexts[i];
    return segments;
  }

  pte::Delegate delegate_for(const ContextCall& call) const {
    const qnn::Chip chip = qnn::make_chip(call.info.soc_model, call.info.arch, own_.vtcm_mb);
    return pte::pack({.context_binary = call.binary,
                      .soc_model = chip.soc_model,
                      .arch = chip.arch,
                      .vtcm_mb = chip.vtcm_mb,
                      .fp16 = chip.has_fp16,
                      .from_context_binary = true});
  }

  onnx::Model model_;
  const BinarySource& binaries_;
  OnnxFacts own_;
  size_t input_count_ = 0;
  std::vector<ContextCall> calls_;
};

}  // namespace

pte::Program to_program(onnx::Model model, const BinarySource& binaries) {
  return ProgramReader(std::move(model), binaries).read();
}

}  // namespace hexcast::emit
