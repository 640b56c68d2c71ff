#include <cstdlib>

#include "hexcast/base/error.h"
#include "hexcast/qnn/worker.h"

namespace hexcast::qnn {
namespace {

Path from_environment(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? Path() : Path(value);
}

Path libraries_in(const Path& folder, std::string_view advice) {
  std::error_code ignored;
  for (const Path& candidate : {folder, folder / "lib" / "x86_64-linux-clang"}) {
    if (exists(candidate / "libQnnHtp.so", ignored)) return absolute(candidate);
  }
  fail("Qualcomm's libQnnHtp.so is not in {}; {}", folder.string(), advice);
}

}  // namespace

Path locate_libraries(const Path& given) {
  if (!given.empty()) return libraries_in(given, "--qnn must name its folder, or the root of a QNN SDK");
  if (const Path sdk = from_environment("QNN_SDK_ROOT"); !sdk.empty()) {
    return libraries_in(sdk, "correct QNN_SDK_ROOT, or unset it to use the wheel onnxruntime-qnn");
  }
  // The Python launcher knows where pip put the wheel. `make` puts it beside the programs' folder.
  Path wheel = from_environment("HEXCAST_QNN_WHEEL");
  if (wheel.empty()) wheel = program_folder().parent_path() / "onnxruntime_qnn";
  return libraries_in(wheel, "run `pip install onnxruntime-qnn`, or name a QNN SDK with --qnn");
}

}  // namespace hexcast::qnn
