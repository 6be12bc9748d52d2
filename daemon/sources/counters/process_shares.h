// Tells how much of each CPU's counts each process caused. A BPF program reads the counters at
// every context switch, so it takes no fd for each process, and misses none that is short-lived.
// What is counted while a CPU is idle belongs to no process.
#pragma once

#include <memory>
#include <vector>

#include "daemon/sources/counters/counter_sites.h"

struct process_counts_bpf;

namespace tracerd::sources::counters {

class ProcessShares {
 public:
  static StatusOr<std::unique_ptr<ProcessShares>> Create(const SourceContext& context,
                                                         const CounterPlan& plan);
  ~ProcessShares();

  Status AddCpu(uint32_t cpu, const CounterSet& set);
  Status Switch(bool on);
  // Adds a row for each process, scaled as `totals` are, which cover the same time. Those of no
  // process get only the totals' times.
  void Collect(const std::vector<uint32_t>& cpus, std::span<const CounterReading> totals,
               CounterTally& tally);

 private:
  explicit ProcessShares(BatchBuilder& builder) : builder_(builder) {}

  BatchBuilder& builder_;
  Allowance memory_;
  Allowance fds_;
  process_counts_bpf* object_ = nullptr;
  Fd link_;
  size_t events_ = 0;
  uint16_t epoch_ = 0;
  uint64_t missed_ = 0;
};

}  // namespace tracerd::sources::counters
