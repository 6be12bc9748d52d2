#include "daemon/sources/latency/call_writer.h"

#include <algorithm>
#include <cstring>

#include "bpf/call_timing.h"
#include "lib/analysis/latency_fold.h"
#include "lib/stream/schema.h"

namespace tracerd::sources::latency {
namespace {

v1::Schema GroupedSchema(const CallRequest& request) {
  const CallRequest::By by = request.by;
  v1::Schema schema = HistogramSchema(kHistogramRows);
  if (by == CallRequest::kByComm) AddField(schema, {"comm", v1::Field::STRING});
  if (by == CallRequest::kByPid) {
    AddField(schema, {request.for_labels ? kProcessField : "pid"}, request.for_labels);
  }
  if (by == CallRequest::kByCaller) AddField(schema, {"caller", v1::Field::FRAME});
  return schema;
}

v1::Schema CountSchema(const CallRequest& request) {
  v1::Schema schema =
      MakeSchema("call_count", "calls",
                 {{"function", v1::Field::FRAME}, {"caller", v1::Field::FRAME}, {"count"}});
  if (request.for_labels) AddField(schema, {kProcessField}, /*context=*/true);
  return schema;
}

v1::Schema Marked(v1::Schema schema, std::string_view property) {
  SetProperty(schema.mutable_properties(), property, "1");
  return schema;
}

v1::Schema CallSchema(bool stack) {
  v1::Schema schema = MakeTaskSchema("call", "latency",
                                     {{"function", v1::Field::STRING},
                                      {"duration_ns"},
                                      {"caller", v1::Field::FRAME},
                                      {"return_value", v1::Field::SIGNED}});
  if (stack) AddField(schema, {"stack", v1::Field::STACK});
  return schema;
}

}  // namespace

CallWriter::CallWriter(BatchBuilder& builder, const CallRequest& request, const CallPlan& plan,
                       CallNamer& namer)
    : builder_(builder), request_(request), plan_(plan), namer_(namer) {
  const v1::Schema totals = request.count_only ? CountSchema(request) : GroupedSchema(request);
  totals_table_ = builder_.AddTable(totals);
  lower_bounds_table_ = builder_.AddTable(Marked(totals, "lower_bound"));
  partial_table_ = builder_.AddTable(Marked(Marked(totals, "lower_bound"), "partial"));
  calls_table_ = builder_.AddTable(CallSchema(request.stack));
  valueless_calls_table_ = builder_.AddTable(Marked(CallSchema(request.stack), "no_return_value"));
}

void CallWriter::WriteCall(const FinishedCall& call) {
  const PlannedFunction& function = plan_.functions[call.function];
  const uint64_t values[] = {call.time_ns,
                             call.cpu,
                             call.pid,
                             call.tid,
                             builder_.String(call.comm),
                             builder_.String(function.name),
                             call.duration_ns,
                             namer_.CallerFrame(call.caller),
                             function.result.Narrow(call.value.value_or(0)),
                             call.stack};
  std::copy_n(values, std::size(values) - !request_.stack,
              builder_.AddRow(call.value ? calls_table_ : valueless_calls_table_));
  if (call.late) builder_.CountLateRow();
  builder_.FlushIfFull();
}

void CallWriter::WriteTotals(CallTotals totals) {
  for (const CallTotals::Cell& cell : totals.cells) {
    request_.count_only ? WriteCountRow(totals, cell) : WriteHistogramRow(totals, cell);
    builder_.FlushIfFull();
  }
}

BatchBuilder::TableId CallWriter::TotalsTable(const CallTotals& totals, uint32_t function) const {
  if (totals.partial_functions.contains(function)) return partial_table_;
  return totals.is_lower_bound ? lower_bounds_table_ : totals_table_;
}

uint32_t CallWriter::CallerFrame(const CallTotals& totals, const CallGroup& group) {
  if (!request_.is_user()) return namer_.CallerFrame({.return_address = group[1]});
  const auto found = totals.user_callers.find(group);
  return found != totals.user_callers.end() ? namer_.CallerFrame(found->second) : 0;
}

uint64_t CallWriter::GroupValue(const CallTotals& totals, const CallGroup& group) {
  if (request_.by == CallRequest::kByCaller) return CallerFrame(totals, group);
  if (request_.by != CallRequest::kByComm) return group[0];
  const char* comm = reinterpret_cast<const char*>(group.data());
  return builder_.String({comm, strnlen(comm, sizeof(group))});
}

void CallWriter::WriteHistogramRow(const CallTotals& totals, const CallTotals::Cell& cell) {
  const auto& [function, group, bucket] = cell.first;
  const bool unfinished = bucket == UNFINISHED_BUCKET;
  const Tally returned = unfinished ? Tally{0, 0, 0, 0} : cell.second;
  const uint64_t values[] = {totals.time_ns,
                             builder_.String(plan_.functions[function].name),
                             returned.count,
                             returned.sum,
                             returned.min,
                             returned.max,
                             unfinished ? cell.second.count : 0,
                             GroupValue(totals, group)};
  std::copy_n(values, std::size(values) - (request_.by == CallRequest::kTogether),
              builder_.AddRow(TotalsTable(totals, function)));
}

void CallWriter::WriteCountRow(const CallTotals& totals, const CallTotals::Cell& cell) {
  const auto& [function, caller, bucket] = cell.first;
  const uint64_t values[] = {totals.time_ns, namer_.FunctionFrame(plan_.functions[function]),
                             request_.for_labels ? 0 : CallerFrame(totals, caller),
                             cell.second.count, caller[0]};
  std::copy_n(values, std::size(values) - !request_.for_labels,
              builder_.AddRow(TotalsTable(totals, function)));
}

}  // namespace tracerd::sources::latency
