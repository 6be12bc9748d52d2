// What a latency or calls source was asked for, checked.
#pragma once

#include <string>
#include <vector>

#include "daemon/source/source.h"
#include "lib/spec/function_name.h"

namespace tracerd::sources::latency {

struct CallRequest {
  enum By { kTogether, kByComm, kByPid, kByCaller };
  enum Method { kAuto, kFentry, kKprobe, kTracefs };

  static StatusOr<CallRequest> From(const SourceContext& context);

  bool is_user() const { return functions.front().is_user(); }
  bool wants_callers() const { return each || count_only || by == kByCaller; }

  // All in the kernel, or all in files.
  std::vector<FunctionName> functions;
  // Count entries by caller, and time nothing.
  bool count_only = false;
  // Whether totals are sent: histograms or counts.
  bool totals = true;
  // kNever sends totals only at the end.
  uint64_t interval_ns = kNever;
  By by = kTogether;
  // Totals are kept apart by pid only so that they can be labelled.
  bool for_labels = false;
  bool each = false;
  uint64_t slower_than_ns = 0;
  bool stack = false;
  std::string filter;
  Method method = kAuto;
  bool uretprobe = false;
};

}  // namespace tracerd::sources::latency
