#include "hexcast/quant/moments.h"

#include <numeric>
#include <random>

#include "hexcast/base/parallel.h"
#include "hexcast/engine/engine.h"
#include "hexcast/kernels/symmetric.h"
#include "hexcast/passes/passes.h"

namespace hexcast::quant {
namespace {

using namespace ir;

/// A larger layer's covariance matrix would take over 256 MB, so its weights are rounded without moments.
constexpr int64_t kLargestSize = 8192;
constexpr int64_t kBatch = 256;

/// The work for a covariance matrix grows with the cube of its size, and a convolution's taps multiply that size.
int64_t block_size_for(const Shape& weights, MomentsMeter::Effort effort) {
  constexpr int64_t kLargestQuickBlock = 1152;
  const int64_t taps = element_count(weights, 2, std::ssize(weights));
  const bool splits = effort == MomentsMeter::Effort::Quick && taps > 1;
  return divide_up(weights[1], splits ? divide_up(weights[1] * taps, kLargestQuickBlock) : 1) * taps;
}

}  // namespace

/// Gathers the moments of one tensor, as the layers with one op and kernel shape read it.
class MomentsMeter::Gatherer {
 public:
  Gatherer(const Graph& graph, const Node& node, size_t sample_count, Effort effort)
      : conv_(node.as<Conv>()),
        add_gram_(effort == Effort::Quick ? kernels::add_approximate_gram : kernels::add_gram),
        weights_(graph.type(node.inputs[1]).shape),
        output_(graph.type(node.outputs[0]).shape) {
    size_ = element_count(weights_) / weights_[0];
    block_size_ = block_size_for(weights_, effort);
    groups_ = conv_ != nullptr ? conv_->groups : 1;
    // Neighbouring windows of a convolution are much alike, so more of them add less than more tokens do.
    const int64_t rows_for_each_input = effort == Effort::Quick ? 4 : (conv_ != nullptr ? 8 : 32);
    const int64_t enough = rows_for_each_input * std::max<int64_t>(block_size_, groups_ > 1 ? 256 : 1024);
    rows_per_sample_ = divide_up(enough, static_cast<int64_t>(sample_count));
  }

  const std::shared_ptr<std::vector<Moments>>& moments() const { return moments_; }

  void add_sample(const Tensor& x) {
    constexpr int64_t kMostPending = 4 * kBatch;
    const int64_t rows = element_count(output_) / weights_[0];
    const int64_t taken = std::min(rows, rows_per_sample_);
    for (int64_t i = 0; i < taken; ++i) {
      const int64_t begin = i * rows / taken;
      add_row(x, begin + static_cast<int64_t>(random_() % ((i + 1) * rows / taken - begin)));
      if (pending_rows() == kMostPending) flush_whole_batches();
    }
  }

  void flush_whole_batches() { flush(pending_rows() / kBatch * kBatch); }
  void flush_all() { flush(pending_rows()); }

 private:
  int64_t pending_rows() const { return std::ssize(pending_) / (groups_ * size_); }

  void flush(int64_t rows) {
    if (moments_->empty()) {
      moments_->assign(groups_,
                       {size_, block_size_, 0, std::vector<double>(size_), std::vector<float>(size_ * block_size_)});
    }
    const int64_t row_size = groups_ * size_;
    for (int64_t first = 0; first < rows; first += kBatch)
      add_batch(&pending_[first * row_size], std::min(kBatch, rows - first));
    pending_.erase(pending_.begin(), pending_.begin() + rows * row_size);
  }

  void add_batch(const float* batch, int64_t rows) {
    const Shape shape = {rows, size_ / weights_[1], groups_ * weights_[1]};
    const Tensor by_tap(DType::F32, shape, Bytes::borrow(batch, bytes_for(DType::F32, shape)));
    const Tensor columns = by_tap.transposed({2, 1, 0});
    const auto add_groups = [&](int64_t begin, int64_t end) {
      for (int64_t group = begin; group < end; ++group) {
        Moments& moments = (*moments_)[group];
        const float* x = columns.values<float>().data() + group * size_ * rows;
        for (int64_t first = 0; first < size_; first += block_size_) {
          add_gram_(&moments.products[first * block_size_], block_size_, std::min(block_size_, size_ - first),
                    x + first * rows, rows);
        }
        for (int64_t i = 0; i < size_; ++i) moments.sums[i] += std::reduce(x + i * rows, x + (i + 1) * rows, 0.0);
        moments.count += rows;
      }
    };
    groups_ == 1 ? add_groups(0, 1) : parallel_for(groups_, grain_for(size_ * rows), add_groups);
  }

