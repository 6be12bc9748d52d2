#include "lib/formats/flame_data.h"

#include <algorithm>

#include "lib/analysis/profile_diff.h"
#include "lib/base/units.h"
#include "lib/formats/utc_time.h"
#include "lib/stream/frame_names.h"

namespace tracerd::inline formats {
namespace {

constexpr size_t kMaxHostsNamed = 3;
constexpr size_t kMaxTargetBytes = 100;

// A recording may name a runtime that came after this program.
std::string_view RuntimeKind(const v1::Module& module) {
  for (const std::string_view known : {"python", "jvm", "v8"}) {
    if (module.runtime() == known) return known;
  }
  return "jit";
}

// Many source files have one name, such as __init__.py.
std::string_view ImageOf(const v1::Module& module) {
  return module.kind() == v1::Module::MANAGED ? std::string_view(module.path())
                                              : ModuleName(module);
}

std::string_view KindOf(const FrameTable& table, FunctionId id) {
  switch (table.module_of(id).kind()) {
    case v1::Module::KERNEL:
    case v1::Module::KERNEL_MODULE:
    case v1::Module::BPF:
      return "kernel";
    case v1::Module::JIT:
      return "jit";
    case v1::Module::MANAGED:
      return RuntimeKind(table.module_of(id));
    default:
      if (!table.function(id).named) return "unnamed";
      return table.function(id).only_inlined ? "inlined" : "native";
  }
}

}  // namespace

std::string FlameGraphOptions::TitleOf(const Profile& profile) const {
  if (!title.empty()) return title;
  if (profile.command.empty()) return "Flame graph";
  return fmt::format("{}", fmt::join(profile.command, " "));
}

std::string OriginOf(const Profile& profile) {
  std::vector<std::string> parts = profile.host_names;
  if (parts.size() > kMaxHostsNamed) parts = {fmt::format("{} hosts", parts.size())};
  if (!profile.target.empty()) {
    const bool is_long = profile.target.size() > kMaxTargetBytes;
    parts.push_back(is_long ? profile.target.substr(0, profile.target.rfind(' ', kMaxTargetBytes)) +
                                  " ..."
                            : profile.target);
  }
  parts.push_back(fmt::format("{} for {}", UtcTime(profile.wall_start_ns),
                              FormatDuration(profile.duration_ns)));
  return Printable(fmt::format("{}", fmt::join(parts, ", ")));
}

FlameData::FlameData(std::vector<const Profile*> sides, Inlining inlining)
    : sides_(std::move(sides)) {
  for (size_t side = 0; side < sides_.size(); ++side) AddSide(side, inlining);
}

uint32_t FlameData::AddLabel(Label label) {
  // Between builds even the image's name may change.
  std::string key =
      is_diff() ? label.name : fmt::format("{}/{}/{}", label.kind, label.image, label.name);
  const auto [entry, is_new] = label_ids_.try_emplace(std::move(key), labels_.size());
  if (is_new) labels_.push_back(std::move(label));
  return entry->second;
}

void FlameData::AddSide(size_t side, Inlining inlining) {
  const Profile& profile = *sides_[side];
  const FrameTable& table = *profile.table;
  const FrameTable& other = *sides_[sides_.size() - 1 - side]->table;
  const DistinctNames names = is_diff() ? DistinctNames(table, other) : DistinctNames(table);
  constexpr uint32_t kNotYet = UINT32_MAX;
  std::vector<uint32_t> label_of(table.functions(), kNotYet);
  std::vector<uint32_t> path;
  for (const Profile::Entry& entry : profile.entries) {
    table.FunctionsOf(entry.stack, inlining, path);
    for (uint32_t& id : path) {
      if (label_of[id] == kNotYet) {
        label_of[id] =
            AddLabel({is_diff() ? ComparableName(table, id, other, names) : names.Of(table, id),
                      ImageOf(table.module_of(id)), KindOf(table, id)});
      }
      id = label_of[id];
    }
    const Profile::Task& task = profile.tasks[entry.task];
    if (!is_diff()) path.push_back(AddLabel({task.comm, "", "thread"}));
    for (auto value = task.group.rbegin(); value != task.group.rend(); ++value) {
      path.push_back(AddLabel({value->empty() ? "-" : *value, "", "thread"}));
    }
    std::ranges::reverse(path);
    stacks_[path][side] += entry.cost;
  }
}

}  // namespace tracerd::inline formats
