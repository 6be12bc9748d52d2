#include "daemon/sources/latency/recorded_calls.h"

#include "lib/stream/schema.h"

namespace tracerd::sources::latency {

RecordedCalls::RecordedCalls(std::shared_ptr<CallSetup> setup, CallPairing::Exits exits,
                             CallOutput& output)
    : setup_(std::move(setup)),
      context_(setup_->context),
      request_(setup_->request),
      results_(request_, setup_->plan, output),
      pairing_(exits, *this) {
  const std::string_view in_user = request_.uretprobe ? "uretprobe" : "uprobe";
  Properties* properties = context_.grant.mutable_properties();
  SetProperty(properties, "method", request_.is_user() ? in_user : "tracefs");
  SetProperty(properties, "paired_in", "daemon");
}

std::vector<ProbeFetch> RecordedCalls::Fetches(std::optional<size_t> index) const {
  return HitFetches(setup_->plan, index,
                    {.result = request_.each, .arguments = !setup_->filter.empty()});
}

PerfEventRequest RecordedCalls::RecordedEvent(uint64_t tracepoint_id) {
  perf_event_attr attr = MakePerfAttr(PERF_TYPE_TRACEPOINT, tracepoint_id);
  attr.sample_period = 1;
  attr.sample_type = PERF_SAMPLE_RAW;
  return {.name = "a probe", .attr = attr};
}

void RecordedCalls::BeforeStart() {
  const uint64_t now_ns = NowNs();
  results_.Start(now_ns);
  if (paused_ns_ == kNever) return;
  ReadUpTo(now_ns);
  pairing_.Forget();
  paused_ns_ = kNever;
}

void RecordedCalls::Clear() {
  ReadUpTo(NowNs());
  results_.Clear();
}

uint64_t RecordedCalls::AfterDrain(uint64_t next_ns) {
  results_.AdvanceTo(reader().watermark_ns());
  results_.Flush(reader().watermark_ns());
  // The watermark trails the clock a little.
  return std::min(next_ns, std::min(results_.next_ns(), next_ns) + kMillisecond);
}

void RecordedCalls::AfterStop(v1::Totals& totals) {
  pairing_.EndAll();
  const uint64_t end_ns = NowNs();
  if (missed_ != 0) results_.AddLoss(missed_, end_ns);
  if (!request_.count_only) ReportOrphans(orphans_, context_.builder, totals);
  results_.Finish(end_ns);
  results_.Flush(end_ns);
}

bool RecordedCalls::Take(const PerfSample& sample, const HitLayout& layout) {
  if (!layout.Fits(sample.raw) || sample.time_ns > paused_ns_) return false;
  results_.AdvanceTo(sample.time_ns);
  sample_ = &sample;
  hit_ = layout.Read(sample);
  return true;
}

void RecordedCalls::Enter(uint32_t function, uint64_t probe_cost_ns) {
  if (request_.count_only) {
    const CallGroup process = {static_cast<uint64_t>(sample_->pid)};
    const CallGroup group = request_.for_labels ? process : results_.CallerGroup(CallerOfHit());
    return results_.Add(function, group, Tally::Of(0));
  }
  OpenCall call{.function = function,
                .position = hit_.position,
                .start_ns = sample_->time_ns,
                .return_address = hit_.return_address,
                .hands_over = setup_->plan.functions[function].hands_over,
                .wanted = setup_->filter.empty() || setup_->filter.Matches(hit_.arguments),
                .tid = hit_.stack.tid,
                .probe_cost_ns = probe_cost_ns};
  if (request_.by == CallRequest::kByComm) call.group = CallResults::CommGroup(Comm());
  if (request_.by == CallRequest::kByPid) call.group[0] = sample_->pid;
  if (!pairing_.Enter(hit_.stack, call)) missed_ += call.wanted;
}

void RecordedCalls::AddReturned(const OpenCall& call, uint64_t duration_ns, bool has_value) {
  if (duration_ns < request_.slower_than_ns) return;
  CallerSite caller = request_.wants_callers() ? CallerOfHit() : CallerSite{};
  const bool is_by_caller = request_.totals && request_.by == CallRequest::kByCaller;
  results_.Add(call.function, is_by_caller ? results_.CallerGroup(caller) : call.group,
               Tally::Of(duration_ns));
  if (!request_.each) return;
  const uint32_t stack = request_.stack ? AddStack(call) : 0;
  results_.AddCall({.function = call.function,
                    .time_ns = sample_->time_ns,
                    .duration_ns = duration_ns,
                    .value = has_value ? std::optional(hit_.value) : std::nullopt,
                    .cpu = sample_->cpu,
                    .pid = static_cast<uint32_t>(sample_->pid),
                    .tid = static_cast<uint32_t>(sample_->tid),
                    .comm = Comm(),
                    .caller = std::move(caller),
                    .stack = stack,
                    .sample = sample_});
}

void RecordedCalls::OnUnfinished(const OpenCall& call) {
  results_.AddUnfinished(call.function, call.group, 1);
}

void RecordedCalls::AddLoss(std::optional<uint64_t> count, uint64_t time_ns,
                            std::optional<uint32_t> cpu) {
  results_.AddLoss(count, time_ns, cpu);
  pairing_.Forget();
}

const std::string& RecordedCalls::Comm() {
  return reader().tasks().Find(sample_->tid, sample_->pid).comm();
}

}  // namespace tracerd::sources::latency
