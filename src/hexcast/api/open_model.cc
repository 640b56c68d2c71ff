#include "hexcast/api/open_model.h"

#include "hexcast/api/language_model.h"
#include "hexcast/api/provenance.h"
#include "hexcast/api/saving.h"
#include "hexcast/base/temporary_folder.h"
#include "hexcast/emit/onnx.h"
#include "hexcast/emit/pte.h"
#include "hexcast/formats/onnx/file.h"
#include "hexcast/formats/torch/zip.h"

namespace hexcast::api {
namespace {

pte::Program compile_alone(const Path& file, const pte::Program& program, const pte::Facts& facts,
                           const QnnOptions& qnn) {
  const Path source = file.parent_path() / FileNames(facts.method).quantized();
  const std::map<std::string, std::string> hashes = read_provenance(file).method_hashes;
  const bool is_known = hashes.contains(facts.method);
  if (!is_known || content_hash(source) != hashes.at(facts.method)) {
    const std::string restore = is_known ? format(", put the {} of its build beside it{}", source.filename().string(),
                                                  exists(source) ? " in place of the one from another build" : "")
                                         : "";
    throw Error(
        format("{}: its methods share weights, which the emulator cannot load", file.string()),
        format("name a device with {}{}, or build with {}", spelled("device"), restore, spelled("no_weight_sharing")));
  }
  const compiler::Options options = {
      .chip = runtime::chip_of(pte::unpack(find_method(program, facts.method).delegates.at(0))),
      .qnn = resolve(qnn),
      .runtime = emit::kExecuTorch,
      .settings = {.quantized_io = !facts.input_encodings.empty() || !facts.output_encodings.empty()},
      .images = facts.images,
      .cache = cache_if(true),
      .form = facts.form};
  return emit::to_pte(compiler::compile({{load_for_npu(source, {}).rewritten.as_method(facts.method)}}, options),
                      options);
}

}  // namespace

std::unique_ptr<device::Device> connect(const DeviceOptions& device, const QnnOptions& qnn) {
  return device.is_given() ? std::make_unique<device::Device>(device, resolve(qnn)) : nullptr;
}

InputFile model_file(const InputFile& given) {
  return llm::is_bundle(given.file()) ? InputFile(llm::read_bundle(given.path).pte()) : given;
}

bool is_program(const InputFile& file) {
  return pte::is_pte(bytes_of(file)) || file.path.extension() == ".pte" || onnx::is_compiled(file);
}

pte::Program read_program(const InputFile& file, const QnnOptions& qnn) {
  if (pte::is_pte(bytes_of(file)) || !onnx::is_onnx(file)) return pte::read_pte(file.path);
  const emit::BinarySource binaries = {
      [&](const std::string& name) { return map_file(onnx::file_beside(file, name)); },
      [&](const Bytes& binary) { return qnn::describe_on_host(resolve(qnn), binary); }};
  onnx::Model model = onnx::read_model(file);
  return with_context(file.string(), [&] { return emit::to_program(std::move(model), binaries); });
}

pte::Program program_for_emulator(const Path& file, const pte::Program& program, const std::string& method,
                                  const QnnOptions& qnn) {
  constexpr const char* kTwinWarning = "the emulator runs a twin of the .pte, without shared weights";
  pte::Program loadable = program;
  if (file.filename() == "model.pte" && llm::is_bundle(absolute(file).parent_path())) {
    LanguageModel model({.build = {.qnn = qnn}, .ready = file}, false);
    if (model.needs_twin(false)) warn(kTwinWarning);
    loadable = model.emulated_programs(false).decoder;
  } else if (const pte::Facts facts = pte::read_facts(program, method);
             facts.shares_weights && !find_method(program, method).delegates.empty()) {
    loadable = compile_alone(file, program, facts, qnn);
    warn(kTwinWarning);
  }
  std::erase_if(loadable.methods,
                [&](const pte::Method& each) { return !each.instructions.empty() && each.name != method; });
  return loadable;
}

std::unique_ptr<sessions::MethodChooser> open_program(const InputFile& given, const QnnOptions& qnn,
                                                      device::Device* device, const sessions::RunSettings& settings) {
  const Path& file = given.path;
  const pte::Program program = read_program(given, qnn);
  // A device's runner takes only a .pte.
  std::shared_ptr<TemporaryFolder> converted;
  if (device != nullptr && !pte::is_pte(bytes_of(given))) {
    converted = std::make_shared<TemporaryFolder>();
    pte::write_pte(converted->path() / "model.pte", program);
  }
  if (device != nullptr) device->prepare_for(sessions::needs_of(file, program, resolve(qnn)));
  const auto open = [=](const std::string& method) {
    sessions::RunSettings own = settings;
    own.method = method;
    const pte::Program loadable = device != nullptr ? program : program_for_emulator(file, program, method, qnn);
    return with_context(file.string(), [&] {
      return std::make_unique<sessions::ProgramSession>(converted ? converted->path() / "model.pte" : file, loadable,
                                                        resolve(qnn), device, own);
    });
  };
  return std::make_unique<sessions::MethodChooser>(file, program, settings.method,
                                                   device != nullptr ? device->place() : qnn::kHostPlace, open);
}

std::unique_ptr<sessions::Session> open_session(const InputFile& file, const QnnOptions& qnn, device::Device* device,
                                                const std::string& method) {
  if (is_program(file)) return open_program(file, qnn, device, {method});
  if (file.path.extension() == ".bin" && !formats::is_zip(bytes_of(file)))
    fail("{}: a bare context binary cannot run by itself; `hexcast compile` wraps it as a .pte", file.string());
  if (!method.empty())
    throw UsageError(format("{} has no effect on {}, which is not a .pte", spelled("method"), file.string()));
  return sessions::open_on_host(file);
}

}  // namespace hexcast::api
