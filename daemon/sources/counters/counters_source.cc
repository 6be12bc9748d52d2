// The counters source: a reading of each event at each interval, or one at the end.
#include "daemon/source/wording.h"
#include "daemon/sources/counters/child_watch.h"
#include "daemon/sources/counters/counter_sites.h"
#include "lib/stream/schema.h"

namespace tracerd::sources::counters {
namespace {

// Readers that merge hold other sources' rows back until this source's watermark passes them.
constexpr uint64_t kWatermarkIntervalNs = 100 * kMillisecond;
// The counts of exited threads are held until the next reading. This many trigger an early reading.
constexpr size_t kMaxWaitingReadings = 1 << 18;
constexpr size_t kMaxEvents = 4096;

constexpr std::string_view kDefaultEvents =
    "context-switches,cpu-migrations,page-faults,cycles,instructions,branches,branch-misses,"
    "cache-references,cache-misses";

Status CheckSpec(const v1::CountersSpec& spec, const Target& target) {
  RETURN_IF_ERROR(CheckInterval(spec.interval_ns()));
  if (spec.per_cpu() && spec.per_thread()) return Invalid("split by CPU or by thread, not by both");
  if (spec.per_thread() && !target.per_task()) {
    return Invalid("only processes and threads can be split by thread; give a command, -p or -t");
  }
  return OkStatus();
}

StatusOr<CounterPlan> MakePlan(const SourceContext& context) {
  const auto& named = context.spec.counters().events();
  std::vector<std::string> lists(named.begin(), named.end());
  if (lists.empty()) {
    lists = {context.target.per_task() ? "task-clock" : "cpu-clock", std::string(kDefaultEvents)};
  }
  std::vector<EventGroup> groups;
  size_t events = 0;
  for (const std::string& list : lists) {
    ASSIGN_OR_RETURN(auto resolved, ResolveEvents(context.caller, list));
    for (EventGroup& group : resolved) {
      events += group.size();
      groups.push_back(std::move(group));
    }
    if (events > kMaxEvents) return Exhausted("at most {} events can be counted", kMaxEvents);
  }
  CounterPlan plan = CounterPlan::Make(std::move(groups));
  for (CounterLane& lane : plan.lanes) {
    if (!lane.host_wide) continue;
    if (context.target.kind == Target::kHost && context.session.by().empty()) continue;
    for (auto& member : lane.members) {
      member.refusal = context.target.kind == Target::kHost
                           ? "its PMU cannot tell tasks apart"
                           : "its PMU counts only the whole host; use -a";
    }
  }
  return plan;
}

// The members that are not 0, under the names that `perf stat -vv` gives them.
std::string DescribeAttr(const perf_event_attr& attr) {
  std::string text = fmt::format("type={} config={:#x}", attr.type, attr.config);
  if (attr.config1) text += fmt::format(" config1={:#x}", attr.config1);
  if (attr.config2) text += fmt::format(" config2={:#x}", attr.config2);
  const std::pair<const char*, uint64_t> members[] = {{"bp_type", attr.bp_type},
                                                      {"pinned", attr.pinned},
                                                      {"exclusive", attr.exclusive},
                                                      {"exclude_user", attr.exclude_user},
                                                      {"exclude_kernel", attr.exclude_kernel},
                                                      {"exclude_hv", attr.exclude_hv},
                                                      {"exclude_idle", attr.exclude_idle},
                                                      {"exclude_host", attr.exclude_host},
                                                      {"exclude_guest", attr.exclude_guest},
                                                      {"precise_ip", attr.precise_ip},
                                                      {"inherit", attr.inherit}};
  for (const auto& [name, value] : members) {
    if (value != 0) text += fmt::format(" {}={}", name, value);
  }
  return text;
}

class CountersSource final : public Source {
 public:
  CountersSource(const SourceContext& context, CounterPlan plan)
      : context_(context),
        spec_(context.spec.counters()),
        plan_(std::move(plan)),
        tally_(plan_.events.size()),
        by_process_(!context.session.by().empty() && !spec_.per_thread()),
        waits_for_exec_(StartsAtExec(context)) {}

