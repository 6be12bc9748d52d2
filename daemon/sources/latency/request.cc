#include "daemon/sources/latency/request.h"

#include <algorithm>

#include "daemon/policy/permissions.h"
#include "daemon/source/wording.h"

namespace tracerd::sources::latency {
namespace {

constexpr size_t kMaxPatterns = 256;

// The position of `text` among `choices`, of which the first is the default.
StatusOr<int> Choose(std::string_view what, const std::string& text,
                     const std::vector<std::string>& choices) {
  if (text.empty()) return 0;
  const auto found = std::ranges::find(choices, text);
  if (found != choices.end()) return static_cast<int>(found - choices.begin());
  return Invalid("`{}` cannot be '{}': use one of {}{}", what, Printable(text),
                 fmt::join(choices.begin() + 1, choices.end(), ", "), DidYouMean(text, choices));
}

Status ReadLatencySpec(const v1::SourceSpec& source, CallRequest& request) {
  const v1::LatencySpec& spec = source.latency();
  ASSIGN_OR_RETURN(const int by, Choose("by", spec.by(), {"", "comm", "pid", "caller"}));
  ASSIGN_OR_RETURN(const int method,
                   Choose("method", spec.method(), {"auto", "fentry", "kprobe", "tracefs"}));
  request.by = static_cast<CallRequest::By>(by);
  request.method = static_cast<CallRequest::Method>(method);
  // Any row of a trigger source fires the trigger, so such a source writes no totals.
  request.totals = !source.trigger();
  request.each = spec.each() || spec.stack() || source.trigger();
  request.slower_than_ns = spec.slower_than_ns();
  request.stack = spec.stack();
  request.filter = spec.filter();
  request.uretprobe = spec.uretprobe();
  return OkStatus();
}

Status CheckPlace(const Caller& caller, const CallRequest& request) {
  for (const FunctionName& name : request.functions) {
    if (name.is_user() != request.is_user()) {
      return Invalid("kernel and user functions cannot share a source: give each kind its own");
    }
  }
  if (!request.is_user()) {
    if (request.uretprobe) return Invalid("uretprobe is for user functions, named PATH:FUNC");
    return RequirePermission(caller, &Permissions::trace_kernel,
                             fmt::format("the kernel function {} (a program's is named PATH:FUNC)",
                                         request.functions.front().ToString()));
  }
  if (request.method != CallRequest::kAuto) {
    return Invalid("a method can be chosen only for kernel functions");
  }
  return request.uretprobe ? RequirePermission(caller, &Permissions::use_uretprobes, "a uretprobe")
                           : OkStatus();
}

}  // namespace

StatusOr<CallRequest> CallRequest::From(const SourceContext& context) {
  const v1::SourceSpec& source = context.spec;
  CallRequest request;
  request.count_only = source.has_calls();
  if (request.count_only) {
    request.by = kByCaller;
  } else {
    RETURN_IF_ERROR(ReadLatencySpec(source, request));
  }

  if (!context.session.by().empty() && request.totals) {
    if (!source.latency().by().empty()) {
      return Invalid("keep latencies apart by {} or by {}, not by both", source.latency().by(),
                     context.session.by(0));
    }
    request.by = kByPid;
    request.for_labels = true;
  }

  const auto& names =
      source.has_calls() ? source.calls().functions() : source.latency().functions();
  if (names.empty()) return Invalid("name a function: FUNC, FUNC@MODULE or PATH:FUNC");
  if (static_cast<size_t>(names.size()) > kMaxPatterns) {
    return Exhausted("{} function names were given, and the limit is {}", names.size(),
                     kMaxPatterns);
  }
  for (const std::string& name : names) {
    ASSIGN_OR_RETURN(request.functions.emplace_back(), ParseFunctionName(name));
  }

  const uint64_t interval_ns =
      source.has_calls() ? source.calls().interval_ns() : source.latency().interval_ns();
  RETURN_IF_ERROR(CheckInterval(interval_ns));
  if (interval_ns != 0) {
    request.interval_ns = interval_ns;
  } else if (!context.session.name().empty() || source.trigger()) {
    // A detached session is read while it runs, and may have no end.
    request.interval_ns = kSecond;
  }
  RETURN_IF_ERROR(CheckPlace(context.caller, request));
  return request;
}

}  // namespace tracerd::sources::latency
