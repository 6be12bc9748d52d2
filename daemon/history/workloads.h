// The rows in which the host's history keeps the use of each workload. A workload is the tasks that
// have the same labels, cgroup and owner.
#pragma once

#include <array>
#include <map>
#include <string>

#include "lib/stream/row_copier.h"

namespace tracerd::inline history {

inline constexpr std::string_view kWorkloadType = "workload_usage";

// The units are coarse, so that the rows are small.
enum Measure {
  // From the samples.
  kSampledMs,
  // The kernel's account of a unit or container, all in one of its workloads. Without one, as
  // above.
  kCpuMs,
  kRunqueueMs,
  kThrottledMs,
  kCpuStallMs,
  kMemoryStallMs,
  kIoStallMs,
  // These two are levels: that of the processes, and the kernel's account as for kCpuMs.
  kResidentKib,
  kMemoryKib,
  kReadKib,
  kWrittenKib,
  kStarts,
  kExits,
  kMeasures
};
inline bool IsLevel(size_t measure) { return measure == kResidentKib || measure == kMemoryKib; }

// A row covers the `elapsed_ms` up to its time. Its labels come last.
inline constexpr int kElapsedField = 1;
inline constexpr int kFirstMeasureField = 2;
inline constexpr int kWorkloadLabelsField = kFirstMeasureField + int{kMeasures};
bool IsWorkloadSchema(const RowSchema& schema);

using Measures = std::array<uint64_t, kMeasures>;
// By the id of their labels.
using Workloads = std::map<uint32_t, Measures>;
void WriteWorkloads(const Workloads& workloads, uint64_t time_ns, uint64_t elapsed_ms,
                    RowCopier& out);

// Adds up the host session's rows between two syncs.
class WorkloadTally {
 public:
  // Keeps a reference to `out`.
  explicit WorkloadTally(RowCopier& out) : out_(out) {}

  void AddSample(const Segment& segment, uint64_t labels, uint64_t period_ns);
  // Rows of usage and of watches.
  void Add(const Rows& rows);
  // Before a second reading.
  void ForgetLevels();
  // Writes the rows, and starts again.
  void Write(uint64_t since_ns, uint64_t until_ns);
  // Call it before the rows of each batch.
  void StartBatch() { by_input_labels_.clear(); }

 private:
  struct Workload {
    // The cgroup of its unit or container.
    std::string place;
    // In nanoseconds and bytes.
    Measures sums{};
  };

  Workload& WorkloadOf(v1::TaskLabels labels);
  Workload& WorkloadOf(const Segment& segment, uint64_t labels);
  void AddCgroup(const Rows& rows, size_t row);

  RowCopier& out_;
  std::map<uint32_t, Workload> workloads_;
  absl::flat_hash_map<uint64_t, Workload*> by_input_labels_;
  // The places that have had an account, and whether it included their memory.
  StringMap<bool> accounted_;
  // They last until the next reading, whose accounts cover any sync that came without one.
  bool accounts_are_old_ = false;
};

}  // namespace tracerd::inline history
