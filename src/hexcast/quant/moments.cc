#include "hexcast/quant/moments.h"

#include <numeric>
#include <random>

#include "hexcast/base/parallel.h"
#include "hexcast/kernels/symmetric.h"

namespace hexcast::quant {
namespace {

using namespace ir;

/// A larger layer's covariance matrix would take over 256 MB, so its weights are rounded without moments.
constexpr int64_t kLargestSize = 8192;
constexpr int64_t kBatch = 256;

}  // namespace

/// Gathers the moments of one tensor, as the layers with one op and kernel shape read it.
class MomentsMeter::Gatherer {
 public:
  Gatherer(const Graph& graph, const Node& node, size_t sample_count, Effort effort)
      : conv_(node.as<Conv>()), weights_(graph.type(node.inputs[1]).shape), output_(graph.type(node.outputs[0]).shape) {
    size_ = element_count(weights_) / weights_[0];
    groups_ = conv_ != nullptr ? conv_->groups : 1;
    // Neighbouring windows are much alike, so more windows than this add little.
    const int64_t enough = (effort == Effort::Quick ? 4 : 8) * std::max<int64_t>(size_, groups_ > 1 ? 256 : 1024);
    rows_per_sample_ = divide_up(enough, static_cast<int64_t>(sample_count));
  }

  const std::shared_ptr<std::vector<Moments>>& moments() const { return moments_; }

  void add_sample(const Tensor& x) {
    const int64_t rows = element_count(output_) / weights_[0];
    const int64_t taken = std::min(rows, rows_per_sample_);
    for (int64_t i = 0; i < taken; ++i) {
      const int64_t begin = i * rows / taken;
      add_row(x, begin + static_cast<int64_t>(random_() % ((i + 1) * rows / taken - begin)));
      if (std::ssize(pending_) == kBatch * groups_ * size_) flush();
    }
  }

  void flush() {
    if (moments_->empty())
      moments_->assign(groups_, {size_, 0, std::vector<double>(size_), std::vector<float>(size_ * size_)});
    const int64_t rows = std::ssize(pending_) / (groups_ * size_);
    if (rows == 0) return;
    const Tensor columns = Tensor::of({rows, groups_ * size_}, pending_).transposed({1, 0});
    pending_.clear();
    const auto add_groups = [&](int64_t begin, int64_t end) {
      for (int64_t group = begin; group < end; ++group) {
        Moments& moments = (*moments_)[group];
        const float* x = columns.values<float>().data() + group * size_ * rows;
        kernels::add_gram(moments.products.data(), size_, x, rows);
        for (int64_t i = 0; i < size_; ++i) moments.sums[i] += std::reduce(x + i * rows, x + (i + 1) * rows, 0.0);
        moments.count += rows;
      }
    };
    groups_ == 1 ? add_groups(0, 1) : parallel_for(groups_, grain_for(size_ * rows), add_groups);
  }

 private:
  void add_row(const Tensor& x, int64_t row) {
    const std::span<const float> values = x.values<float>();
    if (conv_ == nullptr) {
      pending_.insert(pending_.end(), values.begin() + row * size_, values.begin() + (row + 1) * size_);
      return;
    }
    const Shape space = sub_list(x.shape(), 2, x.rank());
    Ints position(space.size());
    for (int64_t axis = std::ssize(space) - 1; axis >= 0; --axis) {
      position[axis] = row % output_[axis + 2];
      row /= output_[axis + 2];
    }
    const Ints taps = taps_at(position, space);
    const int64_t plane = element_count(space);
    for (int64_t channel = 0; channel < x.shape()[1]; ++channel) {
      const float* image = &values[(row * x.shape()[1] + channel) * plane];
      for (const int64_t tap : taps) pending_.push_back(tap < 0 ? 0 : image[tap]);
    }
  }

  /// Returns the offset of each tap of a window within a channel; -1 for a tap in the padding.
  Ints taps_at(const Ints& position, const Shape& space) const {
    const Shape kernel = sub_list(weights_, 2, std::ssize(weights_));
    Ints taps;
    Ints tap(space.size(), 0);
    do {
      int64_t offset = 0;
      for (size_t axis = 0; axis < space.size() && offset >= 0; ++axis) {
        const int64_t at =
            position[axis] * conv_->stride[axis] + tap[axis] * conv_->dilation[axis] - conv_->padding[axis];
        offset = at < 0 || at >= space[axis] ? -1 : offset * space[axis] + at;
      }
      taps.push_back(offset);
    } while (next_index(tap, kernel));
    return taps;
  }

  const Conv* conv_;
  Shape weights_;
  Shape output_;
  int64_t size_;
  int64_t groups_;
  int64_t rows_per_sample_;
  std::mt19937 random_;
  std::vector<float> pending_;
  std::shared_ptr<std::vector<Moments>> moments_ = std::make_shared<std::vector<Moments>>();
};

MomentsMeter::MomentsMeter(const Graph& graph, const Samples& samples, Effort effort)
    : graph_(graph), samples_(samples), effort_(effort) {
  std::vector<const Node*> readers;
  const auto window_of = [&](const Node& node) { return with_item(graph.type(node.inputs[1]).shape, 0, 1); };
  for (const Node& node : graph.nodes) {
    if (weight_channel_axis(graph, node) != 0 || element_count(window_of(node)) > kLargestSize || samples.count == 0)
      continue;
    const auto reads_alike = [&](const Node* other) {
      return other->inputs[0] == node.inputs[0] && other->op == node.op && window_of(*other) == window_of(node);
    };
    const size_t index = std::ranges::find_if(readers, reads_alike) - readers.begin();
    if (index == readers.size()) {
      readers.push_back(&node);
      inputs_.push_back(node.inputs[0]);
      gatherers_.emplace_back(graph, node, samples.count, effort);
    }
    result_[node.outputs[0]] = gatherers_[index].moments();
  }
}

MomentsMeter::~MomentsMeter() = default;

Listener MomentsMeter::listener() {
  const auto take = [this](std::span<const Tensor> tensors) {
    has_heard_ = true;
    // A block of a language model has few tensors, whose products are better spread over the threads.
    const int64_t grain = std::ssize(tensors) >= 8 * thread_count() ? 1 : std::max<int64_t>(std::ssize(tensors), 1);
    parallel_for(std::ssize(tensors), grain, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) gatherers_[i].add_sample(tensors[i]);
    });
  };
  return {inputs_, take};
}

LayerMoments MomentsMeter::finish(const Memo& memo) {
  std::vector<std::vector<Moments>> all = memo.remember(Digest("moments").add(effort_), [&] {
    if (!has_heard_) collect_values(graph_, inputs_, samples_, "Measuring layers' inputs", listener().take);
    std::vector<std::vector<Moments>> gathered;
    for (Gatherer& gatherer : gatherers_) {
      gatherer.flush();
      gathered.push_back(std::move(*gatherer.moments()));
    }
    return gathered;
  });
  for (size_t i = 0; i < gatherers_.size(); ++i) *gatherers_[i].moments() = std::move(all[i]);
  return std::move(result_);
}

}  // namespace hexcast::quant
