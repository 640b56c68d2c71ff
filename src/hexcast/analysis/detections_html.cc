#include "hexcast/analysis/detections_html.h"

#include "hexcast/base/text.h"

namespace hexcast::analysis {
namespace {

std::string rectangle(const Box& box, std::string_view style) {
  return format(R"(<rect class="{}" x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}"/>)", style, box.left, box.top,
                box.width, box.height);
}

/// The reference's labels stand in a box's upper corner, and the tested form's in its lower one.
std::string draw_found(const ImageDetections& image, std::string_view style, bool labels_below) {
  const double text_size = static_cast<double>(std::max(image.width, image.height)) / 28;
  std::string svg;
  for (const Object& object : image.found) {
    if (object.score < kConfidentScore) break;
    const Box& box = object.box;
    const double baseline = labels_below ? box.top + box.height - text_size / 3 : box.top + text_size;
    svg += rectangle(box, style) +
           format(R"(<text class="{}" x="{:.1f}" y="{:.1f}" style="font-size: {:.1f}px">{}: {:.2f}</text>)", style,
                  box.left + text_size / 4, baseline, text_size, object.category, object.score);
  }
  return svg;
}

std::string draw(const DrawnImage& drawn, const std::string& reference_form) {
  const ImageDetections& image = drawn.reference;
  std::string svg = format(R"(<svg viewBox="0 0 {} {}" role="img">)", image.width, image.height);
  if (!drawn.jpeg.empty())
    svg += format(R"(<image width="{}" height="{}" preserveAspectRatio="none" href="data:image/jpeg;base64,{}"/>)",
                  image.width, image.height, to_base64(drawn.jpeg));
  for (const Object& object : image.is_annotated ? image.truth : Objects()) svg += rectangle(object.box, "truth");
  svg += draw_found(image, "reference", false) + draw_found(drawn.tested, "tested", true);

  const std::string figures =
      image.truth.empty()
          ? format("nothing to find; {} against {}", drawn.tested_form, reference_form)
          : format("mAP {:.2f} {}, {:.2f} {}", map_of(image), reference_form, map_of(drawn.tested), drawn.tested_form);
  return format("<figure>{}</svg><figcaption>{}<br><span>{}</span></figcaption></figure>\n", svg,
                escape_markup(image.name), figures);
}

}  // namespace

std::string draw_worst_images(const Report& report) {
  if (report.worst_images.empty()) return "";
  const std::string& reference_form = report.detections.front().form;
  std::string figures;
  for (const DrawnImage& image : report.worst_images) figures += draw(image, reference_form);
  return format(R"(<h2>The worst images</h2>
<p class="note">Each box has its class and its score, which is {} or more. The {} model's are blue, and the other model's orange and dashed.
Annotations are green.</p>
<div class="histograms" id="images">{}</div>
)",
                kConfidentScore, reference_form, figures);
}

}  // namespace hexcast::analysis
