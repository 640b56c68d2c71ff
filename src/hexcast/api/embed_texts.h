#pragma once

#include "hexcast/api/embed.h"

namespace hexcast::api {

/// Returns no texts if the options name none.
std::vector<tasks::Text> texts_of(const TextChoice& choice, bool is_reranker);

}  // namespace hexcast::api
