// The default boxes of single-shot detectors: one set of anchors, repeated at every cell of a grid.

#include <algorithm>
#include <cmath>

#include "formats/ir/translators/support.hpp"
#include "graph/decompose/indexing.hpp"

namespace tonnage::ir {
namespace {

constexpr std::size_t kMaxAnchors = 1 << 16;

struct Size {
  double width = 0;
  double height = 0;
};

// Corners in pixels, from the centre of a cell.
struct Anchors {
  void Add(Size size, double x = 0, double y = 0) {
    Require(corners.size() < 4 * kMaxAnchors, "A cell has more than {} boxes", kMaxAnchors);
    corners.insert(corners.end(), {x - size.width / 2, y - size.height / 2, x + size.width / 2,
                                   y + size.height / 2});
  }

  std::vector<double> corners;
  std::int64_t clipped = 0;  // so many of the first stay inside the image in any case
};

struct Grid {
  explicit Grid(Translation& t) : cells(t.Input(0).Ints()) {
    const auto pixels = t.Input(1).Floats();
    Require(cells.size() == 2 && pixels.size() == 2, "A size is not a height and a width");
    image = {pixels[1], pixels[0]};
    step = {image.width / cells[1], image.height / cells[0]};
  }

  Shape cells;
  Size image, step;
  double offset = 0.5;
};

Size WithRatio(double side, double ratio) {
  return {side * std::sqrt(ratio), side / std::sqrt(ratio)};
}

void SetPriors(Translation& t, const Grid& grid, const Anchors& anchors) {
  Builder& builder = t.builder();
  const auto centres = [&](int axis, const std::vector<double>& steps) {
    const Value cells = Convert(IotaAlong(builder, grid.cells[axis], axis, 4), ElementType::f32);
    return (cells + grid.offset) * Floats(builder, steps);
  };
  const auto [width, height] = grid.image;
  const Value corners = Reshape(Floats(builder, anchors.corners), {-1, 4});
  const Value pixels = centres(0, {0, grid.step.height, 0, grid.step.height}) + corners +
                       centres(1, {grid.step.width, 0, grid.step.width, 0});
  Value boxes = pixels / Floats(builder, {width, height, width, height});
  if (t.Flag("clip")) {
    boxes = Clamp(boxes, 0.0, 1.0);
  } else if (anchors.clipped > 0) {
    const Value is_clipped = Less(IotaAlong(builder, corners.dim(0), 0, 2), anchors.clipped);
    boxes = Select(is_clipped, Clamp(boxes, 0.0, 1.0), boxes);
  }
  std::vector<double> variance = t.FloatList("variance");
  if (variance.empty()) variance = {0.1};
  const Value variances = Expand(Floats(builder, variance), boxes.shape());
  t.SetOutput(Reshape(Concat({boxes, variances}, 0), {2, boxes.count()}));
}

// All but 1, each once.
std::vector<double> AspectRatios(Translation& t) {
  std::vector<double> ratios = {1};
  for (const double ratio : t.FloatList("aspect_ratio")) {
    Require(ratios.size() < 1024, "There are too many aspect ratios");
    if (std::ranges::any_of(ratios, [&](double seen) { return std::abs(seen - ratio) < 1e-6; })) {
      continue;
    }
    ratios.push_back(ratio);
    if (t.Flag("flip")) ratios.push_back(1 / ratio);
  }
  return {ratios.begin() + 1, ratios.end()};
}

// Each fixed size is repeated density x density times within its own square.
void AddDenseAnchors(Translation& t, Anchors& anchors) {
  const auto sizes = t.FloatList("fixed_size");
  const auto densities = t.FloatList("density");
  Require(densities.size() >= sizes.size(), "Not every fixed size has a density");
  std::vector<double> ratios = t.FloatList("fixed_ratio");
  if (ratios.empty()) {
    ratios = AspectRatios(t);
    ratios.insert(ratios.begin(), 1);
  }
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    Require(densities[i] >= 1 && densities[i] <= 256, "A density is {}", densities[i]);
    const int density = static_cast<int>(densities[i]);
    const double shift = std::floor(sizes[i] / density);
    const double first = shift / 2 - std::floor(sizes[i] / 2);
    for (const double ratio : ratios) {
      for (int place = 0; place < density * density; ++place) {
        const auto [row, column] = std::div(place, density);
        anchors.Add(WithRatio(sizes[i], ratio), first + column * shift, first + row * shift);
      }
    }
  }
  anchors.clipped = std::ssize(anchors.corners) / 4;
}

void PriorBox(Translation& t) {
  Grid grid(t);
  std::vector<double> sizes = t.FloatList("min_size");
  double step = t.Float("step", 0);
  // MXNet's form gives sizes as parts of the image, and ratios to the first size only.
  const bool scales_all = t.Flag("scale_all_sizes", true);
  if (!scales_all) {
    step = step == -1 ? grid.step.height : step * grid.image.height;
    for (double& size : sizes) size *= grid.image.height;
  }
  if (step != 0) {
    grid.step = {step, step};
    grid.offset = t.Float("offset");
  }

  Anchors anchors;
  AddDenseAnchors(t, anchors);
  const auto ratios = AspectRatios(t);
  const auto largest = t.FloatList("max_size");
  const bool largest_first = t.Flag("min_max_aspect_ratios_order", true);
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    const auto add_largest = [&] {
      if (i < largest.size()) anchors.Add(WithRatio(std::sqrt(sizes[i] * largest[i]), 1));
    };
    anchors.Add(WithRatio(sizes[i], 1));
    if (largest_first) add_largest();
    if (scales_all || i + 1 == sizes.size()) {
      for (const double ratio : ratios) anchors.Add(WithRatio(sizes[scales_all ? i : 0], ratio));
    }
    if (!largest_first) add_largest();
  }
  SetPriors(t, grid, anchors);
}

void PriorBoxClustered(Translation& t) {
  Grid grid(t);
  const auto step_of = [&](std::string_view name) {
    return t.Float(name, 0) != 0 ? t.Float(name) : t.Float("step", 0);
  };
  if (step_of("step_w") != 0 || step_of("step_h") != 0) {
    grid.step = {step_of("step_w"), step_of("step_h")};
  }
  grid.offset = t.Float("offset");
  const auto widths = t.FloatList("width");
  const auto heights = t.FloatList("height");
  Require(widths.size() == heights.size(), "The widths and heights differ in number");
  Anchors anchors;
  for (std::size_t i = 0; i < widths.size(); ++i) anchors.Add({widths[i], heights[i]});
  SetPriors(t, grid, anchors);
}

const TranslatorTable kTable(Dialect::kIr, {
                                               {"PriorBox", PriorBox},
                                               {"PriorBoxClustered", PriorBoxClustered},
                                           });

}  // namespace
}  // namespace tonnage::ir
