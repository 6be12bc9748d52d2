#include "daemon/kernel/perf/perf_cpu.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include "daemon/kernel/perf/guest_fallback.h"
#include "daemon/kernel/perf/sample_hook.h"
#include "lib/perf/perf_attr.h"

namespace tracerd::inline perf {
namespace {

// 0 if the read fails or is shorter.
uint64_t ReadWord(const Fd& event, size_t index) {
  // The kernel refuses groups whose reads would be larger.
  uint64_t words[16 * kKiB / 8];
  const ssize_t bytes = read(event.get(), words, sizeof(words));
  return bytes > 0 && index < static_cast<size_t>(bytes) / 8 ? words[index] : 0;
}

uint32_t LostWord(const perf_event_attr& attr, uint32_t place_in_group) {
  const uint64_t format = attr.read_format;
  if (!TakesSamples(attr) || !(format & PERF_FORMAT_LOST)) return 0;
  const uint32_t times =
      std::popcount(format & (PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING));
  const uint32_t each = format & PERF_FORMAT_ID ? 3 : 2;
  return format & PERF_FORMAT_GROUP ? times + each * (place_in_group + 1) : times + each - 1;
}

Status Control(const Fd& event, unsigned long request) {
  return ioctl(event.get(), request, 0) == 0 ? OkStatus()
                                             : ErrnoError(errno, "cannot switch a perf event");
}

}  // namespace

StatusOr<PerfCpu> PerfCpu::Create(uint32_t number, const RingSizes& sizes) {
  PerfCpu cpu(number);
  if (sizes.sample_bytes != 0) {
    ASSIGN_OR_RETURN(cpu.samples_,
                     PerfRing::Create(number, sizes.sample_bytes, sizes.sample_bytes / 4));
  }
  ASSIGN_OR_RETURN(cpu.side_band_,
                   PerfRing::Create(number, sizes.side_band_bytes,
                                    sizes.prompt_side_band ? 1 : sizes.side_band_bytes / 4));
  return cpu;
}

Status PerfCpu::OpenSideBand(const PerfEventRequest& request, PerfPlace place) {
  place.cpu = static_cast<int>(number_);
  ASSIGN_OR_RETURN(Fd event, OpenPerfEvent(request.attr, place, "the event that follows tasks"));
  RETURN_IF_ERROR(side_band_->Receive(event.get()));
  if (request.prepare) RETURN_IF_ERROR(request.prepare(event.get()));
  RETURN_IF_ERROR(Control(event, PERF_EVENT_IOC_ENABLE));
  side_band_events_.push_back(std::move(event));
  return OkStatus();
}

Status PerfCpu::OpenEvents(const std::vector<PerfEventRequest>& events, PerfPlace place,
                           EventIds& ids, uint32_t set) {
  if (samples_ == nullptr) return OkStatus();
  place.cpu = static_cast<int>(number_);
  std::vector<Event> opened;
  const Status status = OpenGroupRetrying(opened, [&](bool may_retry) {
    return TryEvents(events, place, may_retry, set, ids, opened);
  });
  std::move(opened.begin(), opened.end(), std::back_inserter(events_));
  return status;
}

Status PerfCpu::TryEvents(const std::vector<PerfEventRequest>& events, PerfPlace place,
                          bool may_retry, uint32_t set, EventIds& ids, std::vector<Event>& opened) {
  int leader = -1;
  uint32_t place_in_group = 0;
  for (uint32_t index = 0; index < events.size(); ++index) {
    const PerfEventRequest& event = events[index];
    if (event.is_uprobe != (set != 0) || (event.is_uprobe && event.attr.config == 0)) continue;
    if (!event.joins_group) leader = -1;
    const bool wanted =
        event.cpus.empty() || std::count(event.cpus.begin(), event.cpus.end(), number_) != 0;
    if (!wanted || (event.joins_group && leader < 0)) continue;
    place_in_group = event.joins_group ? place_in_group + 1 : 0;

    perf_event_attr attr = event.attr;
    const PerfPlace where = event.beyond_cgroup ? PerfPlace{.cpu = place.cpu} : place;
    auto result = OpenAllowingGuests(attr, where, event.name, leader);
    if (may_retry && LeaderMayHaveMoved(ErrnoOf(result.status()), place, leader)) {
      return absl::AbortedError("the group's leader has moved");
    }
    ASSIGN_OR_RETURN(Fd fd, std::move(result));
    RETURN_IF_ERROR(samples_->Receive(fd.get()));
    if (event.prepare) RETURN_IF_ERROR(event.prepare(fd.get()));
    if (event.program >= 0 && ioctl(fd.get(), PERF_EVENT_IOC_SET_BPF, event.program) != 0) {
      return ErrnoError(errno, "cannot attach a BPF program to {}", Printable(event.name));
    }
    uint64_t id = 0;
    if (events.size() > 1) {
      if (ioctl(fd.get(), PERF_EVENT_IOC_ID, &id) != 0) {
        return ErrnoError(errno, "cannot read the id of {}", Printable(event.name));
      }
      ids[id] = index;
    }
    if (!event.joins_group) leader = fd.get();
    opened.push_back(
        {std::move(fd), !event.joins_group, LostWord(event.attr, place_in_group), set, id});
    if (event.hook) opened.back().offer = event.hook->Offer(event, set, where);
  }
  return OkStatus();
}

void PerfCpu::OpenHookOutput(SampleHook* hook) const {
  if (hook != nullptr && samples_ != nullptr) hook->OpenOutput(number_, *samples_);
}

void PerfCpu::CloseSideBand() {
  closed_lost_side_band_ = CountLostSideBand();
  side_band_events_.clear();
}

std::vector<uint64_t> PerfCpu::CloseEvents(uint32_t set) {
  std::vector<uint64_t> ids;
  for (Event& event : events_) {
    if (event.set != set) continue;
    event.offer.reset();
    if (event.lost_word != 0) closed_lost_samples_ += ReadWord(event.fd, event.lost_word);
    ids.push_back(event.id);
  }
  std::erase_if(events_, [&](const Event& event) { return event.set == set; });
  return ids;
}

Status PerfCpu::Enable(uint32_t set) const {
  for (const Event& event : events_) {
    if (event.leads_group && event.set == set) {
      RETURN_IF_ERROR(Control(event.fd, PERF_EVENT_IOC_ENABLE));
    }
  }
  return OkStatus();
}

Status PerfCpu::Disable() const {
  for (const Event& event : events_) {
    if (event.leads_group) RETURN_IF_ERROR(Control(event.fd, PERF_EVENT_IOC_DISABLE));
  }
  return OkStatus();
}

uint64_t PerfCpu::CountLostSamples() const {
  uint64_t lost = closed_lost_samples_;
  for (const Event& event : events_) {
    if (event.lost_word != 0) lost += ReadWord(event.fd, event.lost_word);
  }
  return lost;
}

uint64_t PerfCpu::CountLostSideBand() const {
  uint64_t lost = closed_lost_side_band_;
  for (const Fd& event : side_band_events_) lost += ReadWord(event, 1);
  return lost;
}

Status PerfCpu::Watch() {
  perf_event_attr attr = MakeDummyAttr();
  attr.disabled = false;
  attr.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED;
  ASSIGN_OR_RETURN(clock_,
                   OpenPerfEvent(attr, {.cpu = static_cast<int>(number_)}, "a CPU-wide event"));
  clock_lag_ns_ = NowNs();
  return OkStatus();
}

bool PerfCpu::Ended() {
  // Either sign alone can mislead: the clock may be coarse, and the machine may have been paused.
  constexpr uint64_t kCoarsestTickNs = 10 * kMillisecond;
  const uint64_t enabled_ns = ReadWord(clock_, 1);
  const uint64_t lag_ns = NowNs() - enabled_ns;
  const bool fell_behind = lag_ns > clock_lag_ns_ + kCoarsestTickNs;
  clock_lag_ns_ = lag_ns;
  if (!fell_behind || ReadWord(clock_, 1) != enabled_ns) return false;
  clock_.Reset();
  return true;
}

}  // namespace tracerd::inline perf
