// The events behind each method of sampling memory. Planning opens nothing.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "daemon/host/identity.h"
#include "daemon/kernel/perf/perf_reader.h"
#include "daemon/kernel/pmu/event_spec.h"

namespace tracerd::sources::memory {

enum class MemoryMethod { kAuto, kPmu, kTimer, kFaults };

std::string_view MemoryMethodName(MemoryMethod method);

struct MemoryPlan {
  MemoryMethod method = MemoryMethod::kAuto;
  // What a sample stands for, in words.
  std::string meaning;
  std::vector<PerfEventRequest> events;
  // The precision below which the events would give no addresses.
  unsigned least_precision = 0;
  // AMD's IBS cannot leave the kernel out, nor follow a task before Linux 6.2.
  bool is_ibs = false;
  bool drops_kernel_samples = false;
};

// Checks the spec. Events imply kPmu.
StatusOr<MemoryMethod> ChooseMemoryMethod(const v1::MemorySpec& spec);

// The spec's events, or else this CPU's own for loads and stores.
StatusOr<MemoryPlan> PlanPmu(const Caller& caller, const v1::MemorySpec& spec,
                             const EventNames& names = {},
                             std::string_view kernel = DescribeHost().kernel());
MemoryPlan PlanTimer(const v1::MemorySpec& spec);
MemoryPlan PlanFaults(const Caller& caller, const v1::MemorySpec& spec);

// Calls `open`, with less precision each time, until it succeeds or none is left to give up.
Status OpenAtBestPrecision(MemoryPlan& plan, const std::function<Status(const MemoryPlan&)>& open);

}  // namespace tracerd::sources::memory
