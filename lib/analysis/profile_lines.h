// A profile's costs by source line and by address, for `annotate`.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <vector>

#include "lib/analysis/profile.h"

namespace tracerd::inline analysis {

struct SpotCost {
  // Samples taken here, and those together with the ones in whatever was called from here.
  Cost self;
  Cost total;
  // For a function, the calls to it; for a line or an address, the calls that it made.
  std::optional<uint64_t> calls;

  SpotCost& operator+=(const SpotCost& other);
};

// By line number.
using LineCosts = std::map<uint32_t, SpotCost>;

struct FunctionDetail {
  FunctionId function = 0;
  // Its own code includes what was inlined into it.
  SpotCost cost;
  // Its lines and those inlined into it, and the frames that hold them.
  std::map<FileId, LineCosts> files;
  std::map<FrameId, SpotCost> frames;
  // The file of its own lines.
  FileId home = FrameTable::kNoFile;
};

// One for each of `functions`, in the same order.
std::vector<FunctionDetail> DetailFunctions(const Profile& profile,
                                            std::span<const FunctionId> functions);

struct FileDetail {
  // A module that was built from the file.
  ModuleId module = 0;
  LineCosts lines;
};
// The lines of all of `functions` together.
std::map<FileId, FileDetail> DetailFiles(const Profile& profile,
                                         std::span<const FunctionId> functions);

}  // namespace tracerd::inline analysis
