#include <algorithm>

#include "hexcast/base/error.h"
#include "hexcast/base/os.h"
#include "hexcast/qnn/worker.h"

namespace hexcast::qnn {
namespace {

/// The folder of an SDK that has the libraries for this host.
constexpr const char* kHostTarget = kHostHasNpu ? "aarch64-oe-linux-gcc11.2" : "x86_64-linux-clang";

Path libraries_in(const Path& folder, const std::string& remedy) {
  std::error_code ignored;
  for (const Path& candidate : {folder, folder / "lib" / kHostTarget}) {
    if (exists(candidate / "libQnnHtp.so", ignored)) return absolute(candidate);
  }
  throw Error(format("Qualcomm's libQnnHtp.so is not in {}", folder.string()), remedy);
}

/// Returns the folder, or its package folder, if that holds libQnnHtp.so for 64-bit Arm.
Path arm_libraries_in(const Path& folder) {
  std::error_code ignored;
  for (const Path& candidate : {folder, folder / "onnxruntime_qnn"}) {
    if (!is_regular_file(candidate / "libQnnHtp.so", ignored)) continue;
    const Bytes file = map_file(candidate / "libQnnHtp.so");
    // An ELF header names its processor at this offset.
    constexpr size_t kMachineOffset = 18;
    constexpr uint16_t kAarch64 = 183;
    if (file.size() > kMachineOffset + 1 && file.read<uint16_t>(kMachineOffset) == kAarch64) return absolute(candidate);
  }
  return {};
}

/// Some users copy only the folders for their device out of an SDK.
bool is_only_for_devices(const Path& sdk) {
  if (!arm_libraries_in(sdk).empty()) return !kHostHasNpu;
  std::error_code ignored;
  const auto is_for_arm = [](const Path& folder) { return folder.filename().string().starts_with("aarch64-"); };
  const std::filesystem::directory_iterator folders(sdk / "lib", ignored);
  return !exists(sdk / "lib" / kHostTarget, ignored) && std::any_of(begin(folders), end(folders), is_for_arm);
}

/// The Python launcher knows where pip put the wheel. `make` puts it beside the programs' folder.
Path host_wheel() {
  Path wheel = context().qnn_wheel;
  if (wheel.empty()) wheel = from_environment("HEXCAST_QNN_WHEEL");
  return !wheel.empty() ? wheel : program_folder().parent_path() / "onnxruntime_qnn";
}

/// A wheel keeps the libraries that it bundles beside its package.
Path bundled_beside(const Path& package) {
  std::error_code ignored;
  return canonical(package, ignored).string() + ".libs";
}

}  // namespace

Path named_sdk(const Path& given) { return given.empty() ? Path(from_environment("QNN_SDK_ROOT")) : given; }

Path locate_libraries(const Path& given) {
  if (const Path sdk = named_sdk(given); !sdk.empty() && !is_only_for_devices(sdk)) {
    return libraries_in(sdk, given.empty() ? "correct QNN_SDK_ROOT, or unset it to use the wheel onnxruntime-qnn"
                                           : spelled("qnn") + " must name its folder, or the root of a QNN SDK");
  }
  return libraries_in(host_wheel(), "run `pip install onnxruntime-qnn`, or name a QNN SDK with " + spelled("qnn"));
}

Path locate_arm_wheel(const Path& given) {
  const Path sdk = named_sdk(given);
  if (!sdk.empty()) return arm_libraries_in(sdk);
  return arm_libraries_in(kHostHasNpu ? host_wheel() : program_folder().parent_path() / "qnn-aarch64-linux");
}

std::unique_ptr<TemporaryFolder> lend_cxx_runtime(const Path& libraries) {
  std::error_code ignored;
  if (kHostHasNpu || exists(bundled_beside(libraries), ignored) || os::can_open_library("libc++.so.1")) return nullptr;
  auto folder = std::make_unique<TemporaryFolder>();
  for (const Path& file : std::filesystem::directory_iterator(bundled_beside(host_wheel()), ignored)) {
    // The wheel's name for libc++.so.1 is like libc++-0123abcd.so.1.0, and its libraries ask for each other by those.
    const std::string name = file.filename();
    create_symlink(file, folder->path() / name);
    create_symlink(file, folder->path() / (name.substr(0, name.rfind('-')) + ".so.1"), ignored);
  }
  return folder;
}

}  // namespace hexcast::qnn
