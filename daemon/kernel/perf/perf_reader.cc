#include "daemon/kernel/perf/perf_reader.h"

#include "daemon/kernel/perf/hook_records.h"
#include "daemon/kernel/perf/perf_events.h"
#include "daemon/kernel/perf/perf_plan.h"
#include "daemon/kernel/perf/side_band.h"
#include "daemon/kernel/perf/task_filter.h"
#include "daemon/policy/permissions.h"
#include "daemon/source/cpu_merge.h"
#include "daemon/source/pace.h"
#include "lib/perf/ring_loss.h"

namespace tracerd::inline perf {
namespace {

// A record is stamped just before it is written; this allows for an interrupt between the two.
constexpr uint64_t kSlackNs = 500 * kMicrosecond;
// The least time between two wakeups for side-band records.
constexpr uint64_t kSideBandPauseNs = 4 * kMillisecond;
constexpr uint64_t kUpkeepPeriodNs = 500 * kMillisecond;
// Beyond this many pending changes, they are applied early, to bound memory.
constexpr size_t kMaxPendingChanges = 100'000;

// How far one CPU's ring has been read, and what it has lost.
struct Cursor {
  PerfRing* ring = nullptr;
  uint32_t cpu = 0;
  RingLoss loss;
  PerfRecord front;
  HookRecords hooked;
};

class RingReader final : public PerfReader {
 public:
  RingReader(const SourceContext& context, PerfRequest request)
      : hides_kernel_(!PermissionsOf(context.caller).see_kernel_addresses),
        selects_(context.target.selects),
        tasks_(context.caller, request.mappings),
        lister_(context.caller, tasks_, request.mappings),
        side_band_(tasks_),
        filter_(context.caller, context.target,
                [this](pid_t tid) {
                  ReadSideBand();
                  return side_band_.HasExitOf(tid);
                }),
        events_(context, std::move(request)) {}

  Status Open() {
    RETURN_IF_ERROR(events_.Open(tasks_));
    if (events_.filter() != nullptr) side_band_.ListMappingsWith(lister_);
    if (events_.wider_than_target()) filter_.FollowOnlyTarget();
    if (events_.request().events.empty() && !events_.request().always_checks_tasks) {
      filter_.OnlyNoteDetachments();
    }
    for (const PerfEventRequest& event : events_.request().events) {
      armed_by_exec_ |= event.attr.enable_on_exec;
      has_other_records_ |= event.attr.context_switch || event.hook != nullptr;
      has_ids_ = (event.attr.sample_type & PERF_SAMPLE_IDENTIFIER) != 0;
      time_word_ = 2 + has_ids_ + ((event.attr.sample_type & PERF_SAMPLE_IP) != 0);
    }
    AddCursors();
    WatchForDrops();
    upkeep_ns_ = NowNs() + kUpkeepPeriodNs;
    return OkStatus();
  }

  Status Start() override {
    return std::exchange(armed_by_exec_, false) ? OkStatus() : events_.Start();
  }
  Status Pause() override {
    armed_by_exec_ = false;
    return events_.Pause();
  }

  Status OpenUprobes(const UprobeSet& set, pid_t tid) override {
    return events_.OpenUprobes(set, tid);
  }
  Status EnableUprobes(uint32_t set) override { return events_.EnableUprobes(set); }
  void CloseUprobes(uint32_t set) override { events_.CloseUprobes(set); }
  const EventFilter* filter() const override { return events_.filter(); }
  std::vector<pid_t> ListProcesses() const override { return events_.ListProcesses(); }
  bool Withholds(pid_t pid) const override { return filter_.Denies(pid); }

  void AddWakeups(std::vector<int>& fds) const override {
    for (const PerfCpu& cpu : events_.cpus()) {
      if (cpu.samples() != nullptr) fds.push_back(cpu.samples()->fd());
      if (side_band_pause_end_ns_ == 0) fds.push_back(cpu.side_band().fd());
    }
  }

  uint64_t Drain(uint64_t until_ns, PerfSink& sink) override {
    const uint64_t now_ns = NowNs();
    if (now_ns >= side_band_pause_end_ns_) side_band_pause_end_ns_ = 0;
    if (ReadSideBand()) side_band_pause_end_ns_ = now_ns + kSideBandPauseNs;
    if (now_ns >= lister_.due_ns()) ListMappings();
    until_ns = std::min(until_ns, lister_.needed_since_ns());
    while (side_band_.size() > kMaxPendingChanges) ApplyChange(sink);
    const bool crowded = Merge(std::min(until_ns, now_ns - kSlackNs), sink);
    if (now_ns >= upkeep_ns_) {
      Upkeep(sink);
      upkeep_ns_ = NextBeat(now_ns, std::max(kUpkeepPeriodNs, events_.request().drain_interval_ns));
    }
    // A ring that is full of records too new to hand out brings no further wakeup.
    if (crowded) return now_ns + kSlackNs;
    const uint64_t next_ns = side_band_pause_end_ns_ != 0
                                 ? side_band_pause_end_ns_
                                 : NextBeat(now_ns, events_.request().drain_interval_ns);
    return std::min(next_ns, lister_.due_ns());
  }

