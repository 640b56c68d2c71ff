#include "case.h"

#include "hard_values.h"
#include "hexcast/base/error.h"

namespace hexcast::conformance {
namespace {

std::vector<std::string> choices_at(const Knob& knob, const std::string& precision) {
  const std::vector<std::string> choices = split(knob.choices, ' ');
  const bool varies = knob.precisions.empty() || std::ranges::count(split(knob.precisions, ' '), precision) > 0;
  return varies ? choices : std::vector{choices.front()};
}

std::vector<Case> all_combinations(const Family& family, const Case& start) {
  std::vector<Case> cases = {start};
  for (const Knob& knob : family.knobs) {
    std::vector<Case> longer;
    for (const Case& each : cases) {
      for (const std::string& choice : choices_at(knob, start.get("precision")))
        longer.push_back(each.with(knob.name, choice));
    }
    cases = std::move(longer);
  }
  std::erase_if(cases, [](const Case& each) { return !is_valid(each); });
  return cases;
}

std::vector<Case> drawn_cases(const Family& family, const Case& start, test::Random random) {
  // Each knob deals its choices from a shuffled deck.
  std::map<std::string, Ints> decks;
  std::vector<Case> cases;
  while (cases.size() < family.draws) {
    Case next = start;
    for (const Knob& knob : family.all_knobs()) {
      if (knob.name == "chip" || knob.name == "precision") continue;
      const std::vector<std::string> choices = choices_at(knob, start.get("precision"));
      Ints& deck = decks[knob.name];
      if (deck.empty()) deck = random.order(std::ssize(choices));
      next = next.with(knob.name, choices[deck.back()]);
      deck.pop_back();
    }
    if (is_valid(next)) cases.push_back(next);
  }
  return cases;
}

std::string first_choice(const Case& chosen, const std::string& name) {
  for (const Knob& knob : family_of(chosen).all_knobs()) {
    if (knob.name == name) return split(knob.choices, ' ').front();
  }
  throw UsageError(format("the family {} has no knob {}", chosen.family, name));
}

}  // namespace

Case Case::parse(std::string_view text) {
  const std::vector<std::string> words = split(text, ' ');
  Case result = {words.at(0)};
  for (const std::string& word : std::span(words).subspan(1)) {
    const size_t sign = word.find('=');
    result = result.with(word.substr(0, sign), word.substr(sign + 1));
  }
  return result;
}

std::string Case::text() const {
  std::string line = family;
  for (const Knob& knob : family_of(*this).all_knobs()) {
    if (knobs.contains(knob.name)) line += format(" {}={}", knob.name, knobs.at(knob.name));
  }
  return line;
}

std::string Case::get(const std::string& knob) const {
  return knobs.contains(knob) ? knobs.at(knob) : first_choice(*this, knob);
}

Case Case::with(const std::string& knob, const std::string& choice) const {
  Case changed = *this;
  changed.knobs[knob] = choice;
  if (choice == first_choice(*this, knob)) changed.knobs.erase(knob);
  return changed;
}

Shape Draft::shape(const std::string& knob) const {
  Shape sizes;
  for (const std::string& size : split(text(knob), 'x')) sizes.push_back(std::stoll(size));
  return sizes;
}

ir::Range Draft::range(const std::string& knob) const {
  const std::vector<std::string> ends = split(text(knob), ':');
  return {std::stod(ends.at(0)), std::stod(ends.at(1))};
}

ir::Var Draft::input(const Tensor& values) {
  sample.push_back(values);
  return convolved_if_asked(builder.input(format("x{}", sample.size()), {values.dtype(), values.shape()}));
}

ir::Var Draft::convolved_if_asked(ir::Var x) {
  constexpr int64_t kMostChannels = 256;
  if (!is_among_convolutions() || x.rank() != 4 || x.dtype() != DType::F32 || x.size(1) > kMostChannels) return x;
  const int64_t channels = x.size(1);
  std::vector<float> identity(channels * channels);
  for (int64_t i = 0; i < channels; ++i) identity[i * channels + i] = 1;
  const ir::Var weights = builder.constant(Tensor::of({channels, channels, 1, 1}, identity));
  return builder.add(ir::Conv{{1, 1}, {0, 0}, {1, 1}}, {x, weights});
}

ir::Var Draft::input(const Shape& shape) {
  return input(test::hard_values(random, is_among_convolutions() ? "unit" : text("values"), shape));
}

ir::Var Draft::input_or_constant(const std::string& knob, const Tensor& values) {
  return is(knob, "input") ? input(values) : builder.constant(values);
}

std::vector<Knob> Family::all_knobs() const {
  // A result's encoding covers so many times its range.
  std::vector<Knob> all = {{"chip", kChips},
                           {"precision", precisions},
                           {"encoding", "1 1.5 64 0.25", "16 8"},
                           {"levels", "unsigned signed symmetric", "16 8"}};
  all.insert(all.end(), knobs.begin(), knobs.end());
  return all;
}

const std::vector<Family>& families() {
  static const std::vector<Family> all = [] {
    std::vector<Family> list;
    for (const auto group : {elementwise_families, move_families, reduction_families, product_families, pair_families,
                             chain_families, mask_families})
      std::ranges::copy(group(), std::back_inserter(list));
    return list;
  }();
  return all;
}

const Family& family_of(const Case& chosen) {
  const auto found = std::ranges::find(families(), chosen.family, &Family::name);
  if (found == families().end()) throw UsageError(format("there is no family {}", chosen.family));
  return *found;
}

Knob among_knob() { return {"among", "nothing convs"}; }

Knob values_knob() { return {"values", join(test::kinds_of_hard_values(), " ")}; }

bool is_valid(const Case& chosen) {
  try {
    Draft draft(chosen);
    family_of(chosen).build(draft);
    return true;
  } catch (const UsageError&) {
    throw;
  } catch (const Error&) {
    return false;
  }
}

std::vector<Case> cases_of(const Family& family, const std::string& chip, const std::string& precision, uint64_t seed) {
  const Case start = Case{family.name}.with("chip", chip).with("precision", precision);
  for (const char letter : start.text()) seed = seed * 31 + letter;
  return family.draws == 0 ? all_combinations(family, start) : drawn_cases(family, start, test::Random(seed));
}

}  // namespace hexcast::conformance
