#include "daemon/kernel/pairs/pair_source.h"

#include <sys/ioctl.h>

#include <algorithm>

#include "bpf/event_pairs.skel.h"
#include "daemon/host/cpus.h"
#include "daemon/kernel/bpf/duration_cells.h"
#include "daemon/kernel/bpf/links.h"
#include "daemon/kernel/bpf/read_map.h"
#include "daemon/kernel/bpf/record_channel.h"
#include "daemon/kernel/pairs/pair_histograms.h"
#include "daemon/kernel/perf/perf_open.h"
#include "daemon/source/wording.h"

namespace tracerd::inline pairs {
namespace {

// How often the cells are emptied, which is what bounds their number.
constexpr uint64_t kHarvestPeriodNs = kSecond;
// The maps are allocated whole, since an event may come where the kernel cannot allocate.
constexpr uint64_t kMapBytes = PAIR_MAX_OPEN * (170 + 110) + PAIR_MAX_CELLS * 120;

// The event stays disabled. Its program runs on every CPU once it is open.
StatusOr<Fd> AttachToEvent(const bpf_program* program, const PairedEvents::Side& side) {
  perf_event_attr attr = MakePerfAttr(PERF_TYPE_TRACEPOINT, side.id);
  attr.disabled = true;
  const std::string name = side.tracepoint.name();
  ASSIGN_OR_RETURN(Fd event,
                   OpenPerfEvent(attr, {.cpu = static_cast<int>(OnlineCpus().front())}, name));
  if (ioctl(event.get(), PERF_EVENT_IOC_SET_BPF, bpf_program__fd(program)) == 0) return event;
  return ErrnoError(errno, "cannot attach a BPF program to {}", name);
}

class PairSource final : public Source {
 public:
  PairSource(const SourceContext& context, PairRequest request)
      : builder_(context.builder), request_(std::move(request)), histograms_(builder_, request_) {}
  ~PairSource() override { event_pairs_bpf__destroy(object_); }

  Status Open(const SourceContext& context) {
    ASSIGN_OR_RETURN(channel_, RecordChannel::Create(context, kMapBytes));
    object_ = event_pairs_bpf__open_opts(channel_->open_options());
    if (object_ == nullptr) return ErrnoError(errno, "cannot open the BPF programs");
    pair_settings& settings = object_->rodata->settings;
    settings = {request_.summed_from_ns, request_.listed_from_ns, request_.grouping,
                request_.failed};
    const auto& all = object_->progs;
    std::vector programs = {all.tracerd_done, all.tracerd_requeue, all.tracerd_submit,
                            all.tracerd_issue};
    if (const std::optional<PairedEvents>& events = request_.events) {
      std::ranges::copy(events->from.key, settings.from);
      std::ranges::copy(events->to.key, settings.to);
      programs = {all.tracerd_to,
                  events->is_of_woken_thread ? all.tracerd_woken : all.tracerd_from};
      bpf_map__set_max_entries(object_->maps.bio_owners, 1);
    }
    RETURN_IF_ERROR(channel_->Load(object_->skeleton, object_->bss->channel, std::move(programs)));
    return channel_->filter().Follow();
  }

  Status Start() override {
    if (!links_.empty()) return OkStatus();
    const uint64_t now_ns = NowNs();
    harvest_ns_ = now_ns + kHarvestPeriodNs;
    if (request_.interval_ns != 0 && request_.interval_ns < kNever - now_ns && end_ns_ == kNever) {
      end_ns_ = now_ns + request_.interval_ns;
    }
    return request_.events ? AttachToEvents(*request_.events) : AttachToDisks();
  }

  Status Pause() override {
    links_.Clear();
    // These may end unseen, and a later one would then be timed from their start.
    GiveUp(ReadStarts());
    return OkStatus();
  }

  void Clear() override {
    Harvest();
    histograms_.Clear();
  }

  void SendGathered() override {
    Harvest();
    histograms_.Write(channel_->watermark_ns());
    builder_.Flush(channel_->watermark_ns());
  }

  void AddWakeups(std::vector<int>& fds) const override { channel_->AddWakeups(fds); }

  StatusOr<uint64_t> Drain(uint64_t now_ns) override {
    if (!List(std::min(now_ns, end_ns_))) return now_ns;
    const bool ends_interval = channel_->watermark_ns() >= end_ns_;
    if (ends_interval || now_ns >= harvest_ns_) {
      harvest_ns_ = now_ns + kHarvestPeriodNs;
      Harvest();
    }
    if (ends_interval || histograms_.is_full()) histograms_.Write(channel_->watermark_ns());
    if (ends_interval) {
      // A daemon that fell behind does not make up the intervals that it missed.
      end_ns_ += ((now_ns - end_ns_) / request_.interval_ns + 1) * request_.interval_ns;
    }
    builder_.Flush(channel_->watermark_ns());
    return std::clamp(end_ns_, now_ns + kMillisecond, now_ns + RecordChannel::kReadPeriodNs);
  }