  void Stop(PerfSink& sink, v1::Totals& totals) override {
    events_.Disable().IgnoreError();
    events_.FollowCpus(sink);
    AddCursors();
    const uint64_t end_ns = NowNs();
    ReadSideBand();
    if (events_.filter() != nullptr) ListMappings();
    if (events_.any_filter() != nullptr) events_.any_filter()->ReportLosses(sink);
    Merge(kNever, sink);
    Merge(end_ns, sink);
    ReportDrops(sink);
    uint64_t lost_with_room = 0;
    for (Cursor& cursor : cursors_) {
      if (KernelCountsLostSamples()) {
        Reconcile(cursor, sink);
      } else if (cursor.loss.is_full()) {
        sink.OnLoss(std::nullopt, end_ns, cursor.cpu);
      }
      lost_with_room += cursor.loss.lost_with_room();
    }
    if (lost_with_room != 0) AddTotal(totals, "lost_with_room", lost_with_room);
    uint64_t side_band_lost = 0;
    for (const PerfCpu& cpu : events_.cpus()) side_band_lost += cpu.CountLostSideBand();
    side_band_lost = std::max(side_band_lost, side_band_lost_);
    if (side_band_lost != 0) AddTotal(totals, "side_band_lost", side_band_lost);
    if (dropped_around_bpf_ != 0) AddTotal(totals, "lost_around_bpf", dropped_around_bpf_);
    if (throttled_ != 0) AddTotal(totals, "throttled", throttled_);
    if (filter_.withheld() != 0) AddTotal(totals, "withheld", filter_.withheld());
  }

  uint64_t watermark_ns() const override { return merge_.watermark_ns(); }
  TaskTable& tasks() override { return tasks_; }
  bool Covers(pid_t pid, pid_t tid) const override { return filter_.Covers(pid, tid); }
  const perf_event_attr& attr(size_t event) const override {
    return events_.request().events[event].attr;
  }
  const std::shared_ptr<SampleHook>& hook() const override { return events_.hook(); }

 private:
  void AddCursors() {
    for (; cpus_with_cursors_ < events_.cpus().size(); ++cpus_with_cursors_) {
      const PerfCpu& cpu = events_.cpus()[cpus_with_cursors_];
      if (cpu.samples() != nullptr) {
        cursors_.push_back({cpu.samples(), cpu.number(), RingLoss(cpu.samples()->bytes())});
      }
    }
  }

  bool ReadSideBand() {
    bool any = false;
    for (const PerfCpu& cpu : events_.cpus()) any |= side_band_.Read(cpu.side_band());
    return any;
  }

  void ListMappings() {
    side_band_.ListMappings([this] { ReadSideBand(); });
  }

  // Returns whether a ring is still half full.
  bool Merge(uint64_t watermark_ns, PerfSink& sink) {
    for (Cursor& cursor : cursors_) {
      cursor.ring->Refresh();
      cursor.loss.BeginRound(cursor.ring->unread_bytes(), cursor.ring->Front().size_bytes());
    }
    const size_t side_band = cursors_.size();
    merge_.Run(
        side_band + 1, watermark_ns,
        [&](size_t input) {
          return input == side_band ? side_band_.next_time_ns() : NextTime(cursors_[input]);
        },
        [&](size_t input, bool late) {
          input == side_band ? ApplyChange(sink) : TakeRecord(cursors_[input], late, sink);
        });
    bool crowded = false;
    for (Cursor& cursor : cursors_) {
      cursor.ring->Release();
      cursor.ring->Refresh();
      cursor.loss.EndRound(cursor.ring->unread_bytes());
      crowded |= cursor.ring->unread_bytes() > cursor.ring->bytes() / 2;
    }
    return crowded;
  }

  std::optional<PerfSample> AsHookRecord(const Cursor& cursor, PerfRecord record) const {
    const bool is_output = record.size() > 1 && HeaderOf(record).type == PERF_RECORD_SAMPLE &&
                           hook()->IsOutput(cursor.cpu, record[1]);
    if (!is_output) return std::nullopt;
    PerfSample output;
    if (!ParseSample(hook()->output_attr(), record, output)) output = {};
    return output;
  }

