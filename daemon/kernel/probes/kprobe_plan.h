// From a kprobe's name to its places and fetches. Nothing is defined in the kernel yet.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "daemon/kernel/bpf/kernel_btf.h"
#include "daemon/kernel/tracefs/probe_definition.h"
#include "daemon/policy/caller.h"
#include "lib/spec/function_name.h"

namespace tracerd::inline probes {

// One event. A glob gives one for each function that it matches.
struct PlannedKprobe {
  std::string name;
  ProbeSite site;
};

// The fetches for a function's entry or return. `signature` is null if it is not known.
StatusOr<std::vector<ProbeFetch>> PlanFetches(const ProbeName& probe,
                                              const KernelSignature* signature);

class KprobePlanner {
 public:
  explicit KprobePlanner(const Caller& caller) : caller_(caller) {}

  // Checks the caller's scope.
  StatusOr<std::vector<PlannedKprobe>> Plan(const ProbeName& probe);

  // What matched and was left out, each as "NAME (why)".
  std::vector<std::string>& skipped() { return skipped_; }

 private:
  const Caller& caller_;
  std::optional<std::unique_ptr<KernelBtf>> btf_;
  std::vector<std::string> skipped_;
};

}  // namespace tracerd::inline probes
