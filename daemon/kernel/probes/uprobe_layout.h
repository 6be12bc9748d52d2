// All the uprobes of one source, as UserProbes takes them.
#pragma once

#include <functional>

#include "daemon/kernel/probes/plan.h"
#include "daemon/kernel/probes/thread_hold.h"
#include "daemon/kernel/tracefs/probe_definition.h"

namespace tracerd::inline probes {

// One event in tracefs. Each costs an fd for every thread and CPU, and some 50 ms to close, so it
// takes as many sites as have the same fields.
struct UprobeEvent {
  ProbeDefinition::When when = ProbeDefinition::kOnHit;
  // Its index among the events of the reader's request, if its hits are recorded.
  std::optional<size_t> recorded_as;
  // Loads a BPF program to run at each hit, for the planting of that number. May be null.
  std::function<StatusOr<Fd>(uint32_t planting)> load_program;
};

struct UprobeSite {
  size_t event = 0;
  ProbeSite place;
  // As FlowInstruction::emulated.
  bool emulated = true;
};

// What a user knows a probe as, such as a function. The budget detaches these whole.
struct UprobeOwner {
  std::string name;
  std::vector<size_t> sites;
};

struct UprobeLayout {
  // Adds the plan's sites, in their order, and its functions as owners. Site i goes in the event
  // `event_of(i)` and records `fetches(i)`.
  void AddPlan(const CallPlan& plan, const std::function<size_t(size_t)>& event_of,
               const std::function<std::vector<ProbeFetch>(size_t)>& fetches);
  // Adds a return probe in `event` at each site so far, with the same owners.
  void AddReturnProbes(size_t event, const std::vector<ProbeFetch>& fetches);
  // Adds an event whose sites run that program of the hold's.
  void AddHold(const std::shared_ptr<ThreadHold>& hold, ThreadHold::Program program,
               const std::vector<ProbeSite>& places);

  // They are attached in this order. Put return probes first, so that no call is entered before its
  // return can be seen.
  std::vector<UprobeEvent> events;
  // A site without an owner is never detached.
  std::vector<UprobeSite> sites;
  std::vector<UprobeOwner> owners;
  // Those that the sites are in.
  std::vector<UserBinary> files;
  std::set<std::shared_ptr<ThreadHold>> holds;
};

}  // namespace tracerd::inline probes
