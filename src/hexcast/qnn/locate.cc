#include <algorithm>

#include "hexcast/base/error.h"
#include "hexcast/qnn/worker.h"

namespace hexcast::qnn {
namespace {

Path libraries_in(const Path& folder, const std::string& remedy) {
  std::error_code ignored;
  for (const Path& candidate : {folder, folder / "lib" / "x86_64-linux-clang"}) {
    if (exists(candidate / "libQnnHtp.so", ignored)) return absolute(candidate);
  }
  throw Error(format("Qualcomm's libQnnHtp.so is not in {}", folder.string()), remedy);
}

/// Some users copy only the folders for their device out of an SDK.
bool is_only_for_devices(const Path& sdk) {
  std::error_code ignored;
  const auto is_for_arm = [](const Path& folder) { return folder.filename().string().starts_with("aarch64-"); };
  const std::filesystem::directory_iterator folders(sdk / "lib", ignored);
  return !exists(sdk / "lib" / "x86_64-linux-clang", ignored) && std::any_of(begin(folders), end(folders), is_for_arm);
}

}  // namespace

Path named_sdk(const Path& given) { return given.empty() ? Path(from_environment("QNN_SDK_ROOT")) : given; }

Path locate_libraries(const Path& given) {
  if (const Path sdk = named_sdk(given); !sdk.empty() && !is_only_for_devices(sdk)) {
    return libraries_in(sdk, given.empty() ? "correct QNN_SDK_ROOT, or unset it to use the wheel onnxruntime-qnn"
                                           : spelled("qnn") + " must name its folder, or the root of a QNN SDK");
  }
  // The Python launcher knows where pip put the wheel. `make` puts it beside the programs' folder.
  Path wheel = context().qnn_wheel;
  if (wheel.empty()) wheel = from_environment("HEXCAST_QNN_WHEEL");
  if (wheel.empty()) wheel = program_folder().parent_path() / "onnxruntime_qnn";
  return libraries_in(wheel, "run `pip install onnxruntime-qnn`, or name a QNN SDK with " + spelled("qnn"));
}

}  // namespace hexcast::qnn
