// The host's PMUs, as sysfs describes them: their types, CPUs, terms and named events.
#pragma once

#include <linux/perf_event.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lib/base/status.h"

namespace tracerd::inline pmu {

// A file of a PMU's events/ folder.
struct PmuAlias {
  // Such as "event=0x3c,umask=0x1".
  std::string terms;
  std::string unit;
  double scale = 1;
};

// Where a term's value goes, from a format file such as "config:0-7,32-35".
struct TermFormat {
  // 0 for config, 1 for config1, 2 for config2.
  int word = 0;
  uint64_t mask = 0;

  // False if the value has more bits than the term.
  bool Set(perf_event_attr& attr, uint64_t value) const;
  bool IsSet(perf_event_attr attr) const;
  uint64_t largest() const;
};

struct Pmu {
  std::string name;
  std::string directory;
  uint32_t type = 0;
  // The PMU counts what a CPU core executes.
  bool core = false;
  // The PMU counts for a package or a device, on the CPUs of its cpumask.
  bool host_wide = false;
  // Empty: any.
  std::vector<uint32_t> cpus;

  // Every PMU also has the terms config, config1 and config2.
  std::optional<TermFormat> FindTerm(const std::string& term) const;
  std::vector<std::string> TermNames() const;
  std::optional<PmuAlias> FindAlias(const std::string& alias) const;
  std::vector<std::string> AliasNames() const;
};

// Sorted by name.
std::vector<Pmu> ListPmus(const std::string& pmu_directory);

// The PMUs that `name` means: the PMU of that name; every core PMU for "cpu"; uncore_imc_0,
// uncore_imc_1... for "uncore_imc" or "imc".
std::vector<const Pmu*> MatchPmus(const std::vector<Pmu>& pmus, std::string_view name);

}  // namespace tracerd::inline pmu
