// Names for outputs that show a function without its module. Managed code has many functions of one
// name, such as "<module>" or "main", and those are told apart as in "main (cli/app.py)".
#pragma once

#include <string>

#include "lib/analysis/frame_table.h"

namespace tracerd::inline analysis {

class DistinctNames {
 public:
  explicit DistinctNames(const FrameTable& table) { AddTable(table, /*against_native=*/false); }
  // For a comparison: a function has the same name in both tables, even if its project has moved.
  DistinctNames(const FrameTable& one, const FrameTable& other);

  std::string Of(const FrameTable& table, FunctionId function) const;

 private:
  void AddTable(const FrameTable& table, bool against_native);

  // For a name, how many of the last parts of a path tell its functions apart.
  StringMap<size_t> parts_;
};

}  // namespace tracerd::inline analysis
