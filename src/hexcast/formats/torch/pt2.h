#pragma once

#include <array>

#include "hexcast/base/sources.h"
#include "hexcast/formats/torch/program.h"

namespace hexcast::formats {

/// Dense weights stay in the mapped file.
torch::Program read_pt2(const InputFile& source);

/// The program must be static, and its weights parameters or buffers. The extra files are texts by name.
void write_pt2(const Path& path, const torch::Program& program,
               const std::map<std::string, std::string>& extra_files = {});

/// The extra file with a program's `onnx_outputs`, and the version of that file and of the escaped names.
inline constexpr const char* kOnnxNamesFile = "extra/hexcast_onnx.json";
inline constexpr int kOnnxNamesVersion = 1;

/// The dtype codes of torch.export's schema.
inline constexpr std::array<std::pair<int, DType>, 11> kPt2DTypes = {{
    {1, DType::U8},
    {2, DType::I8},
    {3, DType::I16},
    {4, DType::I32},
    {5, DType::I64},
    {6, DType::F16},
    {7, DType::F32},
    {8, DType::F64},
    {12, DType::Bool},
    {13, DType::BF16},
    {28, DType::U16},
}};

}  // namespace hexcast::formats