  // A hook's records take no part in the merge, since one may be stamped later than its sample.
  void TakeHookRecords(Cursor& cursor) const {
    for (PerfRecord record; const auto output = AsHookRecord(cursor, record = cursor.ring->Front());
         cursor.ring->Pop(record)) {
      cursor.hooked.Add(*output);
    }
  }

  // Moves the sample at the front out of the ring, to reach the hook's record that follows it.
  void TakeFollowingRecord(Cursor& cursor) {
    moved_sample_.assign(cursor.front.begin(), cursor.front.end());
    cursor.ring->Pop(std::exchange(cursor.front, moved_sample_));
    cursor.hooked.Clear();
    const PerfRecord next = cursor.ring->Front();
    const std::optional<PerfSample> output = AsHookRecord(cursor, next);
    if (output && cursor.hooked.AddFollowing(*output)) cursor.ring->Pop(next);
  }

  uint64_t NextTime(Cursor& cursor) const {
    if (events_.hook() != nullptr) TakeHookRecords(cursor);
    const PerfRecord record = cursor.front = cursor.ring->Front();
    if (record.empty()) return kNever;
    const size_t word =
        HeaderOf(record).type == PERF_RECORD_SAMPLE ? time_word_ : record.size() - 1 - has_ids_;
    return word < record.size() ? record[word] : 0;
  }

  void TakeRecord(Cursor& cursor, bool late, PerfSink& sink) {
    if (HeaderOf(cursor.front).type == PERF_RECORD_SAMPLE) [[likely]] {
      TakeSample(cursor, late, sink);
    } else {
      TakeOther(cursor, sink);
    }
    cursor.hooked.Clear();
    if (cursor.front.data() != moved_sample_.data()) cursor.ring->Pop(cursor.front);
  }

  void TakeSample(Cursor& cursor, bool late, PerfSink& sink) {
    if (has_ids_ && cursor.front[1] != last_id_) SwitchToEvent(cursor.front[1]);
    const PerfEventRequest& event = events_.request().events[sample_.event];
    if (event.hook != nullptr && SampleHook::PlaceOf(event) == SampleHook::kTracepoint) {
      TakeFollowingRecord(cursor);
    }
    if (!ParseSample(attr(sample_.event), cursor.front, sample_)) [[unlikely]] {
      return sink.OnLoss(1, merge_.watermark_ns(), cursor.cpu);
    }
    if (attr(sample_.event).context_switch) [[unlikely]] {
      return TakeSwitch(ReadFilteredSwitch(sample_, cursor.cpu), sink);
    }
    if (!filter_.Allows(sample_.pid, sample_.tid, sample_.time_ns)) return;
    if (selects_ && !selects_(sample_.pid, sample_.time_ns)) return;
    if (filter() != nullptr && IsRelayed(event.attr)) ReadRelayedAddress(sample_);
    sample_.cpu = cursor.cpu;
    sample_.late = late;
    cursor.hooked.Join(sample_, event.hook != nullptr);
    if (hides_kernel_) {
      // Even a user-mode event can skid into the kernel.
      if (sample_.in_kernel || IsKernelAddress(sample_.ip)) sample_.ip = 0;
      if (IsKernelAddress(sample_.address)) sample_.address = 0;
      sample_.kernel_chain = {};
    }
    sink.OnSample(sample_);
  }

  void TakeSwitch(const PerfSwitch& change, PerfSink& sink) {
    if (filter_.Allows(change.pid, change.tid, change.time_ns)) sink.OnSwitch(change);
  }

  void SwitchToEvent(uint64_t id) {
    last_id_ = id;
    const auto known = events_.ids().find(id);
    // Kernels that share one sample among a software event's listeners can give another's id.
    const uint32_t event = known != events_.ids().end() ? known->second : 0;
    if (attr(event).sample_type != attr(sample_.event).sample_type) sample_ = {};
    sample_.event = event;
  }

  void TakeOther(Cursor& cursor, PerfSink& sink) {
    const PerfRecord record = cursor.front;
    if (record.size() < 3u + has_ids_) return;
    const perf_event_header header = HeaderOf(record);
    const uint64_t time_ns = record[record.size() - 1 - has_ids_];
    const uint64_t task = record[record.size() - 2 - has_ids_];
    switch (header.type) {
      case PERF_RECORD_SWITCH:
      case PERF_RECORD_SWITCH_CPU_WIDE: {
        const PerfSwitch change{
            .time_ns = time_ns,
            .cpu = cursor.cpu,
            .pid = static_cast<pid_t>(task),
            .tid = static_cast<pid_t>(task >> 32),
            .out = (header.misc & PERF_RECORD_MISC_SWITCH_OUT) != 0,
            .preempted = (header.misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT) != 0};
        TakeSwitch(change, sink);
        break;
      }
      case PERF_RECORD_LOST:
        // A LOST record counts records of every kind, but only lost samples are lost rows.
        if (has_other_records_ && KernelCountsLostSamples()) {
          Reconcile(cursor, sink);
        } else if (const uint64_t lost = cursor.loss.OnLostRecord(record[2])) {
          sink.OnLoss(lost, time_ns, cursor.cpu);
        }
        break;
      case PERF_RECORD_LOST_SAMPLES:
        sink.OnLoss(record[1], time_ns, cursor.cpu);
        break;
      case PERF_RECORD_THROTTLE:
        if (throttled_++ != 0) break;
        sink.OnNote("throttled",
                    "the kernel held back samples to stay under kernel.perf_event_max_sample_rate, "
                    "so the result understates the busiest moments; sample less often");
        break;
      default:
        break;
    }
  }

