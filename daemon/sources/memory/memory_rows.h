// Turns perf samples into "memory_sample" rows, in batches so that the helper is seldom asked.
#pragma once

#include <vector>

#include "daemon/sources/memory/memory_plan.h"
#include "daemon/sources/memory/physical_memory.h"
#include "daemon/sources/memory/recipe_cache.h"
#include "daemon/stacks/sample_stacks.h"

namespace tracerd::sources::memory {

class MemoryRows {
 public:
  // `plan` and `tasks` belong to the reader of the samples. All arguments must outlive this object.
  MemoryRows(const Caller& caller, const MemoryPlan& plan, TaskTable& tasks, BatchBuilder& builder);

  // Call while `tasks` is at the sample's time, as it is in PerfSink::OnSample.
  void Add(const PerfSample& sample);
  // Puts what has been added into the builder.
  void Write();

  uint64_t samples() const { return samples_; }
  uint64_t with_address() const { return with_address_; }

 private:
  struct Pending {
    uint64_t time_ns;
    uint32_t event;
    uint32_t cpu;
    pid_t pid;
    pid_t tid;
    bool late;
    // The instruction pointer in user code.
    uint64_t ip;
    uint64_t address;
    uint64_t physical_address;
    uint64_t weight;
    uint64_t data_source;
    std::string comm;
    std::shared_ptr<const AddressSpace> space;
  };

  void ComputeAddresses();
  const Mapping* FindMapping(Pending& sample);
  void WriteRow(Pending& sample, CodeAddress code);

  const MemoryMethod method_;
  const bool sees_physical_;
  const uint64_t register_mask_ = UnwindRegisterMask();
  TaskTable& tasks_;
  BatchBuilder& builder_;
  // For each of the plan's events.
  std::vector<BatchBuilder::TableId> tables_;
  SampleStacks stacks_;
  RecipeCache recipes_;
  Pagemaps pagemaps_;
  const NumaNodes nodes_;

  // One entry in each for each sample of the batch; `registers_` only for the timer.
  std::vector<Pending> pending_;
  std::vector<CodeAddress> code_;
  std::vector<Registers> registers_;

  uint64_t next_reload_ns_ = 0;
  uint64_t samples_ = 0;
  uint64_t with_address_ = 0;
};

}  // namespace tracerd::sources::memory
