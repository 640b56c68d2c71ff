#include "hexcast/analysis/detections.h"

#include <algorithm>
#include <array>
#include <map>
#include <ranges>

#include "hexcast/base/text.h"

namespace hexcast::analysis {
namespace {

constexpr size_t kThresholdCount = 10;

double intersection(const Box& a, const Box& b) {
  const double width = std::min(a.left + a.width, b.left + b.width) - std::max(a.left, b.left);
  const double height = std::min(a.top + a.height, b.top + b.height) - std::max(a.top, b.top);
  return width > 0 && height > 0 ? width * height : 0;
}

double overlap(const Box& found, const Object& truth) {
  if (!truth.is_crowd) return iou(found, truth.box);
  const double shared = intersection(found, truth.box);
  return shared > 0 ? shared / found.area() : 0;
}

enum class Match : uint8_t { None, Object, Crowd };

struct Matched {
  double score;
  /// For each IoU threshold.
  std::array<Match, kThresholdCount> matches = {};
};

/// One category's detections, over all images.
struct Category {
  std::vector<Matched> detections;
  int64_t object_count = 0;

  /// Each detection in turn takes the free object that it overlaps most, or else a crowd.
  void add_image(const Objects& truth, const Objects& found) {
    object_count += std::ranges::count(truth, false, &Object::is_crowd);
    const size_t first = detections.size();
    for (const Object& each : found) detections.push_back({each.score});
    for (size_t threshold = 0; threshold < kThresholdCount; ++threshold) {
      std::vector<bool> is_taken(truth.size());
      const double least = 0.5 + static_cast<double>(threshold) * ((0.95 - 0.5) / (kThresholdCount - 1));
      for (size_t i = 0; i < found.size(); ++i)
        detections[first + i].matches[threshold] = match(found[i].box, truth, least, is_taken);
    }
  }

  static Match match(const Box& box, const Objects& truth, double least, std::vector<bool>& is_taken) {
    Match result = Match::None;
    size_t best = 0;
    double best_overlap = least;
    for (size_t i = 0; i < truth.size(); ++i) {
      const double own = overlap(box, truth[i]);
      if (truth[i].is_crowd && own >= least && result == Match::None) result = Match::Crowd;
      if (truth[i].is_crowd || is_taken[i] || own < best_overlap) continue;
      result = Match::Object;
      best = i;
      best_overlap = own;
    }
    if (result == Match::Object) is_taken[best] = true;
    return result;
  }

  /// The mean, over 101 recalls, of the best precision at that recall or a higher one. The detections must be sorted.
  double average_precision(size_t threshold) const {
    std::vector<double> recalls;
    std::vector<double> precisions;
    double right = 0;
    for (const Matched& each : detections) {
      if (each.matches[threshold] == Match::Crowd) continue;
      right += each.matches[threshold] == Match::Object ? 1 : 0;
      recalls.push_back(right / static_cast<double>(object_count));
      precisions.push_back(right / static_cast<double>(recalls.size()));
    }
    for (size_t i = precisions.size(); i > 1; --i) precisions[i - 2] = std::max(precisions[i - 2], precisions[i - 1]);
    double sum = 0;
    for (int step = 0; step <= 100; ++step) {
      const auto reached = std::ranges::lower_bound(recalls, step * 0.01);
      if (reached != recalls.end()) sum += precisions[reached - recalls.begin()];
    }
    return sum / 101;
  }
};

}  // namespace

double iou(const Box& a, const Box& b) {
  const double shared = intersection(a, b);
  return shared > 0 ? shared / (a.area() + b.area() - shared) : 0;
}

AveragePrecision mean_average_precision(std::span<const ImageDetections> images) {
  constexpr size_t kMostDetections = 100;
  std::map<int64_t, Category> categories;
  for (const ImageDetections& image : images) {
    std::map<int64_t, std::pair<Objects, Objects>> truth_and_found;
    for (const Object& object : image.truth) truth_and_found[object.category].first.push_back(object);
    for (const Object& object : image.found) {
      Objects& found = truth_and_found[object.category].second;
      if (found.size() < kMostDetections) found.push_back(object);
    }
    for (const auto& [category, objects] : truth_and_found)
      categories[category].add_image(objects.first, objects.second);
  }
  std::erase_if(categories, [](const auto& category) { return category.second.object_count == 0; });

  AveragePrecision mean;
  const auto count = static_cast<double>(categories.size());
  for (Category& category : categories | std::views::values) {
    std::ranges::stable_sort(category.detections, std::greater{}, &Matched::score);
    mean.at_half += category.average_precision(0) / count;
    for (size_t threshold = 0; threshold < kThresholdCount; ++threshold)
      mean.over_thresholds += category.average_precision(threshold) / count / kThresholdCount;
  }
  return mean;
}

std::string describe_method(const std::vector<FormDetections>& forms) {
  const ImageDetections& image = forms.front().images.front();
  const std::string own =
      format("the {} model's detections with a score of {} or more", forms.front().form, kConfidentScore);
  return format("against {}; the head is {}", image.is_annotated ? "the annotations" : own, image.head);
}

std::vector<DrawnImage> worst_images(const std::vector<FormDetections>& forms) {
  constexpr size_t kShown = 6;
  std::map<std::string, const ImageDetections*> references;
  for (const ImageDetections& image : forms.front().images) references[image.name] = &image;
  std::vector<DrawnImage> drawn;
  for (const FormDetections& form : forms | std::views::drop(1) | std::views::reverse) {
    std::multimap<double, const ImageDetections*> by_change;
    for (const ImageDetections& image : form.images) {
      const auto reference = references.find(image.name);
      if (reference == references.end()) continue;
      // An image with nothing to find comes last.
      by_change.emplace(image.truth.empty() ? 1 : map_of(image) - map_of(*reference->second), &image);
    }
    for (const ImageDetections* image : by_change | std::views::values) {
      const auto reference = references.extract(image->name);
      if (reference && drawn.size() < kShown) drawn.push_back({*reference.mapped(), form.form, *image});
    }
  }
  return drawn;
}

}  // namespace hexcast::analysis
