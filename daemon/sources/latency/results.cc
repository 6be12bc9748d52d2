#include "daemon/sources/latency/results.h"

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

CallResults::CallResults(const SourceContext& context, const CallRequest& request,
                         const CallPlan& plan, CallNamer& namer)
    : builder_(context.builder), request_(request), plan_(plan), namer_(namer) {
  const v1::Schema totals = request.count_only ? CountSchema(request) : GroupedSchema(request);
  totals_table_ = builder_.AddTable(totals);
  lower_bounds_table_ = builder_.AddTable(Marked(totals, "lower_bound"));
  partial_table_ = builder_.AddTable(Marked(Marked(totals, "lower_bound"), "partial"));
  calls_table_ = builder_.AddTable(CallSchema(request.stack));
  valueless_calls_table_ = builder_.AddTable(Marked(CallSchema(request.stack), "no_return_value"));
}

CallGroup CallResults::CommGroup(std::string_view comm) {
  CallGroup group{};
  comm.copy(reinterpret_cast<char*>(group.data()), sizeof(group));
  return group;
}

void CallResults::Start(uint64_t now_ns) {
  if (request_.interval_ns >= kNever - now_ns || next_ns_ != kNever) return;
  next_ns_ = now_ns + request_.interval_ns;
}

void CallResults::Flush(uint64_t watermark_ns) {
  reached_ns_ = std::max(reached_ns_, watermark_ns);
  builder_.Flush(reached_ns_);
}

void CallResults::Add(uint32_t function, const CallGroup& group, const Tally& durations) {
  if (!request_.totals) return;
  cells_[{function, group, request_.count_only ? 0 : BucketOf(durations.min)}].Merge(durations);
}

void CallResults::AddUnfinished(uint32_t function, const CallGroup& group, uint64_t count) {
  if (request_.totals) cells_[{function, group, UNFINISHED_BUCKET}].count += count;
}

void CallResults::AddCall(const FinishedCall& call) {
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
  if (call.time_ns < reached_ns_) builder_.CountLateRow();
  reached_ns_ = std::max(reached_ns_, call.time_ns);
  builder_.FlushIfFull();
}

void CallResults::MarkPartial(uint32_t function) { partial_functions_.insert(function); }

BatchBuilder::TableId CallResults::TotalsTable(uint32_t function) const {
  if (partial_functions_.contains(function)) return partial_table_;
  return lower_bound_ ? lower_bounds_table_ : totals_table_;
}

void CallResults::AddMissedHits(uint64_t time_ns) {
  lower_bound_ = true;
  builder_.AddLoss(kProbesStage, std::nullopt, time_ns);
}

void CallResults::AddLoss(std::optional<uint64_t> count, uint64_t time_ns,
                          std::optional<uint32_t> cpu) {
  lower_bound_ = true;
  builder_.AddLoss(kKernelStage, count, time_ns, cpu);
}

void CallResults::EndInterval(uint64_t time_ns) {
  if (time_ns < next_ns_) return WriteTotals(time_ns);
  // A daemon that fell behind does not make up the intervals that it missed.
  const uint64_t end_ns = time_ns - (time_ns - next_ns_) % request_.interval_ns;
  next_ns_ = end_ns + request_.interval_ns;
  WriteTotals(end_ns);
}

void CallResults::WriteTotals(uint64_t time_ns) {
  if (!request_.totals) return namer_.ForgetPlaces();
  time_ns = reached_ns_ = std::max(time_ns, reached_ns_);
  std::vector<std::pair<CellKey, Tally>> cells(cells_.begin(), cells_.end());
  cells_.clear();
  // A row with no calls says that a function is being timed, or that it is no longer counted.
  std::vector<bool> called(plan_.functions.size());
  for (const auto& [key, tally] : cells) called[std::get<0>(key)] = true;
  for (uint32_t function = 0; function < called.size(); ++function) {
    if (called[function] || (request_.count_only && !partial_functions_.contains(function)))
      continue;
    cells.push_back({{function, {}, UNFINISHED_BUCKET}, {}});
  }
  std::ranges::sort(cells, {}, &std::pair<CellKey, Tally>::first);
  for (const auto& [key, tally] : cells) {
    if (request_.count_only) {
      WriteCountRow(time_ns, key, tally.count);
    } else {
      WriteHistogramRow(time_ns, key, tally);
    }
    builder_.FlushIfFull();
  }
  namer_.ForgetPlaces();
}

uint64_t CallResults::GroupValue(const CallGroup& group) {
  if (request_.by == CallRequest::kByCaller) return namer_.CallerFrame(group);
  if (request_.by != CallRequest::kByComm) return group[0];
  const char* comm = reinterpret_cast<const char*>(group.data());
  return builder_.String({comm, strnlen(comm, sizeof(group))});
}

void CallResults::WriteHistogramRow(uint64_t time_ns, const CellKey& key, const Tally& tally) {
  const auto& [function, group, bucket] = key;
  const bool unfinished = bucket == UNFINISHED_BUCKET;
  const Tally returned = unfinished ? Tally{0, 0, 0, 0} : tally;
  const uint64_t values[] = {time_ns,
                             builder_.String(plan_.functions[function].name),
                             returned.count,
                             returned.sum,
                             returned.min,
                             returned.max,
                             unfinished ? tally.count : 0,
                             GroupValue(group)};
  std::copy_n(values, std::size(values) - (request_.by == CallRequest::kTogether),
              builder_.AddRow(TotalsTable(function)));
}

void CallResults::WriteCountRow(uint64_t time_ns, const CellKey& key, uint64_t count) {
  const auto& [function, caller, bucket] = key;
  const uint64_t values[] = {time_ns, namer_.FunctionFrame(plan_.functions[function]),
                             request_.for_labels ? 0 : namer_.CallerFrame(caller), count,
                             caller[0]};
  std::copy_n(values, std::size(values) - !request_.for_labels,
              builder_.AddRow(TotalsTable(function)));
}

}  // namespace tracerd::sources::latency
