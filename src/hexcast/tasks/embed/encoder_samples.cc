#include "hexcast/tasks/embed/encoder_samples.h"

#include <random>
#include <set>

#include "hexcast/quant/samples.h"

namespace hexcast::tasks {
namespace {

using generate::Tokens;

struct Tokenized {
  Tokens query;
  Tokens text;
};

using Pool = std::vector<Tokenized>;

/// Takes every fourth distinct text for measuring, or else all the others.
Pool pool_of(const drivers::TextEncoder& encoder, const std::vector<Text>& texts, bool is_measured) {
  constexpr size_t kMostTexts = 4096;
  std::vector<size_t> numbers;
  std::set<std::string_view> seen;
  for (size_t i = 0; i < texts.size(); ++i) {
    if (seen.insert(texts[i].text).second && (seen.size() % 4 == 0) == is_measured) numbers.push_back(i);
  }
  Pool pool;
  for (const size_t i : quant::spread(numbers, kMostTexts)) {
    Tokenized each = {encoder.tokenizer().encode(texts[i].query), encoder.tokenizer().encode(texts[i].text)};
    if (!each.text.empty()) pool.push_back(std::move(each));
  }
  return pool;
}

class SampleMaker {
 public:
  SampleMaker(const drivers::TextEncoder& encoder, const std::vector<Text>& given, bool is_measured)
      : encoder_(encoder), given_(pool_of(encoder, given, is_measured)), random_(is_measured ? 1 : 2) {
    for (const std::vector<Text>& group : own_texts()) own_.push_back(pool_of(encoder, group, is_measured));
    std::erase_if(own_, [](const Pool& pool) { return pool.empty(); });
    if (own_.empty()) fail("the tokenizer gives no tokens for ordinary text");
    for (const auto& [name, text] : encoder.settings().prompts) prompts_.push_back(encoder.tokenizer().encode(text));
  }

  /// Most samples have more than `shorter` tokens. The others serve the shorter methods, which share the weights.
  std::vector<SampleItem> make(int64_t shorter, int64_t length, size_t count) {
    const int64_t least = encoder_.special_count() + (encoder_.settings().is_reranker ? 2 : 1);
    const int64_t first = std::max(shorter + 1, least);
    std::vector<SampleItem> samples;
    for (size_t i = 0; i < count; ++i) {
      int64_t size = i % 3 == 1 ? between(least, std::max(length / 8, least)) : between(first, length);
      if (i % 12 == 0) size = length;
      if (i % 12 == 1) size = least + (i % 24 == 1 ? 0 : 1);
      const bool is_given = !given_.empty() && (i + i / 12) % 2 == 0;
      const drivers::Sequence sequence = is_given ? from_given(size, length) : from_own(size);
      samples.push_back(sample_of(encoder_.inputs_for(sequence, length)));
    }
    return samples;
  }

 private:
  /// The standard's distributions differ between C++ libraries, and the engine does not.
  size_t below(size_t count) { return random_() % count; }
  int64_t between(int64_t least, int64_t most) { return least + static_cast<int64_t>(below(most - least + 1)); }

  Tokenized joined(const Pool& pool, int64_t size) {
    Tokenized result = pool[below(pool.size())];
    while (std::ssize(result.text) < size) {
      const Tokens& next = pool[below(pool.size())].text;
      result.text.insert(result.text.end(), next.begin(), next.end());
    }
    return result;
  }

  /// A text that is about as long as wanted stays whole.
  drivers::Sequence from_given(int64_t size, int64_t length) {
    const Tokenized& whole = given_[below(given_.size())];
    const int64_t own_size = std::ssize(whole.query) + std::ssize(whole.text) + encoder_.special_count();
    const bool is_near = size < length && own_size <= length && own_size <= 2 * size && 2 * own_size >= size;
    return is_near ? sequence_of(whole, length) : sequence_of(joined(given_, size), size);
  }

  drivers::Sequence from_own(int64_t size) {
    // The first group is English prose, which most models are made for.
    const Pool& pool = own_[below(2) == 0 ? 0 : below(own_.size())];
    Tokenized made = joined(pool, 2 * size);
    const bool starts_anywhere = size < 8 || below(4) == 0;
    if (starts_anywhere) made.text.erase(made.text.begin(), made.text.begin() + between(0, size));
    if (below(2) == 0) add_other_words(made.text);
    if (below(3) == 0) made.query = pool[below(pool.size())].query;
    return sequence_of(made, size);
  }

  /// A few texts have too few words for calibration. Tokenizers give the common words the low ids.
  void add_other_words(Tokens& tokens) {
    const generate::Tokenizer& tokenizer = encoder_.tokenizer();
    const size_t count = std::min<size_t>(tokenizer.bytes.size(), encoder_.settings().vocabulary);
    for (generate::Token& token : tokens) {
      const auto other = static_cast<generate::Token>(below(below(count) + 1));
      const bool is_word = !tokenizer.special.contains(other) && !tokenizer.bytes[other].starts_with(" [unused");
      if (below(4) == 0 && is_word) token = other;
    }
  }

  drivers::Sequence sequence_of(Tokenized made, int64_t size) {
    const bool is_reranker = encoder_.settings().is_reranker;
    if (is_reranker && made.query.empty()) {
      const int64_t words = between(1, std::min<int64_t>(std::ssize(made.text), 12));
      made.query.assign(made.text.begin(), made.text.begin() + words);
    }
    // A search embeds short questions too.
    if (!is_reranker && !made.query.empty() && 2 * std::ssize(made.query) >= size) made.text = made.query;
    Tokens& first = is_reranker ? made.query : made.text;
    if (const size_t prompt = below(prompts_.size() + 1); prompt < prompts_.size())
      first.insert(first.begin(), prompts_[prompt].begin(), prompts_[prompt].end());
    return encoder_.assemble(first, is_reranker ? made.text : Tokens(), size);
  }

  const drivers::TextEncoder& encoder_;
  Pool given_;
  std::vector<Pool> own_;
  std::vector<Tokens> prompts_;
  std::mt19937_64 random_;
};

}  // namespace

std::map<int64_t, MethodSamples> encoder_samples(const drivers::TextEncoder& encoder, const std::vector<Text>& given) {
  SampleMaker for_calibration(encoder, given, false);
  SampleMaker for_measuring(encoder, given, true);
  std::map<int64_t, MethodSamples> samples;
  int64_t shorter = 0;
  for (const int64_t length : encoder.settings().lengths) {
    // The longest method rounds the weights for all, and the others need only their ranges.
    const int64_t token_count = length == encoder.settings().lengths.back() ? 12288 : 4096;
    const size_t count = std::clamp<int64_t>(token_count / length, 36, 96);
    samples[length] = {for_calibration.make(shorter, length, count), for_measuring.make(shorter, length, count / 2)};
    shorter = length;
  }
  return samples;
}

}  // namespace hexcast::tasks
