#include "hexcast/analysis/profile_tables.h"
#include "hexcast/api/open_model.h"
#include "hexcast/api/unused_options.h"
#include "hexcast/formats/onnx/file.h"
#include "hexcast/formats/pte/facts.h"
#include "hexcast/formats/pte/qnn_delegate.h"
#include "hexcast/formats/torch/zip.h"
#include "hexcast/onnx/operators.h"
#include "hexcast/passes/passes.h"

namespace hexcast {
namespace {

TensorInfo info_of(const std::string& name, const torch::TensorMeta& meta) {
  const Ints dynamic = meta.dynamic_axes();
  return {name, std::string(meta.dtype ? name_of(*meta.dtype) : "unsupported"), meta.shape,
          dynamic.empty() ? "" : "dynamic axes " + to_string(dynamic)};
}

void count_operators(const torch::Graph& graph, InspectResult& result) {
  for (const torch::Node& node : graph.nodes) {
    ++result.operators[node.target];
    for (const torch::NamedArgument& input : node.inputs) {
      if (input.value.graph) count_operators(*input.value.graph, result);
    }
  }
}

void describe_program(const torch::Program& program, InspectResult& result) {
  for (const aten::Input& input : aten::inputs_of(program)) result.inputs.push_back(info_of(input.name, input.meta));
  for (size_t i = 0; i < program.graph.outputs.size(); ++i) {
    const auto meta = program.graph.tensors.find(program.graph.outputs[i].text);
    if (program.output_roles[i].kind != torch::Role::Kind::User || meta == program.graph.tensors.end()) continue;
    const size_t position = result.outputs.size();
    result.outputs.push_back(
        info_of(position < program.onnx_outputs.size() ? program.onnx_outputs[position] : meta->first, meta->second));
  }
  count_operators(program.graph, result);
  for (const auto& [name, weight] : program.weights)
    result.weights[std::string(name_of(weight.dtype()))] += weight.size();
}

void describe_onnx(const onnx::Model& model, InspectResult& result) {
  result.inputs = api::infos_of(onnx::inputs_of(model.graph));
  result.outputs = api::infos_of(model.graph.outputs);
  for (const onnx::Node& node : model.graph.nodes) ++result.operators[full_op_type(node)];
  for (const onnx::Constant& constant : model.graph.initializers)
    result.weights[name_of(constant.type)] += element_count(constant.shape);
}

void inspect_model(const sessions::ModelFile& model, const InspectOptions& options, InspectResult& result) {
  const bool is_onnx = model.onnx() != nullptr;
  is_onnx ? describe_onnx(*model.onnx(), result) : describe_program(*model.program(), result);
  const InputShapes shapes = options.chip.is_given() ? model.with_default_shapes(options.shapes) : options.shapes;
  const ir::Graph graph = model.import_leniently(shapes, result.refused).graph;
  const auto quantizes = [](const auto& count) {
    return count.first.find("uantize") != std::string::npos || count.first.ends_with("NBits");
  };
  const bool is_quantized = graph.is_quantized() || (is_onnx && std::ranges::any_of(result.operators, quantizes));
  result.kind = format("{} {} model", is_quantized ? "quantized" : "float", is_onnx ? "ONNX" : "PyTorch");
  if (!options.chip.is_given()) return;
  if (is_onnx) require_fixed_shapes(model.onnx()->graph, shapes);
  const compiler::Options target = {api::resolve(options.chip), api::resolve(options.qnn), emit::kExecuTorch};
  const compiler::Coverage coverage = api::check_for_chip(passes::legalize(passes::simplify(graph)), target);
  result.chip = target.chip.describe();
  result.on_cpu = coverage.on_cpu;
  result.in_fp16 = coverage.in_fp16;
  if (result.refused.empty() && coverage.refused.empty()) result.latency = coverage.latency;
  result.refused.insert(result.refused.end(), coverage.refused.begin(), coverage.refused.end());
}

MethodInfo describe_method(const pte::Method& method, const pte::Facts& facts) {
  const auto list = [&](const pte::Indices& indices, const std::vector<std::string>& names,
                        const std::vector<pte::PortEncoding>& encodings, std::string_view stem) {
    std::vector<TensorInfo> tensors;
    for (const int32_t index : indices) {
      const pte::Value& value = method.values[index];
      if (value.kind != pte::Value::Kind::Tensor) continue;
      const size_t position = tensors.size();
      const auto [scale, zero_point] = position < encodings.size() ? encodings[position] : pte::PortEncoding();
      tensors.push_back({position < names.size() ? names[position] : format("{}_{}", stem, position),
                         std::string(name_of(value.dtype)), value.shape,
                         scale > 0 ? format("scale {}, zero point {}", static_cast<float>(scale), zero_point) : ""});
    }
    return tensors;
  };
  return {method.name, list(method.inputs, facts.input_names, facts.input_encodings, "input"),
          list(method.outputs, facts.changed_inputs, facts.output_encodings, "output"), facts.latency};
}

void inspect_program(const pte::Program& program, const InspectOptions& options, InspectResult& result) {
  result.kind = "ExecuTorch program";
  const pte::Facts facts = pte::read_facts(program, options.method);
  const pte::Method& method = find_method(program, options.method);
  const MethodInfo chosen = describe_method(method, facts);
  result.method = chosen.name;
  result.inputs = chosen.inputs;
  result.outputs = chosen.outputs;
  result.latency = chosen.latency;
  result.shares_weights = facts.shares_weights;
  for (const pte::Method& each : program.methods) {
    if (!each.instructions.empty())
      result.methods.push_back(describe_method(each, pte::read_facts(program, each.name)));
  }
  if (result.methods.size() == 1) result.methods.clear();

  for (const pte::Instruction& call : method.instructions) {
    if (call.kind == pte::Instruction::Kind::Delegate)
      ++result.operators[method.delegates[call.index].backend + " delegate"];
    if (call.kind == pte::Instruction::Kind::Kernel)
      ++result.operators[method.kernels[call.index].name + " on the CPU"];
  }
  for (const pte::NodeFact& node : facts.nodes) {
    if (node.is_on_cpu) result.on_cpu.push_back({node.op, node.module, "", "compiled as a CPU kernel"});
  }
  if (method.delegates.empty()) return;
  const pte::QnnDelegate delegate = pte::unpack(method.delegates[0]);
  result.chip = runtime::chip_of(delegate).describe();
  result.oldest_runtime = sessions::sdk_version_of(program, delegate, api::resolve(options.qnn));
}

/// An app sees the model's own ports and nodes, and not those of the program that hexcast runs for it.
void describe_compiled_onnx(const onnx::Model& model, InspectResult& result) {
  result.kind = "ONNX model for ONNX Runtime's QNN provider";
  const auto with_notes = [](std::vector<TensorInfo> ports, const std::vector<TensorInfo>& noted) {
    for (size_t i = 0; i < std::min(ports.size(), noted.size()); ++i) {
      if (ports[i].dtype == noted[i].dtype) ports[i].note = noted[i].note;
    }
    return ports;
  };
  result.inputs = with_notes(api::infos_of(model.graph.inputs), result.inputs);
  result.outputs = with_notes(api::infos_of(model.graph.outputs), result.outputs);
  result.operators.clear();
  for (const onnx::Node& node : model.graph.nodes) ++result.operators[full_op_type(node)];
}

void inspect_binary(const Bytes& binary, const InspectOptions& options, InspectResult& result) {
  const qnn::BinaryInfo info = qnn::describe_on_host(api::resolve(options.qnn), binary);
  result.kind = "QNN context binary";
  result.oldest_runtime = info.sdk_version;
  if (info.arch != 0)
    result.chip = format("{} (HTP v{})", qnn::make_chip(info.soc_model, info.arch, 0).name, info.arch);
  const auto add = [](const qnn::TensorSpec& tensor, std::vector<TensorInfo>& list) {
    const std::string note = describe_scale(tensor.quantization);
    list.push_back({tensor.name, std::string(name_of(storage_of(tensor.type))), tensor.shape, note});
  };
  for (const qnn::GraphInfo& graph : info.graphs) {
    ++result.operators["graph " + graph.name];
    for (const qnn::TensorSpec& tensor : graph.inputs) add(tensor, result.inputs);
    for (const qnn::TensorSpec& tensor : graph.outputs) add(tensor, result.outputs);
  }
}

void inspect_dump(const InspectOptions& options, InspectResult& result) {
  const etdump::Dump dump = etdump::read_etdump(options.file.path);
  const Path record = options.etrecord.empty() ? options.file.path.parent_path() / "etrecord.bin" : options.etrecord;
  const bool has_record = !options.etrecord.empty() || exists(record);
  result.kind = "ETDump";
  result.profile = analysis::tabulate(dump, has_record ? etrecord::read_etrecord(record) : etrecord::Record());
  result.profile->notes.push_back(has_record ? format("Op types and modules are from {}.", record.string())
                                             : spelled("etrecord") + " adds op types and modules.");
}

}  // namespace

InspectResult inspect(const InspectOptions& options) {
  if (options.chip.is_given()) api::resolve(options.chip);
  const Bytes file = bytes_of(options.file);
  const std::string name = options.file.string();
  InspectResult result = {.size = file.size()};
  if (!api::is_program(options.file))
    api::refuse_changed(options, "method", format("on {}, which is not a .pte", name));
  if (api::is_program(options.file)) {
    const pte::Program program = api::read_program(options.file, options.qnn);
    with_context(name, [&] { inspect_program(program, options, result); });
    if (!pte::is_pte(file)) describe_compiled_onnx(onnx::read_model(options.file), result);
  } else if (etdump::is_etdump(file) || options.file.path.extension() == ".etdp") {
    inspect_dump(options, result);
  } else if (formats::is_zip(file) || options.file.path.extension() == ".pt2" || onnx::is_onnx(options.file)) {
    const sessions::ModelFile model(options.file);
    with_context(name, [&] { inspect_model(model, options, result); });
  } else if (options.file.path.extension() == ".bin") {
    with_context(name, [&] { inspect_binary(file, options, result); });
  } else {
    fail("{}: is not a .pt2, .onnx, .pte, QNN context binary (.bin) or ETDump (.etdp)", name);
  }
  return result;
}

}  // namespace hexcast