  Status Open() {
    const auto open = spec_.per_thread() || (by_process_ && context_.target.per_task())
                          ? OpenThreadSites
                      : context_.target.per_task() ? OpenFilteredSites
                                                   : OpenCpuSites;
    ASSIGN_OR_RETURN(sites_, open(context_, plan_));
    for (size_t event = 0; event < plan_.events.size(); ++event) AddTable(event);
    DescribeGrant();
    children_ = ChildWatch::Create(context_);
    return OkStatus();
  }

  Status Start() override {
    if (counting_) return OkStatus();
    if (!std::exchange(waits_for_exec_, false)) {
      // An exec enables the events even if the session was paused before it.
      CounterTally ignored(plan_.events.size());
      sites_->Collect(ignored);
      RETURN_IF_ERROR(sites_->Switch(true));
    }
    counting_ = true;
    collected_ns_ = NowNs();
    if (spec_.interval_ns() != 0 && next_reading_ns_ == kNever) {
      next_reading_ns_ = collected_ns_ + std::min(spec_.interval_ns(), kNever - collected_ns_);
    }
    return OkStatus();
  }

  Status Pause() override {
    const Status status = sites_->Switch(false);
    Collect();
    counting_ = false;
    return status;
  }

  void Clear() override {
    Collect();
    tally_.Clear();
    elapsed_ns_ = 0;
  }

  void SendGathered() override {
    Collect();
    if (elapsed_ns_ != 0) Send();
    context_.builder.Flush(NowNs());
  }

  void AddWakeups(std::vector<int>& fds) const override {
    if (children_) children_->AddWakeups(fds);
  }

  StatusOr<uint64_t> Drain(uint64_t now_ns) override {
    CounterTally ignored(plan_.events.size());
    uint64_t next_ns = sites_->Follow(now_ns, counting_ ? tally_ : ignored);
    if (children_) next_ns = std::min(next_ns, children_->Drain(now_ns));
    const bool is_due = now_ns >= next_reading_ns_;
    if (is_due || tally_.rows().size() * tables_.size() > kMaxWaitingReadings) {
      Collect();
      if (elapsed_ns_ != 0) Send();
    }
    if (is_due) {
      const uint64_t interval_ns = spec_.interval_ns();
      next_reading_ns_ += ((now_ns - next_reading_ns_) / interval_ns + 1) * interval_ns;
    }
    context_.builder.Flush(NowNs());
    if (context_.session.sources_size() > 1) {
      next_ns = std::min(next_ns, now_ns + kWatermarkIntervalNs);
    }
    return std::min(next_ns, next_reading_ns_);
  }

  void Stop(v1::Totals& /*totals*/) override {
    Pause().IgnoreError();
    if (children_) children_->Stop();
    if (!whole_) {
      context_.builder.AddNote("counter_unread",
                               "the kernel gave no last reading of some events, which are too low "
                               "or not counted; a pinned (:D) event may have found no counter");
    }
    if (elapsed_ns_ != 0 || !has_sent_) {
      if (tally_.rows().empty() && !spec_.per_cpu() && !spec_.per_thread()) tally_.At({});
      Send();
    }
    context_.builder.Flush(NowNs());
  }

 private:
  struct Table {
    BatchBuilder::TableId id;
    bool supported;
  };

  // An unsupported event has rows with no value in them, so no reader can take it for 0.
  void AddTable(size_t index) {
    const PerfEvent& event = plan_.events[index];
    const std::string unsupported = plan_.Unsupported(index);
    v1::Schema schema = MakeSchema("counter", event.name, {});
    Properties* properties = schema.mutable_properties();
    SetProperty(properties, "index", index);
    if (!event.unit.empty()) SetProperty(properties, "unit", event.unit);
    if (event.scale != 1) SetProperty(properties, "scale", fmt::format("{}", event.scale));
    if (unsupported.empty()) {
      for (const char* name :
           {"value", "raw", "enabled_ns", "running_ns", "elsewhere_ns", "elapsed_ns"}) {
        AddField(schema, {name});
      }
      if (by_process_) AddField(schema, {kProcessField}, true);
      if (spec_.per_cpu()) AddField(schema, {"cpu"}, true);
      if (spec_.per_thread()) {
        AddField(schema, {"pid"}, true);
        AddField(schema, {"tid"}, true);
        AddField(schema, {"comm", v1::Field::STRING}, true);
      }
    } else {
      SetProperty(properties, "unsupported", unsupported);
    }
    tables_.push_back({context_.builder.AddTable(std::move(schema)), unsupported.empty()});
  }

