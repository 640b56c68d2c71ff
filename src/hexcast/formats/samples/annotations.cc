#include "hexcast/formats/samples/annotations.h"

#include <charconv>
#include <optional>
#include <set>

#include "hexcast/base/context.h"
#include "hexcast/base/json.h"
#include "hexcast/base/shape.h"
#include "hexcast/formats/samples/list_file.h"

namespace hexcast::formats {
namespace {

/// Returns the longest end of a path that `is_known` accepts: "cats/1.jpg" before "1.jpg".
template <class Predicate>
std::optional<std::string> known_end_of(const Path& file, const Predicate& is_known) {
  const std::string whole = absolute(file).lexically_normal().generic_string();
  for (size_t slash = 0; slash != std::string::npos; slash = whole.find('/', slash + 1)) {
    if (std::string end = whole.substr(slash + 1); is_known(end)) return end;
  }
  return std::nullopt;
}

/// Two photos of one name in different folders would otherwise get the same objects.
void require_one_photo(const std::string& name, const Path& photo, std::map<std::string, Path>& photo_of_name) {
  const Path& first = photo_of_name.emplace(name, photo).first->second;
  if (!equivalent(first, photo)) fail("{} may be for {} or {}", name, first.string(), photo.string());
}

bool begins_with_parent(const Json& coco) {
  const Json& categories = coco.at("categories");
  if (categories.size() < 2 || categories[0].at("id") != 0 || !categories[0].contains("name")) return false;
  const auto is_of_first = [](const Json& annotation) { return annotation.at("category_id") == 0; };
  return categories[1].value("supercategory", Json()) == categories[0]["name"] &&
         std::none_of(coco.at("annotations").begin(), coco.at("annotations").end(), is_of_first);
}

std::vector<double> numbers_in(const std::string& line) {
  std::vector<double> numbers;
  for (const std::string& word : split(replaced(line, "\t", " "), ' ')) {
    if (word.empty()) continue;
    double& number = numbers.emplace_back();
    const char* end = word.data() + word.size();
    if (std::from_chars(word.data(), end, number).ptr != end || !std::isfinite(number)) fail("{} is no number", word);
  }
  return numbers;
}

Object yolo_object(const std::string& line) {
  const std::vector<double> numbers = numbers_in(line);
  constexpr double kLargestShare = 1.1;
  const auto is_share = [](double value) { return value >= 0 && value <= kLargestShare; };
  if (numbers.size() != 5 || numbers[0] < 0 || numbers[0] > INT32_MAX || numbers[0] != std::floor(numbers[0]) ||
      !std::all_of(numbers.begin() + 1, numbers.end(), is_share))
    fail("needs a class, and then the centre's x and y, the width and the height, as shares of the image");
  return {Box::around(numbers[1], numbers[2], numbers[3], numbers[4]), static_cast<int64_t>(numbers[0])};
}

}  // namespace

Annotations::Annotations(const Path& source, const std::vector<Path>& photos)
    : source_(source), is_coco_(!is_directory(source)) {
  if (is_coco_) {
    read_coco(photos);
  } else {
    read_yolo(photos);
  }
}

void Annotations::read_coco(const std::vector<Path>& photos) {
  const Json json = read_json(source_);
  with_json_context(source_.string(), [&] {
    std::map<std::string, Image> by_id;
    std::map<std::string, std::string> id_of_name;
    for (const Json& image : json.at("images")) {
      const std::string id = image.at("id").dump();
      const std::string given = replaced(image.at("file_name").get<std::string>(), "\\", "/");
      const std::string name = Path(given).lexically_normal().relative_path().generic_string();
      if (!by_id.emplace(id, Image{id, image.at("height"), image.at("width")}).second ||
          !id_of_name.emplace(name, id).second)
        fail("lists the image {} or its id twice", name);
    }
    for (const Json& each : json.at("annotations")) {
      const std::vector<double> box = each.at("bbox");
      const auto image = by_id.find(each.at("image_id").dump());
      if (box.size() != 4 || image == by_id.end()) fail("an annotation lacks its image or its box: {}", each.dump());
      const Json crowd = each.value("iscrowd", Json(0));
      image->second.objects.push_back(
          {{box[0], box[1], box[2], box[3]}, each.at("category_id"), 1, crowd == 1 || crowd == true});
    }
    std::set<int64_t> categories;
    for (const Json& category : json.at("categories")) categories.insert(category.at("id").get<int64_t>());
    categories_.assign(categories.begin(), categories.end());
    begins_with_parent_ = begins_with_parent(json);

    std::map<std::string, Path> photo_of_name;
    for (const Path& photo : photos) {
      const auto name = known_end_of(photo, [&](const std::string& end) { return id_of_name.contains(end); });
      if (!name) fail("has no image whose file_name is the end of {}", photo.string());
      require_one_photo(*name, photo, photo_of_name);
      images_.push_back(by_id.at(id_of_name.at(*name)));
    }
  });
}

void Annotations::read_yolo(const std::vector<Path>& photos) {
  std::map<Path, Path> file_of_stem;
  for (const Path& file : std::filesystem::recursive_directory_iterator(source_)) {
    if (file.extension() == ".txt") file_of_stem[file.stem()] = file;
  }
  std::map<std::string, Path> photo_of_name;
  for (const Path& photo : photos) {
    Image& image = images_.emplace_back(Image{std::to_string(images_.size())});
    const auto name = known_end_of(Path(photo).replace_extension(".txt"),
                                   [&](const std::string& end) { return is_regular_file(source_ / end); });
    if (const auto elsewhere = file_of_stem.find(photo.stem()); !name && elsewhere != file_of_stem.end())
      fail("{}: may be for {}, but lies in another sub-folder; give the labels the sub-folders of the photos",
           elsewhere->second.string(), photo.string());
    // A photo without a file has no objects.
    if (!name) continue;
    with_context(source_.string(), [&] { require_one_photo(*name, photo, photo_of_name); });
    const Path file = source_ / *name;
    for (const auto& [number, line] : lines_of(file))
      image.objects.push_back(
          with_context(format("{}, line {}", file.string(), number), [&line = line] { return yolo_object(line); }));
  }
  if (photo_of_name.empty())
    fail("{}: has no .txt file for any photo, such as {}", source_.string(),
         photos.front().filename().replace_extension(".txt").string());
}

Objects Annotations::objects_in(size_t photo, int64_t height, int64_t width) const {
  const Image& image = images_.at(photo);
  if (is_coco_ && (image.height != height || image.width != width))
    fail("{}: says that the image {} is {} high and {} wide, but the photo is {} by {}", source_.string(), image.id,
         image.height, image.width, height, width);
  const double down = static_cast<double>(height) / static_cast<double>(image.height);
  const double across = static_cast<double>(width) / static_cast<double>(image.width);
  Objects objects = image.objects;
  for (Object& object : objects) {
    const Box& box = object.box;
    object.box = {box.left * across, box.top * down, box.width * across, box.height * down};
  }
  return objects;
}

std::vector<int64_t> Annotations::categories_for(std::optional<int64_t> class_count,
                                                 const std::string& class_numbers) const {
  if (!is_coco_ && !class_numbers.empty())
    throw UsageError(format("{} has no effect on YOLO's annotations", spelled("class_numbers")));
  const bool counts_parent = !begins_with_parent_ || std::ssize(categories_) == class_count;
  std::vector<int64_t> by_position(categories_.begin() + (counts_parent ? 0 : 1), categories_.end());
  if (class_numbers == "positions" || (class_numbers.empty() && std::ssize(by_position) == class_count))
    return by_position;
  if (!class_count) {
    if (class_numbers.empty() && by_position != sequence(0, std::ssize(by_position)))
      throw Error(format("{}: the model's class numbers may be the ids of its categories, or their positions",
                         source_.string()),
                  format("give {} or {}", spelled("class_numbers", "ids"), spelled("class_numbers", "positions")));
    return {};
  }
  for (const Image& image : images_) {
    for (const Object& object : image.objects) {
      if (object.category < 0 || object.category >= class_count)
        fail("{}: has the category {}, but the model's classes go from 0 to {}", source_.string(), object.category,
             *class_count - 1);
    }
  }
  return {};
}

}  // namespace hexcast::formats
