#include "lib/formats/flame_data.h"

#include <algorithm>

#include "lib/analysis/profile_diff.h"
#include "lib/stream/frame_names.h"

namespace tracerd::inline formats {
namespace {

std::string_view KindOf(const FrameTable& table, FunctionId id) {
  switch (table.module_of(id).kind()) {
    case v1::Module::KERNEL:
    case v1::Module::KERNEL_MODULE:
    case v1::Module::BPF:
      return "kernel";
    case v1::Module::JIT:
      return "jit";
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
  constexpr uint32_t kNotYet = UINT32_MAX;
  std::vector<uint32_t> label_of(table.functions(), kNotYet);
  std::vector<uint32_t> path;
  for (const Profile::Entry& entry : profile.entries) {
    table.FunctionsOf(entry.stack, inlining, path);
    for (uint32_t& id : path) {
      if (label_of[id] == kNotYet) {
        label_of[id] =
            AddLabel({is_diff() ? ComparableName(table, id, other) : table.function(id).name,
                      ModuleName(table.module_of(id)), KindOf(table, id)});
      }
      id = label_of[id];
    }
    if (!is_diff()) path.push_back(AddLabel({profile.tasks[entry.task].comm, "", "thread"}));
    std::ranges::reverse(path);
    stacks_[path][side] += entry.cost;
  }
}

}  // namespace tracerd::inline formats
