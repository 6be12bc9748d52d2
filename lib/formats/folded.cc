#include "lib/formats/folded.h"

#include <algorithm>
#include <map>

#include "lib/analysis/distinct_names.h"
#include "lib/base/clock.h"

namespace tracerd::inline formats {
namespace {

uint64_t CountOf(const Profile& profile, const Cost& cost) {
  if (profile.off_cpu)
    return std::max<uint64_t>(1, (cost.weight + kMicrosecond / 2) / kMicrosecond);
  return profile.has_time() || profile.period != 0 ? cost.samples : cost.weight;
}

// Numbers the distinct names, so that stacks are merged and sorted without joining their text.
class NameRanks {
 public:
  explicit NameRanks(std::vector<std::string> names) : sorted_(names) {
    std::ranges::sort(sorted_);
    for (const std::string& name : names) {
      ranks_.push_back(std::ranges::lower_bound(sorted_, name) - sorted_.begin());
    }
  }
  uint32_t rank(size_t index) const { return ranks_[index]; }
  const std::string& name(uint32_t rank) const { return sorted_[rank]; }

 private:
  std::vector<std::string> sorted_;
  std::vector<uint32_t> ranks_;
};

void WriteProfile(const Profile& profile, std::string_view prefix, Inlining inlining, Output& out) {
  const FrameTable& table = *profile.table;
  const DistinctNames distinct(table);
  std::vector<std::string> all_names;
  for (FunctionId id = 0; id < table.functions(); ++id) {
    all_names.push_back(FoldedName(distinct.Of(table, id)));
  }
  for (const Profile::Task& task : profile.tasks) {
    std::string roots;
    for (const std::string& value : task.group)
      roots += FoldedName(value.empty() ? "-" : value) + ';';
    all_names.push_back(roots + FoldedName(task.comm));
  }
  const NameRanks names(std::move(all_names));

  std::map<std::vector<uint32_t>, Cost> lines;
  std::vector<uint32_t> path;
  for (const Profile::Entry& entry : profile.entries) {
    table.FunctionsOf(entry.stack, inlining, path);
    path.push_back(table.functions() + entry.task);
    std::ranges::reverse(path);
    for (uint32_t& level : path) level = names.rank(level);
    lines[path] += entry.cost;
  }
  for (const auto& [ranks, cost] : lines) {
    out.Append(prefix);
    for (size_t i = 0; i < ranks.size(); ++i) {
      if (i != 0) out.Append(';');
      out.Append(names.name(ranks[i]));
    }
    out.Print(" {}\n", CountOf(profile, cost));
  }
}

}  // namespace

std::string FoldedName(std::string_view name) {
  if (name.empty()) return "[unknown]";
  std::string text = Printable(name);
  std::ranges::replace(text, ';', ':');
  // flamegraph.pl takes "f 12 3" for a differential line, with two counts.
  const size_t last_text = text.find_last_not_of("0123456789.");
  if (last_text != std::string::npos && text[last_text] == ' ') text[last_text] = '_';
  return text;
}

void WriteFolded(std::span<const Profile> profiles, Inlining inlining, Output& out) {
  const bool several_events = std::ranges::any_of(
      profiles, [&](const Profile& profile) { return profile.event != profiles[0].event; });
  for (const Profile& profile : profiles) {
    std::string prefix = profile.host.empty() ? "" : FoldedName(profile.host) + ';';
    if (several_events) prefix += FoldedName(profile.event) + ';';
    WriteProfile(profile, prefix, inlining, out);
  }
}

}  // namespace tracerd::inline formats
