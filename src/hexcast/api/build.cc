#include "hexcast/api/method_build.h"
#include "hexcast/api/module_build.h"
#include "hexcast/api/unused_options.h"

namespace hexcast {

BuildResult build(const BuildOptions& options) {
  if (options.methods.size() < 2) api::refuse_changed(options, "no_weight_sharing", "on a model with one method");
  if (!options.methods.empty()) return api::build_module(options);

  api::MethodBuild method(options, ir::kForward, api::FileNames(options.model));
  const std::unique_ptr<device::Device> device = api::connect_for(method.compile_options());
  OutputFolder folder(options.output_folder, method.file_names(), method.input_files());
  method.open(folder, device.get());
  method.run(nullptr);
  const CompileResult file =
      save_compiled(method.compiled(), method.compiler_options(), method.provenance(),
                    api::FileNames(method.compiled_from()), {method.compiled_from().file()}, folder);
  BuildResult result = method.finish(file, "", {});
  folder.commit();
  return result;
}

}  // namespace hexcast