  void Reconcile(Cursor& cursor, PerfSink& sink) {
    for (const PerfCpu& cpu : events_.cpus()) {
      if (cpu.number() != cursor.cpu) continue;
      const uint64_t lost = cursor.loss.OnKernelCount(cpu.CountLostSamples());
      if (lost != 0) sink.OnLoss(lost, watermark_ns(), cursor.cpu);
    }
  }

  void ApplyChange(PerfSink& sink) {
    const TaskChange change = side_band_.ApplyNext();
    filter_.OnChange(change, sink);
    events_.OnChange(change);
    sink.OnChange(change);
    if (change.kind != TaskChange::kLost) return;
    if (side_band_lost_ == 0) {
      sink.OnNote("side_band_lost",
                  "tasks came, went or mapped files too fast to follow them all, so some names may "
                  "be missing or out of date");
    }
    side_band_lost_ += change.lost;
    tasks_are_stale_ = true;
  }

  void WatchForDrops() {
    if (hook() == nullptr || drops_go_uncounted_) return;
    drops_go_uncounted_ = hook()->WatchForDrops(events_.any_filter() != nullptr);
  }

  void ReportDrops(PerfSink& sink) {
    if (hook() == nullptr) return;
    for (const Cursor& cursor : cursors_) {
      const uint64_t dropped = hook()->TakeDropped(cursor.cpu);
      if (dropped != 0) sink.OnLoss(dropped, watermark_ns(), cursor.cpu);
      dropped_around_bpf_ += dropped;
    }
    if (drops_go_uncounted_ && !std::exchange(noted_uncounted_drops_, true)) {
      sink.OnNote("other_bpf_programs",
                  "the kernel drops the samples that interrupt another tool's BPF program, and for "
                  "this event they cannot be counted");
    }
  }

  void Upkeep(PerfSink& sink) {
    WatchForDrops();
    ReportDrops(sink);
    if (std::exchange(tasks_are_stale_, false)) tasks_.Reload();
    filter_.Recheck(tasks_, sink);
    if (events_.any_filter() != nullptr) events_.any_filter()->ReportLosses(sink);
    events_.FollowCpus(sink);
    AddCursors();
    for (Cursor& cursor : cursors_) {
      if (cursor.loss.unsettled() && KernelCountsLostSamples()) Reconcile(cursor, sink);
    }
  }

  const bool hides_kernel_;
  const std::function<bool(pid_t, uint64_t)> selects_;
  TaskTable tasks_;
  MappingLister lister_;
  SideBand side_band_;
  TaskFilter filter_;
  PerfEvents events_;
  CpuMerge merge_;
  std::vector<Cursor> cursors_;
  size_t cpus_with_cursors_ = 0;

  bool armed_by_exec_ = false;
  bool has_other_records_ = false;
  bool has_ids_ = false;
  size_t time_word_ = 0;
  uint64_t last_id_ = 0;
  PerfSample sample_;
  std::vector<uint64_t> moved_sample_;

  uint64_t side_band_pause_end_ns_ = 0;
  uint64_t upkeep_ns_ = 0;
  bool tasks_are_stale_ = false;
  uint64_t side_band_lost_ = 0;
  uint64_t throttled_ = 0;
  uint64_t dropped_around_bpf_ = 0;
  bool drops_go_uncounted_ = false;
  bool noted_uncounted_drops_ = false;
};

}  // namespace

StatusOr<std::unique_ptr<PerfReader>> PerfReader::Open(const SourceContext& context,
                                                       PerfRequest request) {
  // A caller may try again with other attributes, and should not collect this attempt's notes.
  const v1::Grant grant_before = context.grant;
  Status status = PrepareEvents(context, request.events);
  auto reader = std::make_unique<RingReader>(context, std::move(request));
  if (status.ok()) status = reader->Open();
  if (status.ok()) return reader;
  context.grant = grant_before;
  return status;
}

}  // namespace tracerd::inline perf
