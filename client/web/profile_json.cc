#include "client/web/profile_json.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <set>

#include "client/web/json_lists.h"
#include "lib/analysis/distinct_names.h"
#include "lib/analysis/profile_diff.h"
#include "lib/analysis/profile_views.h"
#include "lib/formats/flame_graph.h"
#include "lib/stream/frame_names.h"

namespace tracerd::inline web {
namespace {

// For each order in which the page can list them.
constexpr size_t kMaxFunctions = 100;
// Ranges whose times on record differ by less are compared by amount, and others by share.
constexpr double kSameLength = 0.05;

struct Function {
  std::string name;
  std::string image;
  // For each side.
  std::array<uint64_t, 2> self{};
  std::array<uint64_t, 2> total{};
};

std::vector<Function> FunctionsOf(const Profile& profile) {
  const DistinctNames names(*profile.table);
  std::vector<Function> functions;
  for (const FunctionCost& cost : FunctionCosts(profile, Inlining::kShow)) {
    functions.push_back({names.Of(*profile.table, cost.function),
                         std::string(ModuleName(profile.table->module_of(cost.function))),
                         {AmountOf(profile, cost.self)},
                         {AmountOf(profile, cost.total)}});
  }
  return functions;
}

std::vector<Function> ChangesOf(const Profile& after, const Profile& before) {
  std::vector<Function> functions;
  for (const FunctionChange& change :
       CompareFunctions(before, after, Inlining::kShow, /*by_total=*/false)) {
    functions.push_back(
        {change.name,
         change.module.substr(change.module.rfind('/') + 1),
         {AmountOf(after, change.after.self), AmountOf(before, change.before.self)},
         {AmountOf(after, change.after.total), AmountOf(before, change.before.total)}});
  }
  return functions;
}

// The functions come in one of the page's orders, and `size` gives the other.
std::set<size_t> TopOfBothOrders(const std::vector<Function>& functions,
                                 const std::function<double(const Function&)>& size) {
  std::vector<size_t> order;
  for (size_t i = 0; i < functions.size(); ++i) order.push_back(i);
  const size_t count = std::min(kMaxFunctions, order.size());
  std::set<size_t> top(order.begin(), order.begin() + count);
  std::ranges::partial_sort(order, order.begin() + count, std::greater(),
                            [&](size_t i) { return size(functions[i]); });
  top.insert(order.begin(), order.begin() + count);
  return top;
}

void WriteFunctions(const std::vector<const Profile*>& sides, JsonWriter& json) {
  const bool is_diff = sides.size() > 1;
  const std::vector<Function> functions =
      is_diff ? ChangesOf(*sides[0], *sides[1]) : FunctionsOf(*sides[0]);
  const auto share = [&](const Function& function, size_t side) {
    return function.self[side] / std::max<double>(AmountOf(*sides[side], sides[side]->total), 1);
  };
  const auto size = [&](const Function& function) -> double {
    return is_diff ? std::abs(share(function, 0) - share(function, 1)) : function.total[0];
  };
  json.Key("functions").BeginArray();
  for (const size_t index : TopOfBothOrders(functions, size)) {
    const Function& function = functions[index];
    json.BeginObject().Key("name").String(Printable(function.name));
    json.Key("image").String(Printable(function.image)).Key("self").BeginArray();
    for (size_t side = 0; side < sides.size(); ++side) json.Number(function.self[side]);
    json.EndArray().Key("total").BeginArray();
    for (size_t side = 0; side < sides.size(); ++side) json.Number(function.total[side]);
    json.EndArray().EndObject();
  }
  json.EndArray();
}

}  // namespace

void WriteProfiles(const std::vector<RangeProfile>& sides, JsonWriter& json) {
  std::vector<const Profile*> profiles;
  std::vector<std::string> notes;
  json.BeginObject().Key("totals").BeginArray();
  for (const RangeProfile& side : sides) {
    profiles.push_back(&side.profile);
    notes.insert(notes.end(), side.notes.begin(), side.notes.end());
    json.Number(AmountOf(side.profile, side.profile.total));
  }
  json.EndArray();
  WriteTexts("notes", notes, json);
  WriteTexts("caveats", sides.front().caveats, json);
  const auto [shorter, longer] = std::minmax(sides.front().covered_ns, sides.back().covered_ns);
  json.Key("lengthsMatch").Bool(longer - shorter <= kSameLength * longer);
  WriteFunctions(profiles, json);
  WriteFlameData(FlameData(profiles, Inlining::kShow), json.Key("graph"));
  json.EndObject();
}

}  // namespace tracerd::inline web
