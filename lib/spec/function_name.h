// How functions and probes are named, on the command line and in specs.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "lib/base/status.h"

namespace tracerd::inline spec {

// "FUNC" (kernel), "FUNC@MODULE" or "PATH:FUNC" (user). "::" never splits.
struct FunctionName {
  // A file or a library's short name, as written. Empty for a kernel function.
  std::string path;
  // May be a glob. A kernel name holds nothing that has a meaning in a tracefs control file.
  std::string function;
  std::string module;

  bool is_user() const { return !path.empty(); }
  std::string ToString() const;
};

StatusOr<FunctionName> ParseFunctionName(std::string_view text);

// Whether `text` can be a kernel symbol or module, or with `globs` a pattern for one.
bool IsKernelName(std::string_view text, bool globs);

// One value that a probe records: "[NAME=]SOURCE[->MEMBER...][:TYPE]".
struct ProbeValue {
  // The field's name: NAME, or else the last member or the source.
  std::string name;
  // A parameter's name, "arg1" and so on, or "retval".
  std::string source;
  std::vector<std::string> members;
  // u8 to u64, s8 to s64, x8 to x64, "string", "ustring" or "symbol". Empty: the natural type.
  std::string type;
};

// "kprobe:FUNC", "kretprobe:FUNC", "uprobe:PATH:FUNC", "uretprobe:PATH:FUNC" or
// "usdt:PATH:PROVIDER:NAME", and then perhaps "(VALUE, ...)".
struct ProbeName {
  enum Kind { kKprobe, kKretprobe, kUprobe, kUretprobe, kUsdt };
  Kind kind = kKprobe;
  // For a USDT probe, `function` is its name.
  FunctionName target;
  std::string provider;
  // Whether a list of values was given. Without a list, a probe records every value that it knows.
  bool has_values = false;
  std::vector<ProbeValue> values;

  bool is_kernel() const { return kind == kKprobe || kind == kKretprobe; }
  bool is_return() const { return kind == kKretprobe || kind == kUretprobe; }
  // The name of its events: as written, without the values, and with `match` in place of a glob.
  std::string EventName(std::string_view match = "") const;
};

// Whether `text` has a probe's prefix, such as "kprobe:". Otherwise it names tracepoints.
bool IsProbeName(std::string_view text);
StatusOr<ProbeName> ParseProbeName(std::string_view text);

// Splits the value of `-e` at the commas that are outside brackets of any kind and outside the PATH
// of a probe.
std::vector<std::string> SplitEventList(std::string_view text);

}  // namespace tracerd::inline spec
