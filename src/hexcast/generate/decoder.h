#pragma once

#include <functional>
#include <span>

#include "hexcast/base/tensor.h"
#include "hexcast/generate/tokenizer/bpe.h"

namespace hexcast::generate {

/// A float attention mask adds this value to the scores that it masks out.
inline constexpr float kMaskedScore = -65535;

/// One of a model's methods. Its inputs are tokens, one or two masks, positions, and each layer's keys and then values.
/// Its outputs are logits, and the new keys and values.
struct Method {
  /// Tensors with the dtypes and shapes of the method's inputs. The decoder keeps the KV cache in them.
  Tensors inputs;
  /// The logits must be floats.
  std::function<Tensors(const Tensors&)> run;
  /// An optional, faster `run` that skips the logits.
  std::function<Tensors(const Tensors&)> run_without_logits = nullptr;
  /// False for a method so wide that computing its logits, as a prompt's last step must, would cost more than it saves.
  bool may_end_prompt = true;

  int64_t token_count() const { return inputs[0].size(); }
  int64_t slot_count() const { return inputs[1].shape().back(); }
};

/// Feeds tokens to a model, and keeps its KV cache, as ExecuTorch's qnn_llama_runner does.
class Decoder {
 public:
  struct Options {
    /// The size of the sliding window, or 0. With a window, the methods have a second mask, in which a token attends to
    /// only that many tokens, itself included.
    int64_t window = 0;
    /// The number of independent texts, which are interleaved token by token and do not attend to each other.
    int64_t streams = 1;
  };

  /// Each step uses the first method that suits it, so list the widest method first.
  Decoder(std::vector<Method> methods, Options options);

  int64_t capacity() const { return methods_.front().slot_count(); }
  const Tokens& tokens() const { return tokens_; }

  /// Passes the logits [count, vocabulary] of each step to `take`.
  void feed(std::span<const Token> tokens, const std::function<void(const Tensor& logits)>& take);
  /// Returns the logits that follow the last token.
  Tensor feed(std::span<const Token> tokens);
  void after_each_step(std::function<void()> callback) { after_step_ = std::move(callback); }
  /// Keeps only the first `count` tokens.
  void rewind(size_t count) { tokens_.resize(std::min(count, tokens_.size())); }

 private:
  Method& method_for(size_t token_count);
  Tensor step(Method& method, std::span<const Token> tokens, bool needs_logits);
  void feed_in_steps(std::span<const Token> tokens, bool needs_all_logits,
                     const std::function<void(const Tensor&)>& take);
  void fill_mask(Tensor& mask, int64_t window) const;
  void store(const Tensors& outputs, int64_t count);

  std::vector<Method> methods_;
  Options options_;
  Tokens tokens_;
  std::function<void()> after_step_;
};

/// Rows of a tensor [rows, columns], without a copy.
Tensor rows_of(const Tensor& matrix, int64_t first, int64_t count);

}  // namespace hexcast::generate
