// Makes the host session's rows small enough to keep. A sample loses its CPU and the fraction of
// its second, and the usage of processes becomes that of workloads.
#pragma once

#include <compare>
#include <vector>

#include "daemon/history/stream_writer.h"
#include "daemon/history/workloads.h"

namespace tracerd::inline history {

class Condenser {
 public:
  // Keeps a reference to `out`. Adds `shift_ns` to times.
  Condenser(StreamWriter& out, int64_t shift_ns);

  void StartBatch() { workloads_.StartBatch(); }
  void Add(const Rows& rows);
  // Adds what it holds to the builders. Its times are shifted already.
  void Write(uint64_t since_ns, uint64_t until_ns);

  // Whether the batch that it has just been given completes a reading of usage.
  bool EndsReading(const v1::Batch& batch) const;
  uint64_t samples() const { return samples_; }

 private:
  // In the order of the schema. Sorted so, a thread's samples differ only in their stacks.
  struct Sample {
    uint64_t time_ns, pid, tid, comm, period, stack, labels;
    auto operator<=>(const Sample&) const = default;
  };

  // False once the owner of this event's task has had their share of the file.
  bool Charge(const Rows& rows, size_t row);
  void AddSamples(const Rows& rows);

  StreamWriter& out_;
  const int64_t shift_ns_;
  WorkloadTally workloads_;
  std::vector<Sample> held_;
  uint64_t samples_ = 0;
  absl::flat_hash_map<uint32_t, uint64_t> event_bytes_;
  uint64_t refused_rows_ = 0;
  // That of the last reading since Write.
  uint64_t reading_ns_ = kNever;
};

}  // namespace tracerd::inline history
