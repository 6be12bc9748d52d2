#include "lib/analysis/profile_lines.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>

namespace tracerd::inline analysis {
namespace {

// Charges one stack's cost to spots, to each once however often a recursion passes it.
class Charge {
 public:
  void Start(const Cost& cost) {
    cost_ = cost;
    in_self_.clear();
    in_total_.clear();
  }
  void To(SpotCost& spot, bool is_self) {
    if (is_self && in_self_.insert(&spot).second) spot.self += cost_;
    if (in_total_.insert(&spot).second) spot.total += cost_;
  }

 private:
  Cost cost_;
  absl::flat_hash_set<const SpotCost*> in_self_;
  absl::flat_hash_set<const SpotCost*> in_total_;
};

void AddCalls(SpotCost& spot, uint64_t count) { spot.calls = spot.calls.value_or(0) + count; }

bool HasLine(const FrameTable::Location& location) {
  return location.file != FrameTable::kNoFile && location.line != 0;
}

// Calls `visit(frame_id, is_leaf)` for each frame of each stack, with `charge` set to its cost.
template <typename Visit>
void ForEachFrame(const Profile& profile, Charge& charge, Visit visit) {
  for (const Profile::Entry& entry : profile.entries) {
    charge.Start(entry.cost);
    const std::vector<FrameId>& frames = profile.table->stack(entry.stack).frames;
    for (size_t i = 0; i < frames.size(); ++i) visit(frames[i], i == 0);
  }
}

}  // namespace

SpotCost& SpotCost::operator+=(const SpotCost& other) {
  self += other.self;
  total += other.total;
  if (other.calls) AddCalls(*this, *other.calls);
  return *this;
}

std::vector<FunctionDetail> DetailFunctions(const Profile& profile,
                                            std::span<const FunctionId> functions) {
  const FrameTable& table = *profile.table;
  std::vector<FunctionDetail> details(functions.size());
  std::vector<FunctionDetail*> detail_of(table.functions());
  for (size_t i = 0; i < functions.size(); ++i) {
    details[i].function = functions[i];
    detail_of[functions[i]] = &details[i];
  }

  Charge charge;
  ForEachFrame(profile, charge, [&](FrameId id, bool is_leaf) {
    const std::vector<FrameTable::Location>& chain = table.frame(id).locations;
    for (size_t level = 0; level < chain.size(); ++level) {
      FunctionDetail* detail = detail_of[chain[level].function];
      if (detail == nullptr) continue;
      charge.To(detail->cost, is_leaf);
      charge.To(detail->frames[id], is_leaf);
      if (detail->home == FrameTable::kNoFile) detail->home = chain[level].file;
      for (size_t inner = 0; inner <= level; ++inner) {
        if (!HasLine(chain[inner])) continue;
        charge.To(detail->files[chain[inner].file][chain[inner].line], is_leaf && inner == 0);
      }
    }
  });

  for (const Profile::CallCount& call : profile.calls) {
    const FrameTable::Location& entry = table.frame(call.function).locations.back();
    if (FunctionDetail* callee = detail_of[entry.function]) {
      AddCalls(callee->cost, call.count);
      // So that a function which no sample met still has a place in its file and its binary.
      callee->frames.try_emplace(call.function);
      if (HasLine(entry)) callee->files[entry.file].try_emplace(entry.line);
      if (callee->home == FrameTable::kNoFile) callee->home = entry.file;
    }
    const std::vector<FrameTable::Location>& site = table.frame(call.caller).locations;
    absl::flat_hash_set<FunctionId> seen;
    for (const FrameTable::Location& location : site) {
      FunctionDetail* caller = detail_of[location.function];
      if (caller == nullptr || !seen.insert(location.function).second) continue;
      AddCalls(caller->frames[call.caller], call.count);
      if (HasLine(site[0])) AddCalls(caller->files[site[0].file][site[0].line], call.count);
    }
  }
  return details;
}

std::map<FileId, FileDetail> DetailFiles(const Profile& profile,
                                         std::span<const FunctionId> functions) {
  const FrameTable& table = *profile.table;
  const absl::flat_hash_set<FunctionId> wanted(functions.begin(), functions.end());
  std::map<FileId, FileDetail> files;
  // The frame's locations from the innermost to the last that is wanted.
  const auto wanted_part = [&](const FrameTable::Frame& frame) {
    size_t size = frame.locations.size();
    while (size > 0 && !wanted.contains(frame.locations[size - 1].function)) --size;
    return std::span(frame.locations).first(size);
  };
  const auto line_of = [&](ModuleId module, const FrameTable::Location& location) -> SpotCost& {
    files[location.file].module = module;
    return files[location.file].lines[location.line];
  };

  Charge charge;
  ForEachFrame(profile, charge, [&](FrameId id, bool is_self) {
    for (const FrameTable::Location& location : wanted_part(table.frame(id))) {
      if (HasLine(location)) charge.To(line_of(table.frame(id).module, location), is_self);
      is_self = false;
    }
  });
  for (const Profile::CallCount& call : profile.calls) {
    const FrameTable::Frame& site = table.frame(call.caller);
    if (!wanted_part(site).empty() && HasLine(site.locations[0])) {
      AddCalls(line_of(site.module, site.locations[0]), call.count);
    }
  }
  return files;
}

}  // namespace tracerd::inline analysis
