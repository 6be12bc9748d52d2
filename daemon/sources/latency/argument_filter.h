// A test on a call's integer arguments, in the language of event filters.
#pragma once

#include <array>
#include <span>

#include "bpf/call_timing.h"
#include "daemon/kernel/probes/hit_record.h"
#include "lib/tracefmt/filter.h"

namespace tracerd::sources::latency {

class ArgumentFilter {
 public:
  // The arguments are arg1 to arg6, and arg1_32 and so on for their low halves. Where all of
  // `functions` agree on a parameter, its type applies and its name works too.
  static StatusOr<ArgumentFilter> Parse(std::string_view expression,
                                        std::span<const PlannedFunction> functions);

  bool empty() const { return filter_.tests().empty(); }
  bool Matches(const CallArguments& arguments) const;
  // The filter's tests, in the form that is run by bpf/calls/selection.h.
  std::vector<call_test> KernelTests() const;

 private:
  Filter filter_;
};

}  // namespace tracerd::sources::latency
