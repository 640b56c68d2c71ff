#pragma once

#include "hexcast/generate/chat.h"
#include "hexcast/llm/weights.h"

// These functions return about `token_count` tokens, as int32 [windows, length].

namespace hexcast::llm {

/// A longer calibration window costs much memory, and shows nothing new.
inline int64_t window_length(const Config& config) { return std::min<int64_t>(config.context, 1024); }

Tensor join_windows(const Tensor& first, const Tensor& second);

/// Reads calibration tokens from plain text or from chats. Only the parts that are used are tokenized.
Tensor read_calibration(const Path& path, const Config& config, const generate::Language& language,
                        int64_t token_count);

/// Generates calibration tokens by sampling from the model itself.
Tensor generate_calibration(const Weights& weights, const Config& config, const generate::Language& language,
                            int64_t token_count);

/// Generates code, chats and other languages, to go with a calibration text that may have none of them.
Tensor generate_varied_text(const Weights& weights, const Config& config, const generate::Language& language,
                            int64_t token_count);

/// Generates calibration tokens by continuing these openings. `images` has the embeddings of their images, or is null.
Tensor generate_calibration(const Weights& weights, const Config& config, const std::vector<generate::Tokens>& openings,
                            const std::shared_ptr<generate::ImageEmbeddings>& images, int64_t token_count);

}  // namespace hexcast::llm
