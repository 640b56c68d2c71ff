#include "hexcast/api/other_formats.h"

#include "hexcast/emit/bare_binaries.h"
#include "hexcast/emit/onnx.h"
#include "hexcast/formats/onnx/file.h"

namespace hexcast::api {
namespace {

/// ONNX Runtime copies a binary that is part of the model several times while it loads.
constexpr size_t kLargestEmbeddedBinary = 64'000'000;

/// The files of one compiled module.
class StagedFiles {
 public:
  StagedFiles(const compiler::Options& options, const FileNames& names, const std::vector<Path>& made_from,
              OutputFolder& folder)
      : options_(options), names_(names), made_from_(made_from), folder_(folder) {}

  /// Returns the file's name. A binary that several methods share is written once.
  std::string add_binary(const Bytes& binary) {
    const std::string next = names_.binary(options_.settings.format, binaries_.size());
    const auto [known, is_new] = binaries_.emplace(binary.data(), next);
    if (is_new) write_file(stage(next), binary.text());
    return known->second;
  }

  emit::PlaceBinary placement(bool is_shared) {
    return [this, is_shared](const Bytes& binary) {
      return is_shared || binary.size() > kLargestEmbeddedBinary ? std::optional(add_binary(binary)) : std::nullopt;
    };
  }

  void add_model(const std::string& name, const onnx::Model& model) {
    onnx::write_model(stage(name), model, [&] { return stage(name + ".data"); });
  }

  Path stage(const std::string& name) { return folder_.stage(staged_.emplace_back(name), made_from_); }

  CompileResult result_for(const std::string& name) const {
    CompileResult result = {.pte = folder_.path(name), .chip = options_.chip.describe()};
    result.format = options_.settings.format;
    for (const std::string& each : staged_) {
      result.size += file_size(folder_.staging() / each);
      if (each != name) result.other_files.push_back(folder_.path(each));
    }
    return result;
  }

 private:
  const compiler::Options& options_;
  const FileNames& names_;
  const std::vector<Path>& made_from_;
  OutputFolder& folder_;
  std::map<const std::byte*, std::string> binaries_;
  std::vector<std::string> staged_;
};

}  // namespace

std::vector<CompileResult> save_in_format(const compiler::CompiledModule& module, const compiler::Options& options,
                                          const Provenance& provenance, const FileNames& names,
                                          const std::vector<Path>& made_from, OutputFolder& folder) {
  StagedFiles files(options, names, made_from, folder);
  if (options.settings.format == "bin") {
    const std::string text =
        emit::describe_binaries(module, options, [&](const Bytes& binary) { return files.add_binary(binary); });
    write_file(files.stage(names.description()), text);
    return {module.methods.size(), files.result_for(names.compiled("bin"))};
  }
  std::vector<std::string> models;
  for (const compiler::CompiledMethod& method : module.methods) {
    onnx::Model model = emit::to_onnx(module, models.size(), options, files.placement(module.shares_weights));
    add_provenance(provenance, model);
    const bool is_plain = module.methods.size() == 1 && method.source.name == ir::kForward;
    files.add_model(models.emplace_back((is_plain ? names : FileNames(method.source.name)).compiled("onnx")), model);
  }
  std::vector<CompileResult> results;
  for (const std::string& name : models) results.push_back(files.result_for(name));
  return results;
}

CompileResult save_wrapped_in_onnx(const Bytes& binary, const qnn::BinaryInfo& info, const compiler::Options& options,
                                   const FileNames& names, const std::vector<Path>& made_from, OutputFolder& folder) {
  StagedFiles files(options, names, made_from, folder);
  files.add_model(names.compiled("onnx"), emit::wrap_in_onnx(binary, info, options, files.placement(false)));
  return files.result_for(names.compiled("onnx"));
}

}  // namespace hexcast::api
