// How rows carry the labels of their task: user, unit, container and pod.
//
// A BatchBuilder that has a labeller adds a last field, `labels`, to each table that has the
// context field `pid` or `process`. The second is for totals that the daemon keeps for each process
// only so that they can be labelled; a row of process 0 there belongs to no task.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string_view>

#include "tracerd/v1/batch.pb.h"

namespace tracerd::inline stream {

inline constexpr std::string_view kLabelsField = "labels";
inline constexpr std::string_view kProcessField = "process";
// In that field: the tasks that came and went before they could be counted apart.
inline constexpr uint32_t kUnseenProcesses = UINT32_MAX;

// What holds for one process in [since_ns, until_ns).
struct LabelSpan {
  uint64_t since_ns = 0;
  uint64_t until_ns = 0;
  // Null if nothing is known. Each distinct object is sent once in a segment.
  std::shared_ptr<const v1::TaskLabels> labels;
  // If not, the process is outside the target, and its rows are left out.
  bool is_selected = true;
};

using Labeller = std::function<LabelSpan(uint32_t pid, uint64_t time_ns)>;

}  // namespace tracerd::inline stream