  /// Appends a linear layer's row, or all channels of each tap of a convolution's window.
  void add_row(const Tensor& x, int64_t row) {
    const int64_t channels = x.shape().back();
    const auto append_pixel = [&](int64_t pixel) {
      const std::span<const float> values = x.values<float>().subspan(pixel * channels, channels);
      pending_.insert(pending_.end(), values.begin(), values.end());
    };
    if (conv_ == nullptr) return append_pixel(row);
    const Shape space = sub_list(x.shape(), 1, x.rank() - 1);
    Ints position(space.size());
    for (int64_t axis = std::ssize(space) - 1; axis >= 0; --axis) {
      position[axis] = row % output_[axis + 2];
      row /= output_[axis + 2];
    }
    for (const int64_t tap : taps_at(position, space)) {
      if (tap < 0) {
        pending_.resize(pending_.size() + channels);
      } else {
        append_pixel(row * element_count(space) + tap);
      }
    }
  }

  /// Returns the pixel of each tap of a window within its image; -1 for a tap in the padding.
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
  decltype(&kernels::add_gram) add_gram_;
  Shape weights_;
  Shape output_;
  int64_t size_;
  int64_t block_size_;
  int64_t groups_;
  int64_t rows_per_sample_;
  std::mt19937 random_;
  std::vector<float> pending_;
  std::shared_ptr<std::vector<Moments>> moments_ = std::make_shared<std::vector<Moments>>();
};

MomentsMeter::MomentsMeter(const Graph& graph, const Samples& samples, Effort effort, engine::Weights weights)
    : graph_(graph), samples_(samples), effort_(effort), weights_(weights) {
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
      gatherer_of_layer_[graph.values[node.outputs[0]].name] = index;
      gatherers_.emplace_back(graph, node, samples.count, effort);
    }
    result_[node.outputs[0]] = gatherers_[index].moments();
  }
}

MomentsMeter::~MomentsMeter() = default;

Listener MomentsMeter::listener() {
  const auto take_input = [this](const std::string& layer, const Tensor& input) {
    if (gatherer_of_layer_.contains(layer)) gatherers_[gatherer_of_layer_.at(layer)].add_sample(input);
  };
  const auto end_sample = [this] {
    has_heard_ = true;
    // A block of a language model has few tensors, whose products are better spread over the threads.
    const int64_t count = std::ssize(gatherers_);
    parallel_for(count, count >= 8 * thread_count() ? 1 : std::max<int64_t>(count, 1), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) gatherers_[i].flush_whole_batches();
    });
  };
  return {take_input, end_sample};
}

void MomentsMeter::run_samples() {
  const Listener own = listener();
  engine::Engine engine(passes::lay_out(graph_), {}, engine::Engine::Halves::Exact, weights_);
  engine.show_layer_inputs(own.take_input);
  samples_.for_each("Measuring layers' inputs", [&](const Tensors& sample) {
    engine.run(sample);
    own.end_sample();
  });
}

LayerMoments MomentsMeter::finish(const Memo& memo) {
  std::vector<std::vector<Moments>> all = memo.remember(Digest("moments").add(effort_, weights_), [&] {
    if (!has_heard_ && !gatherers_.empty()) run_samples();
    std::vector<std::vector<Moments>> gathered;
    for (Gatherer& gatherer : gatherers_) {
      gatherer.flush_all();
      gathered.push_back(std::move(*gatherer.moments()));
    }
    return gathered;
  });
  for (size_t i = 0; i < gatherers_.size(); ++i) *gatherers_[i].moments() = std::move(all[i]);
  return std::move(result_);
}

}  // namespace hexcast::quant
