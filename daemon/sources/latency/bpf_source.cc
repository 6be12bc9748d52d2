// Calls that BPF programs pair and sum up in the kernel. The daemon only collects the totals.
#include <absl/container/flat_hash_set.h>
#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include <algorithm>
#include <cstring>

#include "daemon/host/proc.h"
#include "daemon/kernel/bpf/duration_cells.h"
#include "daemon/kernel/bpf/read_map.h"
#include "daemon/sources/latency/bpf_attachment.h"
#include "daemon/sources/latency/kernel_call_namer.h"
#include "lib/stream/schema.h"

namespace tracerd::sources::latency {
namespace {

// How often the maps are emptied, which is what bounds their size.
constexpr uint64_t kHarvestPeriodNs = kSecond;
constexpr uint64_t kEventPeriodNs = 50 * kMillisecond;
constexpr size_t kMaxEventsPerDrain = 32768;

bool HasExited(uint32_t thread) {
  return thread < CALL_IDLE_THREAD && !TaskExists(static_cast<pid_t>(thread));
}

class BpfCallSource final : public Source {
 public:
  explicit BpfCallSource(std::shared_ptr<CallSetup> setup)
      : setup_(std::move(setup)),
        namer_(setup_->context.builder),
        writer_(setup_->context.builder, setup_->request, setup_->plan, namer_),
        results_(setup_->request, setup_->plan, writer_) {}
  ~BpfCallSource() override { ring_buffer__free(ring_); }

  Status Open(bool use_fentry) {
    const CallRequest& request = setup_->request;
    ASSIGN_OR_RETURN(attachment_, request.is_user() ? AttachToUserFunctions(*setup_, results_)
                                                    : AttachToKernelFunctions(*setup_, use_fentry));
    const std::string_view in_user = request.uretprobe ? "uretprobe" : "uprobe";
    Properties* properties = setup_->context.grant.mutable_properties();
    SetProperty(properties, "method",
                request.is_user() ? in_user
                : use_fentry      ? "fentry"
                                  : "kprobe");
    SetProperty(properties, "paired_in", "kernel");
    if (!request.each) return OkStatus();
    SetProperty(properties, "buffer_bytes", programs().ring_bytes());
    ring_ = ring_buffer__new(programs().events_fd(), TakeEvent, this, nullptr);
    return ring_ != nullptr ? OkStatus() : ErrnoError(errno, "cannot map the BPF ring buffer");
  }

  Status Start() override {
    RETURN_IF_ERROR(attachment_->Start());
    const uint64_t now_ns = NowNs();
    results_.Start(now_ns);
    harvest_ns_ = now_ns + kHarvestPeriodNs;
    attachment_->TakeMissed();
    programs().state().enabled = true;
    return OkStatus();
  }

  Status Pause() override {
    Disable();
    const Status status = attachment_->Pause();
    // These calls may return unseen, and a later one would then be timed from their start.
    for (const auto& [key, frame] : ReadFrames()) bpf_map_delete_elem(programs().frames_fd(), &key);
    return status;
  }

  void Clear() override {
    HarvestCells();
    results_.Clear();
  }

  void SendGathered() override {
    HarvestCells();
    results_.SendTotals();
  }

  void AddWakeups(std::vector<int>& fds) const override {
    if (ring_ != nullptr) fds.push_back(ring_buffer__epoll_fd(ring_));
    attachment_->AddWakeups(fds);
  }

  StatusOr<uint64_t> Drain(uint64_t now_ns) override {
    ASSIGN_OR_RETURN(const uint64_t attachment_ns, attachment_->Drain(now_ns));
    const bool ends_interval = now_ns >= results_.next_ns();
    const uint64_t until_ns = ends_interval ? results_.next_ns() : now_ns;
    if (!WriteEvents(until_ns)) return now_ns;
    if (ends_interval || now_ns >= harvest_ns_) {
      harvest_ns_ = now_ns + kHarvestPeriodNs;
      HarvestCells();
      HarvestFrames(false);
      CollectLosses(until_ns);
    }
    results_.AdvanceTo(now_ns);
    results_.Flush(now_ns);
    // Readers that merge sources wait for the watermark, so it moves even with no events.
    return std::min({results_.next_ns(), harvest_ns_, attachment_ns,
                     now_ns + (ring_ != nullptr ? kEventPeriodNs : 4 * kEventPeriodNs)});
  }

  void Stop(v1::Totals& totals) override {
    Disable();
    attachment_->Stop(totals);
    while (!WriteEvents(kNever)) {
    }
    HarvestCells();
    HarvestFrames(true);
    BatchBuilder& builder = setup_->context.builder;
    const uint64_t end_ns = NowNs();
    if (programs().unfollowed() != 0) results_.AddLoss(std::nullopt, end_ns);
    if (!setup_->request.count_only) ReportOrphans(programs().state().orphans, builder, totals);
    results_.Finish(end_ns);
    results_.Flush(end_ns);
  }

 private:
  struct Event {
    FinishedCall call;
    std::array<char, 16> comm;
    std::vector<uint64_t> stack;
  };

