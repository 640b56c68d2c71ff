#include "hexcast/api/embed_texts.h"

#include "hexcast/generate/tokenizer/unicode.h"

namespace hexcast::api {

std::vector<tasks::Text> texts_of(const TextChoice& choice, bool is_reranker) {
  if (!choice.file.empty() && !choice.texts.empty())
    throw UsageError(format("give {} or {}, not both", spelled("input_list"), spelled("text")));
  if (!is_reranker && !choice.queries.empty())
    throw UsageError("only a reranker takes queries with passages",
                     "an embedding model takes a query as any other text");
  const std::vector<std::string>& queries = choice.queries;
  if (is_reranker && !choice.texts.empty() && queries.empty())
    throw UsageError(format("a reranker needs {} for its passages", spelled("query")));
  if (!std::ranges::all_of(choice.texts, generate::is_utf8) || !std::ranges::all_of(queries, generate::is_utf8))
    throw UsageError("a text is not UTF-8");

  std::vector<tasks::Text> texts;
  if (!choice.file.empty()) texts = tasks::read_texts(choice.file, is_reranker && queries.empty());
  for (const std::string& text : choice.texts) texts.push_back({"", text});
  if (queries.empty()) return texts;
  if (texts.empty() || (queries.size() > 1 && queries.size() != texts.size()))
    throw UsageError(format("{} needs passages, and one query for all of them or for each; there are {} for {}",
                            spelled("query"), queries.size(), count_of(texts.size(), "passage")));
  for (size_t i = 0; i < texts.size(); ++i) texts[i].query = queries[i % queries.size()];
  return texts;
}

}  // namespace hexcast::api
