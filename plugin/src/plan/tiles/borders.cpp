#include "plan/tiles/borders.hpp"

#include <set>

namespace tonnage::plugin::tiles {
namespace {

// Further regions cost host memory, so they must save more than this share of the time.
constexpr double kLeastGain = 1.1;
constexpr std::uint64_t kMostBytesForSpeed = std::uint64_t{2} << 30;
// The search takes the cube of this.
constexpr std::size_t kMostFreeBorders = 32;

}  // namespace

BorderFinder::BorderFinder(const WholeGraph& whole, std::span<const Course> courses)
    : whole_(whole), courses_(courses) {
  std::set<int> forced = {0, whole.NodeCount()};
  std::set<int> all;
  for (int position = 0; position < whole.NodeCount(); ++position) {
    const Link::Role role = RoleInImage(whole, courses, position);
    if (role == Link::Role::kNone) continue;
    if (role != Link::Role::kFollows) forced.insert(position + 1);
    if (role == Link::Role::kBlocks) forced.insert(position);
    if (HasImageAxes(whole.NodeAt(position).op)) all.insert(position);
  }
  forced_.assign(forced.begin(), forced.end());
  // Nothing before the first window has a halo to save.
  if (!all.empty()) all.erase(all.begin());
  all.merge(forced);
  all_.assign(all.begin(), all.end());
}

std::uint64_t BorderFinder::BytesAcross(int border) const {
  std::uint64_t bytes = 0;
  for (int position = 0; position < border; ++position) {
    for (const ValueId value : whole_.NodeAt(position).outputs) {
      if (!whole_.IsTable(value) && whole_.LastUse(value) >= border)
        bytes += whole_.TypeOf(value).Bytes();
    }
  }
  return bytes;
}

double BorderFinder::WholeSeconds(const Machine& machine) const {
  const Region region(whole_, {}, 0, whole_.NodeCount());
  return RegionCost(region, machine).Of({}).seconds;
}

std::optional<BorderFinder::Choice> BorderFinder::FastestAmong(const Borders& places, double bytes,
                                                               const Machine& machine) const {
  std::vector<std::optional<Choice>> up_to(places.size());
  up_to[0] = {{0}};
  for (std::size_t end = 1; end < places.size(); ++end) {
    std::optional<Choice>& best = up_to[end];
    for (std::size_t begin = end; begin-- > 0;) {
      if (!up_to[begin]) continue;
      const Region region(whole_, courses_, places[begin], places[end]);
      const RegionCost cost(region, machine);
      const std::optional<Grid> grid = cost.FastestWithin(bytes);
      if (!grid) break;
      const double seconds =
          up_to[begin]->seconds + cost.Of(*grid).seconds + (begin ? machine.rates.partition : 0);
      if (best && seconds > best->seconds) continue;
      best = {up_to[begin]->borders, seconds};
      best->borders.push_back(places[end]);
    }
  }
  return up_to.back();
}

std::optional<BorderFinder::Choice> BorderFinder::FastestWithin(double bytes,
                                                                const Machine& machine) const {
  std::optional<Choice> few = FastestAmong(forced_, bytes, machine);
  if (few && few->seconds < kLeastGain * WholeSeconds(machine)) return few;

  std::vector<std::pair<std::uint64_t, int>> free;
  for (const int border : all_) {
    const std::uint64_t across = BytesAcross(border);
    if (!std::ranges::binary_search(forced_, border) && (!few || across <= kMostBytesForSpeed))
      free.emplace_back(across, border);
  }
  if (free.empty()) return few;
  // Of each few neighbours, the one that the least has to cross.
  const std::size_t neighbours = (free.size() + kMostFreeBorders - 1) / kMostFreeBorders;
  Borders places = forced_;
  for (std::size_t first = 0; first < free.size(); first += neighbours) {
    const std::span group =
        std::span(free).subspan(first, std::min(neighbours, free.size() - first));
    places.push_back(std::ranges::min(group).second);
  }
  std::ranges::sort(places);
  std::optional<Choice> many = FastestAmong(places, bytes, machine);
  return few && (!many || few->seconds < kLeastGain * many->seconds) ? few : many;
}

}  // namespace tonnage::plugin::tiles
