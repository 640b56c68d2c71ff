#include "hexcast/formats/pte/qnn_delegate.h"

#include <delegate_options_generated.h>
#include <xxhash.h>

#include "hexcast/base/error.h"

namespace hexcast::pte {
namespace {

constexpr std::string_view kBackend = "QnnBackend";
constexpr uint32_t kMagic = 0x5678ABCD;
constexpr size_t kPayloadHeaderSize = 256;
constexpr int32_t kHtp = 2;

constexpr size_t kSignatureOffset = 4;
constexpr size_t kSizeOffset = 12;
/// ExecuTorch ignores the rest of the header. We put a tag there, and then the binary's hash.
constexpr size_t kTagOffset = 20;
constexpr std::string_view kTag = "hexcast1";
constexpr size_t kHashOffset = kTagOffset + kTag.size();

uint64_t hash_of(const Bytes& binary) { return XXH3_64bits(binary.data(), binary.size()) >> 1; }

Bytes wrap(const Bytes& binary) {
  std::string header;
  append_raw(header, kMagic);
  const uint64_t hash = hash_of(binary);
  append_raw(header, hash);
  append_raw(header, uint64_t{binary.size()});
  header += kTag;
  append_raw(header, hash);
  header.resize(kPayloadHeaderSize);
  Bytes payload = Bytes::allocate(kPayloadHeaderSize + binary.size());
  std::memcpy(payload.mutable_data(), header.data(), kPayloadHeaderSize);
  std::memcpy(payload.mutable_data() + kPayloadHeaderSize, binary.data(), binary.size());
  return payload;
}

Bytes encode_options(const QnnDelegate& delegate) {
  constexpr int32_t kLogErrors = 1;
  flatbuffers::FlatBufferBuilder builder;
  const auto npu = options::CreateNpu(builder, static_cast<int32_t>(delegate.arch), delegate.vtcm_mb);
  const auto soc = options::CreateSoc(builder, static_cast<int32_t>(delegate.soc_model), npu);
  const auto spill_fill = static_cast<int32_t>(delegate.spill_fill_bytes <= INT32_MAX ? delegate.spill_fill_bytes : 0);
  const auto htp = options::CreateHtpSettings(builder, spill_fill, delegate.performance_mode, delegate.fp16 ? 1 : 0, 0,
                                              true, false, true, spill_fill > 0);
  const auto backend = options::CreateBackend(builder, kHtp, htp);
  const std::vector<flatbuffers::Offset<options::OpPackage>> none;
  const auto op_packages = options::CreateOpPackagesDirect(builder, &none);
  builder.Finish(options::CreateOptionsDirect(builder, soc, backend, "", kLogErrors, false, false, 0,
                                              delegate.shared_buffer, delegate.from_context_binary, false, "",
                                              op_packages));
  return Bytes::copy_of(builder.GetBufferPointer(), builder.GetSize());
}

}  // namespace

Delegate pack(const QnnDelegate& delegate) {
  if (delegate.context_binary.size() > UINT32_MAX) {
    fail("the compiled model has {}, but ExecuTorch loads at most 4 GiB at once; use fewer bits for the weights",
         describe_bytes(delegate.context_binary.size()));
  }
  return {std::string(kBackend), wrap(delegate.context_binary), "qnn_compile_spec", encode_options(delegate)};
}

void sign_delegates(Program& program) {
  std::string contents;
  for (const Method& method : program.methods) {
    contents += method.name;
    for (const Kernel& kernel : method.kernels) contents += kernel.name + kernel.overload;
    for (const Value& value : method.values) {
      contents += format("{} {} {}", value.integer, value.real, value.text);
      if (value.data) append_raw(contents, hash_of(*value.data));
    }
    for (const Delegate& delegate : method.delegates) {
      contents += delegate.setting.text();
      append_raw(contents, delegate.payload.read<uint64_t>(kHashOffset));
    }
  }
  for (Method& method : program.methods) {
    for (Delegate& delegate : method.delegates) {
      const auto own = delegate.payload.read<uint64_t>(kHashOffset);
      const uint64_t signature = XXH3_64bits_withSeed(contents.data(), contents.size(), own) >> 1;
      std::memcpy(delegate.payload.mutable_data() + kSignatureOffset, &signature, sizeof signature);
    }
  }
}

bool is_damaged(const Delegate& delegate, bool is_from_hexcast) {
  const std::string_view payload = delegate.payload.text();
  const bool has_tag = payload.size() >= kPayloadHeaderSize && payload.substr(kTagOffset, kTag.size()) == kTag;
  if (!has_tag && !is_from_hexcast) return false;
  // Up to version 2 of the facts, the signature is the hash.
  const auto hash = delegate.payload.read<uint64_t>(has_tag ? kHashOffset : kSignatureOffset);
  return hash != hash_of(unpack(delegate).context_binary);
}

QnnDelegate unpack(const Delegate& delegate) {
  if (delegate.backend != kBackend) fail("uses the backend {}, but hexcast runs only {}", delegate.backend, kBackend);
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(delegate.setting.data()), delegate.setting.size());
  const auto* root = options::VerifyOptionsBuffer(verifier) ? options::GetOptions(delegate.setting.data()) : nullptr;
  if (root == nullptr || root->soc() == nullptr || root->soc()->npu() == nullptr || root->backend() == nullptr) {
    fail("its QNN settings are damaged, or name no single chip");
  }
  if (root->backend()->kind() != kHtp || root->backend()->htp() == nullptr) fail("was not compiled for the NPU (HTP)");
  if (root->online_prepare()) fail("is compiled on the device (online_prepare); export it without that option");

  const options::HtpSettings& htp = *root->backend()->htp();
  const Bytes& payload = delegate.payload;
  const bool wrapped = payload.read<uint32_t>(0) == kMagic;
  return {.context_binary = wrapped ? payload.slice(kPayloadHeaderSize, payload.read<uint64_t>(kSizeOffset)) : payload,
          .soc_model = static_cast<uint32_t>(root->soc()->model()),
          .arch = static_cast<uint32_t>(root->soc()->npu()->arch()),
          .vtcm_mb = root->soc()->npu()->vtcm_mb(),
          .fp16 = htp.fp16() != 0,
          .shared_buffer = root->shared_buffer(),
          .from_context_binary = root->from_context_binary(),
          .performance_mode = htp.performance_mode(),
          .spill_fill_bytes = htp.shares_spill_fill() ? static_cast<uint64_t>(std::max(htp.spill_fill_bytes(), 0)) : 0};
}

}  // namespace hexcast::pte
