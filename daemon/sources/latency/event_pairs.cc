#include "daemon/sources/latency/event_pairs.h"

#include "daemon/kernel/bpf/record_channel.h"
#include "daemon/kernel/pairs/pair_source.h"
#include "daemon/policy/permissions.h"
#include "lib/analysis/latency_fold.h"
#include "lib/base/text.h"
#include "lib/stream/schema.h"

namespace tracerd::sources::latency {
namespace {

Status CheckOptions(const v1::LatencySpec& spec) {
  if (!spec.functions().empty()) return Invalid("time either functions or a pair of events");
  const std::pair<bool, const char*> of_functions[] = {
      {spec.stack(), "stack"},
      {!spec.filter().empty(), "filter"},
      {!spec.method().empty() && spec.method() != "auto", "method"},
      {spec.uretprobe(), "uretprobe"}};
  for (const auto& [is_given, name] : of_functions) {
    if (is_given) return Invalid("`{}` is for functions, and not for a pair of events", name);
  }
  return OkStatus();
}

StatusOr<pair_grouping> GroupingOf(const std::string& by) {
  if (by.empty()) return PAIR_TOGETHER;
  if (by == "comm") return PAIR_BY_COMM;
  if (by == "pid") return PAIR_BY_PID;
  return Invalid("pairs of events cannot be kept apart by '{}', only by comm or pid",
                 Printable(by));
}

}  // namespace

bool TimesEventPairs(const v1::SourceSpec& source) {
  const v1::LatencySpec& spec = source.latency();
  return !spec.from().empty() || !spec.to().empty() || !spec.key().empty();
}

StatusOr<std::unique_ptr<Source>> MakeEventPairSource(const SourceContext& context) {
  const v1::LatencySpec& spec = context.spec.latency();
  RETURN_IF_ERROR(CheckOptions(spec));
  RETURN_IF_ERROR(
      RequirePermission(context.caller, &Permissions::trace_kernel, "timing a pair of events"));
  PairRequest request{.histogram_type = kHistogramRows,
                      .summed_from_ns = spec.slower_than_ns(),
                      .interval_ns = spec.interval_ns()};
  ASSIGN_OR_RETURN(request.grouping, GroupingOf(spec.by()));
  if (!context.session.by().empty()) {
    if (!spec.by().empty()) {
      return Invalid("keep latencies apart by {} or by {}, not by both", spec.by(),
                     context.session.by(0));
    }
    request.grouping = PAIR_BY_PID;
    request.for_labels = true;
  }
  const std::vector<std::string> keys(spec.key().begin(), spec.key().end());
  ASSIGN_OR_RETURN(request.events, PairedEvents::Find(spec.from(), spec.to(), keys));
  const std::string name = fmt::format("{} -> {}", request.events->from.tracepoint.event,
                                       request.events->to.tracepoint.event);
  request.names = {name};
  if (spec.each() || context.spec.trigger()) request.listed_from_ns = spec.slower_than_ns();

  BatchBuilder& builder = context.builder;
  const BatchBuilder::TableId table = builder.AddTable(
      MakeTaskSchema("call", "latency", {{"function", v1::Field::STRING}, {"duration_ns"}}));
  request.list = [&builder, table, name](const pair_record& record) {
    uint64_t* const row = AddTaskRow(builder, table, record.head);
    row[kFirstOwnField] = builder.String(name);
    row[kFirstOwnField + 1] = record.duration_ns;
  };
  return MakePairSource(context, std::move(request));
}

}  // namespace tracerd::sources::latency