  void Stop(v1::Totals& /*totals*/) override {
    // Closing a tracepoint is slow, and so is left until the client has its result.
    object_->bss->state.is_stopped = true;
    while (!List(kNever)) {
    }
    Harvest();
    for (const auto& [key, start] : ReadStarts()) histograms_.AddUnfinished(start);
    const uint64_t now_ns = NowNs();
    histograms_.Write(now_ns);
    builder_.Flush(now_ns);
  }

 private:
  // The end comes first, so that no pair begins whose end cannot be seen, and so that an event
  // that is both ends one pair before it begins the next.
  Status AttachToEvents(const PairedEvents& events) {
    const auto& all = object_->progs;
    RETURN_IF_ERROR(links_.Add(AttachToEvent(all.tracerd_to, events.to)));
    return links_.Add(
        events.is_of_woken_thread
            ? AttachToRawTracepoint(all.tracerd_woken, events.from.tracepoint.event.c_str())
            : AttachToEvent(all.tracerd_from, events.from));
  }

  Status AttachToDisks() {
    const auto& all = object_->progs;
    RETURN_IF_ERROR(links_.Add(AttachToRawTracepoint(all.tracerd_done)));
    RETURN_IF_ERROR(links_.Add(AttachToRawTracepoint(all.tracerd_requeue)));
    RETURN_IF_ERROR(links_.Add(AttachToRawTracepoint(all.tracerd_submit, "block_getrq")));
    RETURN_IF_ERROR(links_.Add(AttachToRawTracepoint(all.tracerd_submit, "block_bio_frontmerge")));
    return links_.Add(AttachToRawTracepoint(all.tracerd_issue));
  }

  bool List(uint64_t until_ns) {
    return channel_->Read(until_ns, [this](std::string_view record) {
      request_.list(LoadUnaligned<pair_record>(record.data()));
    });
  }

  int starts_fd() const { return bpf_map__fd(object_->maps.starts); }
  std::vector<std::pair<pair_key, pair_start>> ReadStarts() const {
    return ReadMap<pair_key, pair_start>(starts_fd());
  }

  void Harvest() {
    volatile pair_state& state = object_->bss->state;
    for (const auto& [key, tally] : cells_.Take(bpf_map__fd(object_->maps.cells), state.epoch)) {
      histograms_.Add(key, tally);
    }
    if (const uint64_t missed = state.missed; missed != reported_missed_) {
      builder_.AddLoss(kKernelStage, missed - std::exchange(reported_missed_, missed),
                       channel_->watermark_ns());
      MakeRoom();
    }
    if (reported_missed_ != 0 || channel_->has_gaps()) histograms_.MarkPartial();
  }

  // Starts that never get an end would keep the map full for good, so the older half go.
  void MakeRoom() {
    std::vector<std::pair<pair_key, pair_start>> starts = ReadStarts();
    if (starts.size() < PAIR_MAX_OPEN / 2) return;
    std::ranges::sort(starts, {}, [](const auto& entry) { return entry.second.time_ns; });
    GiveUp(std::span(starts).first(starts.size() / 2));
    if (std::exchange(has_been_full_, true)) return;
    builder_.AddNote("too_many_open_pairs",
                     fmt::format("pairs were lost since {} first events were waiting for a second; "
                                 "check that the key is the same in both",
                                 PAIR_MAX_OPEN));
  }

  void GiveUp(std::span<const std::pair<pair_key, pair_start>> starts) {
    for (const auto& [key, start] : starts) {
      if (bpf_map_delete_elem(starts_fd(), &key) == 0) histograms_.AddUnfinished(start);
    }
  }

  BatchBuilder& builder_;
  const PairRequest request_;
  PairHistograms histograms_;
  DurationCells cells_;
  std::unique_ptr<RecordChannel> channel_;
  event_pairs_bpf* object_ = nullptr;
  Links links_;
  uint64_t harvest_ns_ = kNever;
  // Of the present interval.
  uint64_t end_ns_ = kNever;
  uint64_t reported_missed_ = 0;
  bool has_been_full_ = false;
};

}  // namespace

StatusOr<std::unique_ptr<Source>> MakePairSource(const SourceContext& context,
                                                 PairRequest request) {
  RETURN_IF_ERROR(CheckInterval(request.interval_ns));
  // A detached session is read while it runs, and may have no end.
  if (request.interval_ns == 0 && !context.session.name().empty()) request.interval_ns = kSecond;
  // Any row of a trigger source fires the trigger, so such a source writes no histograms.
  if (context.spec.trigger()) request.summed_from_ns = kNever;
  auto source = std::make_unique<PairSource>(context, std::move(request));
  RETURN_IF_ERROR(source->Open(context));
  return source;
}

}  // namespace tracerd::inline pairs
