// libFuzzer's entry for each parser that we wrote; HEXCAST_PARSER chooses one. An exception is a right answer, as the
// program makes a message of it. A crash, a sanitizer's report or a hang is a finding.

#include <cstdlib>
#include <new>

#include "hexcast/aten/import.h"
#include "hexcast/base/json.h"
#include "hexcast/base/parallel.h"
#include "hexcast/base/temporary_folder.h"
#include "hexcast/formats/onnx/file.h"
#include "hexcast/formats/profile/etdump.h"
#include "hexcast/formats/profile/etrecord.h"
#include "hexcast/formats/pte/facts.h"
#include "hexcast/formats/pte/qnn_delegate.h"
#include "hexcast/formats/samples/labels.h"
#include "hexcast/formats/samples/npy.h"
#include "hexcast/formats/samples/orientation.h"
#include "hexcast/formats/torch/pt2.h"
#include "hexcast/formats/torch/tensor_file.h"
#include "hexcast/formats/weights/safetensors.h"
#include "hexcast/generate/jinja/template.h"
#include "hexcast/generate/tokenizer/tokenizer.h"
#include "hexcast/llm/config.h"
#include "hexcast/onnx/cut.h"
#include "hexcast/onnx/import.h"
#include "hexcast/quant/recipe.h"

namespace hexcast {
namespace {

const Path kSample = HEXCAST_SOURCE "/tests/integration/archives/torch-2.8";
const std::vector<formats::InputSpec> kInputs = {{"x", DType::F32, {1, 3, 6, 6}}, {"y", DType::F32, {1, 4}}};

Path scratch() {
  static const TemporaryFolder folder;
  return folder.path();
}

Path as_file(const Bytes& data) {
  write_file(scratch() / "input", data.text());
  return scratch() / "input";
}

/// The graph alone is fuzzed, as a change of its length would break the archive around it.
void read_graph(const Bytes& data) {
  static const formats::ZipReader zip(map_file(kSample.string() + ".pt2"));
  formats::ZipEntries entries;
  for (const std::string& name : zip.names())
    entries.emplace_back(name, name == "models/model.json" ? data : zip.read(name));
  aten::import_program(formats::read_pt2(as_file(formats::zip_in_memory("model", entries))));
}

void read_onnx(const Bytes& data) {
  const onnx::Model model = onnx::read_model({"model.onnx", data});
  NodeNotes blockers;
  onnx::import_leniently(model, {}, onnx::DynamicRounding::Dropped, blockers);
  onnx::cut_model(model, {}, {model.graph.nodes.at(0).outputs.at(0)}, {});
}

void read_pickle(const Bytes& data) {
  const Bytes storage = Tensor::full(DType::F32, {64}, 1).bytes();
  formats::read_torch_record(formats::zip_in_memory("archive", {{"data.pkl", data}, {"data/0", storage}}));
}

void read_pte(const Bytes& data) {
  const pte::Program program = pte::read_pte(as_file(data));
  for (const pte::Method& method : program.methods) {
    for (const pte::Delegate& delegate : method.delegates) pte::unpack(delegate);
  }
  pte::read_facts(program);
}

void read_list(const Bytes& data) {
  static const bool has_sample = copy_file(kSample.string() + ".npz", scratch() / "a b.npz");
  if (has_sample) formats::InputList(as_file(data), kInputs).read(0);
}

void read_labels(const Bytes& data) {
  static const formats::InputList samples(HEXCAST_SOURCE "/examples/shapes/evaluation.txt",
                                          {{"x", DType::F32, {1, 1, 24, 24}}});
  formats::read_labels(as_file(data), samples);
}

void render_template(const Bytes& data) {
  static const Json variables = Json::parse(
      R"({"messages": [{"role": "user", "content": "a é"}], "add_generation_prompt": true, "tools": null})");
  jinja::render(std::string(data.text()), variables);
}

void use(const generate::Tokenizer& tokenizer) {
  generate::TextStream stream(tokenizer);
  for (const generate::Token token : tokenizer.encode_whole("ab a<s> é 12\n")) stream.add(token);
}

const std::map<std::string, std::function<void(const Bytes&)>> kParsers = {
    {"archive", [](const Bytes& data) { formats::read_pt2(as_file(data)); }},
    {"config", [](const Bytes& data) { llm::parse_config(Json::parse(shallow(data.text())), 64); }},
    {"etdump", [](const Bytes& data) { etdump::read_etdump(as_file(data)); }},
    {"etrecord", [](const Bytes& data) { etrecord::read_etrecord(as_file(data)); }},
    {"exif",
     [](const Bytes& data) {
       formats::upright(Tensor::full(DType::U8, {2, 3, 3}, 0), formats::exif_of_jpeg(data.text()));
     }},
    {"graph", read_graph},
    {"labels", read_labels},
    {"list", read_list},
    {"numpy",
     [](const Bytes& data) { formats::is_npz(data) ? void(formats::read_npz(data)) : void(formats::read_npy(data)); }},
    {"onnx", read_onnx},
    {"pickle", read_pickle},
    {"pte", read_pte},
    {"ranked_tokens", [](const Bytes& data) { use(generate::parse_ranked_tokens(data.text())); }},
    {"recipe", [](const Bytes& data) { quant::to_toml(quant::read_recipe(as_file(data))); }},
    {"safetensors", [](const Bytes& data) { formats::read_safetensors(as_file(data)); }},
    {"template", render_template},
    {"tokenizer", [](const Bytes& data) { use(generate::parse_tokenizer_json(data.text())); }},
};

}  // namespace
}  // namespace hexcast

// A tensor that does not fit is "out of memory" in the program, where the sanitizer would abort.
void* operator new(size_t size, std::align_val_t alignment) {
  constexpr size_t kLargest = 64 << 20;
  void* memory = nullptr;
  if (size > kLargest || posix_memalign(&memory, static_cast<size_t>(alignment), size) != 0) throw std::bad_alloc();
  return memory;
}

void operator delete(void* memory, std::align_val_t /*alignment*/) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*size*/, std::align_val_t /*alignment*/) noexcept { std::free(memory); }

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const auto parse = hexcast::kParsers.at(hexcast::from_environment("HEXCAST_PARSER"));
  const hexcast::ContextScope one_thread({.threads = 1});
  try {
    parse(hexcast::Bytes::copy_of(data, size));
  } catch (const std::exception&) {
    return 0;
  }
  return 0;
}
