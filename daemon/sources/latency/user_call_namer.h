// The frames and stacks of calls in user code.
#pragma once

#include "daemon/sources/latency/call_source.h"
#include "daemon/sources/latency/results.h"
#include "daemon/stacks/runtimes/capture_scout.h"
#include "daemon/stacks/sample_stacks.h"

namespace tracerd::sources::latency {

class UserCallNamer : public CallNamer {
 public:
  static constexpr StackOptions kStacks{.stack_bytes = 16384, .kernel = false};

  explicit UserCallNamer(CallSetup& setup)
      : setup_(setup), builder_(setup.context.builder), stacks_(setup.context.caller, kStacks) {}

  // For stacks, these get the capture of managed frames ready. Call Follow before the first hit.
  void Follow(PerfReader& reader);
  void OnChange(const TaskChange& change, TaskTable& tasks);
  // The time by which hits should be read, while a managed process may still end soon.
  uint64_t DueNs(uint64_t now_ns);
  void AddTotals(v1::Totals& totals) const { stacks_.AddTotals(builder_, totals); }

  // A key for the code at `return_address` that is the same in every process that maps the file.
  // Valid until ForgetPlaces.
  CallGroup PlaceOf(const SampleStacks::Space& space, uint64_t return_address);
  uint32_t AddStack(const PerfSample& sample, const SampleStacks::Space& space) {
    return stacks_.StackOf(builder_, sample, space);
  }

  uint32_t FunctionFrame(const PlannedFunction& function) override;
  uint32_t CallerFrame(const CallGroup& place) override;
  size_t places() const override { return sightings_.size(); }
  void ForgetPlaces() override { sightings_.clear(); }

 private:
  CallSetup& setup_;
  BatchBuilder& builder_;
  SampleStacks stacks_;
  CaptureScout scout_;
  // For each place, the mapping of a process that had it, and its address there.
  absl::flat_hash_map<CallGroup, std::pair<AddressSpace, uint64_t>> sightings_;
};

}  // namespace tracerd::sources::latency