  void DescribeGrant() {
    Properties* properties = context_.grant.mutable_properties();
    SetProperty(properties, "method", context_.target.per_task() ? "per_task" : "per_cpu");
    for (const CounterLane& lane : plan_.lanes) {
      for (const CounterLane::Member& member : lane.members) {
        v1::Property& property = *properties->Add();
        property.set_key("attr." + plan_.events[member.event].name);
        property.set_value(DescribeAttr(member.attr));
      }
    }
  }

  void Collect() {
    if (!counting_) return;
    whole_ = sites_->Collect(tally_);
    const uint64_t now_ns = NowNs();
    elapsed_ns_ += now_ns - std::exchange(collected_ns_, now_ns);
  }

  void Send() {
    BatchBuilder& builder = context_.builder;
    const uint64_t time_ns = NowNs();
    if (by_process_) tally_.At({});
    for (size_t event = 0; event < tables_.size(); ++event) {
      if (!tables_[event].supported) {
        builder.AddRow(tables_[event].id)[kTimeField] = time_ns;
        continue;
      }
      // The row of no process sorts first, and must come last: its times are for all the others.
      std::vector<const std::pair<const CounterPlace, CounterTally::Row>*> rows;
      for (const auto& row : tally_.rows()) rows.push_back(&row);
      if (by_process_) std::ranges::reverse(rows);
      for (const auto* entry : rows) {
        const auto& [place, row] = *entry;
        const CounterReading& reading = row.readings[event];
        const uint32_t process = place.tid == 0u ? kUnseenProcesses : place.pid;
        const uint64_t elapsed_ns = by_process_ && process != 0 ? 0 : elapsed_ns_;
        uint64_t* cell = builder.AddRow(tables_[event].id);
        for (const uint64_t value : {time_ns, reading.value, reading.raw, reading.enabled_ns,
                                     reading.running_ns, reading.elsewhere_ns, elapsed_ns}) {
          *cell++ = value;
        }
        if (by_process_) *cell++ = process;
        if (spec_.per_cpu()) *cell++ = place.cpu.value_or(0);
        if (spec_.per_thread()) {
          *cell++ = place.pid;
          *cell++ = place.tid.value_or(0);
          *cell++ = builder.String(row.comm);
        }
        builder.FlushIfFull();
      }
    }
    tally_.Clear();
    elapsed_ns_ = 0;
    has_sent_ = true;
  }

  const SourceContext context_;
  const v1::CountersSpec& spec_;
  CounterPlan plan_;
  std::unique_ptr<CounterSites> sites_;
  std::unique_ptr<ChildWatch> children_;
  std::vector<Table> tables_;

  CounterTally tally_;
  // The time that `tally_` covers, pauses left out.
  uint64_t elapsed_ns_ = 0;
  uint64_t collected_ns_ = 0;
  uint64_t next_reading_ns_ = kNever;
  // Each row is a process's, so that it can be labelled.
  const bool by_process_;
  bool waits_for_exec_;
  bool counting_ = false;
  bool whole_ = true;
  bool has_sent_ = false;
};

StatusOr<std::unique_ptr<Source>> CreateCounters(const SourceContext& context) {
  RETURN_IF_ERROR(CheckSpec(context.spec.counters(), context.target));
  if (context.spec.counters().per_cpu() && !context.session.by().empty()) {
    return Invalid("split by CPU or by {}, not by both", context.session.by(0));
  }
  if (context.Cpus().empty()) return Failed("none of the target's CPUs is online");
  ASSIGN_OR_RETURN(CounterPlan plan, MakePlan(context));
  auto source = std::make_unique<CountersSource>(context, std::move(plan));
  RETURN_IF_ERROR(source->Open());
  return source;
}

const Registered<SourceKind> kCounters({.kind = v1::SourceSpec::kCounters,
                                        .create = CreateCounters});

}  // namespace
}  // namespace tracerd::sources::counters
