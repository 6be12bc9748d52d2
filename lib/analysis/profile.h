// A profile: what each distinct stack cost. ProfileFold makes them, from streams.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lib/analysis/frame_table.h"
#include "lib/stream/task_groups.h"

namespace tracerd::inline analysis {

struct Cost {
  uint64_t samples = 0;
  // The sum of the samples' periods: nanoseconds or events.
  uint64_t weight = 0;

  Cost& operator+=(const Cost& other) {
    samples += other.samples;
    weight += other.weight;
    return *this;
  }
  friend Cost operator-(const Cost& a, const Cost& b) {
    return {a.samples - b.samples, a.weight - b.weight};
  }
};

// The samples of one event.
struct Profile {
  // All but `comm` are empty unless the fold was asked to keep threads apart.
  struct Task {
    std::string host;
    uint32_t pid = 0;
    uint32_t tid = 0;
    std::string comm;
    // Empty unless the fold was asked for them.
    v1::TaskLabels labels;
    TaskGroup group;
  };
  struct Entry {
    StackId stack = 0;
    uint32_t task = 0;
    Cost cost;
  };
  struct CallCount {
    FrameId function = 0;
    // The call site, or FrameTable::kUnknownFrame.
    FrameId caller = 0;
    uint64_t count = 0;
  };

  // Belongs to the fold.
  const FrameTable* table = nullptr;
  // Empty unless hosts are kept apart.
  std::string host;
  std::string event;
  bool weight_is_ns = false;
  // The weight is time spent blocked.
  bool off_cpu = false;
  // As granted: at most one is set, and neither if the hosts differ.
  uint64_t frequency = 0;
  uint64_t period = 0;
  // Where cycles were sampled by frequency, the running time that they stand for.
  double sampled_ns = 0;

  // The names of the hosts that were sampled, and the target as a text.
  std::vector<std::string> host_names;
  std::string target;
  // The command that was measured, if there was one.
  std::vector<std::string> command;
  uint64_t wall_start_ns = 0;
  uint64_t duration_ns = 0;
  // Rows that the session lost, of any source, and whether more were lost in unknown number.
  uint64_t lost = 0;
  bool lost_more = false;

  std::vector<Task> tasks;
  // There was no room to keep all tasks apart.
  bool has_merged_tasks = false;
  // In the order of their first samples.
  std::vector<Entry> entries;
  Cost total;
  // What the filter left out.
  Cost filtered_out;

  // Set if the session also counted calls.
  std::vector<CallCount> calls;
  bool calls_are_lower_bounds = false;

  // From 0 to 1.
  double Share(const Cost& cost) const;
  // Whether weights stand for time: they are nanoseconds, or cycles sampled by frequency.
  bool has_time() const;
  std::optional<uint64_t> TimeNs(const Cost& cost) const;
  // "1.20 s", or a number of events.
  std::string FormatWeight(const Cost& cost) const;
  // Such as "1,200 samples of cpu-clock at 999 Hz: 1.20 s on CPU".
  std::string Describe() const;
  // A sentence for each way in which it is incomplete: cut stacks, lost rows, a filter.
  std::vector<std::string> Caveats() const;
};

}  // namespace tracerd::inline analysis