  const CallPrograms& programs() const { return attachment_->programs(); }

  void Disable() {
    CollectLosses(NowNs());
    programs().state().enabled = false;
  }

  std::vector<std::pair<call_frame_key, call_frame>> ReadFrames() const {
    return ReadMap<call_frame_key, call_frame>(programs().frames_fd());
  }

  static int TakeEvent(void* self, void* data, size_t /*size*/) {
    auto& source = *static_cast<BpfCallSource*>(self);
    const auto& raw = *static_cast<const call_event*>(data);
    source.events_.push_back({{.function = raw.function,
                               .time_ns = raw.time_ns,
                               .duration_ns = raw.duration_ns,
                               .value = raw.value,
                               .cpu = raw.cpu,
                               .pid = raw.pid,
                               .tid = raw.tid,
                               .caller = {.return_address = raw.return_address}},
                              std::to_array(raw.comm),
                              {raw.stack, raw.stack + raw.frames}});
    return source.events_.size() % kMaxEventsPerDrain == 0 ? -EAGAIN : 0;
  }

  // Writes the calls that returned by `until_ns`. False if the ring may hold more of them.
  bool WriteEvents(uint64_t until_ns) {
    if (ring_ == nullptr) return true;
    const bool emptied = ring_buffer__consume(ring_) >= 0;
    std::ranges::stable_sort(events_, {}, [](const Event& event) { return event.call.time_ns; });
    auto event = events_.begin();
    for (; event != events_.end() && event->call.time_ns <= until_ns; ++event) {
      FinishedCall& call = event->call;
      call.comm = {event->comm.data(), strnlen(event->comm.data(), event->comm.size())};
      if (setup_->request.stack) {
        call.stack = namer_.AddStack(setup_->plan.functions[call.function],
                                     call.caller.return_address, event->stack, CALL_STACK_FRAMES);
      }
      results_.AddCall(call);
    }
    const bool reached = emptied || event != events_.end();
    events_.erase(events_.begin(), event);
    return reached;
  }

  void HarvestCells() {
    for (const auto& [key, tally] : cells_.Take(programs().cells_fd(), programs().state().epoch)) {
      if (key.bucket == UNFINISHED_BUCKET) {
        results_.AddUnfinished(key.function, {key.group[0], key.group[1]}, tally.count);
      } else {
        results_.Add(key.function, {key.group[0], key.group[1]}, tally);
      }
    }
  }

  // The open calls of threads that have exited, or at the end those of all, are unfinished.
  void HarvestFrames(bool at_end) {
    absl::flat_hash_set<uint32_t> threads, ended;
    for (const auto& [key, frame] : ReadFrames()) threads.insert(frame.thread);
    for (const uint32_t thread : threads) {
      if (at_end || HasExited(thread)) ended.insert(thread);
    }
    if (ended.empty()) return;
    // A thread may have returned and then exited since the map was read.
    const auto settled = ReadFrames();
    absl::flat_hash_map<std::pair<uint64_t, uint32_t>, uint32_t> depths;
    for (const auto& [key, frame] : settled) {
      if (key.index == 0) depths[{key.position, key.owner}] = frame.depth;
    }
    for (const auto& [key, frame] : settled) {
      if (!ended.contains(frame.thread)) continue;
      if (key.index < depths[{key.position, key.owner}] && frame.wanted) {
        results_.AddUnfinished(frame.function, {frame.group[0], frame.group[1]}, 1);
      }
      if (!at_end) bpf_map_delete_elem(programs().frames_fd(), &key);
    }
  }

  void CollectLosses(uint64_t time_ns) {
    const volatile call_state& state = programs().state();
    const uint64_t lost = state.missed + state.lost_events;
    uint64_t count = lost - std::exchange(lost_, lost);
    if (state.enabled) count += attachment_->TakeMissed();
    if (count != 0) results_.AddLoss(count, time_ns);
  }

  const std::shared_ptr<CallSetup> setup_;
  KernelCallNamer namer_;
  CallWriter writer_;
  CallResults results_;
  std::unique_ptr<BpfAttachment> attachment_;
  ring_buffer* ring_ = nullptr;
  std::vector<Event> events_;
  DurationCells cells_;
  uint64_t harvest_ns_ = kNever;
  // How much of the programs' own count of losses has been reported.
  uint64_t lost_ = 0;
};

}  // namespace

bool BpfCanTime(const CallSetup& setup) {
  return !setup.request.wants_callers() &&
         std::ranges::none_of(setup.plan.sites, [](const PlannedSite& site) {
           return site.on_goroutine || site.restarts || site.taken_when != kAlways;
         });
}

StatusOr<std::unique_ptr<Source>> MakeBpfCallSource(std::shared_ptr<CallSetup> setup,
                                                    bool use_fentry) {
  auto source = std::make_unique<BpfCallSource>(std::move(setup));
  RETURN_IF_ERROR(source->Open(use_fentry));
  return source;
}

}  // namespace tracerd::sources::latency
