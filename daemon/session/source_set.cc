#include "daemon/session/source_set.h"

#include <poll.h>

#include "daemon/host/kernel_turns.h"
#include "daemon/kernel/bpf/named_types.h"
#include "lib/base/log.h"
#include "lib/spec/intervals.h"
#include "lib/spec/session_spec.h"
#include "lib/stream/pauses.h"
#include "lib/stream/schema.h"

namespace tracerd::inline session {
namespace {

// Whether it has rows about tasks that run now.
bool HasLabels(const v1::SessionSpec& session, const v1::SourceSpec& source) {
  if (source.has_attachments() || source.events().boot()) return false;
  const bool only_totals = source.has_calls() || source.syscalls().summary() ||
                           (source.has_counters() && !source.counters().per_thread()) ||
                           (source.has_latency() && !source.latency().each() &&
                            !source.latency().stack() && !source.trigger());
  return !only_totals || !session.by().empty();
}

}  // namespace

StatusOr<std::unique_ptr<SourceSet>> SourceSet::Start(const Request& request, Target target) {
  const UrgentKernelWork urgent;
  NamedTypesKept kernel_types;
  std::unique_ptr<SourceSet> set(new SourceSet(request, std::move(target)));
  if (request.spec.history().enabled()) set->labels_.KeepOrigins();
  if (request.selector != nullptr) {
    set->target_.selects = [&labels = set->labels_](pid_t pid, uint64_t time_ns) {
      return labels.Find(pid, time_ns).is_selected;
    };
  }
  ASSIGN_OR_RETURN(set->watch_, TargetWatch::Create(set->target_, request.caller, request.quotas));
  for (const v1::SourceSpec& spec : request.spec.sources()) {
    RETURN_IF_ERROR(set->Add(request, spec));
  }
  // After the sources, which have the first claim on the quota of fds.
  set->watch_->WatchLaterChildren(request.quotas);
  set->StartLabels(request);
  if (set->target_.has_hidden_descendants) {
    *set->members_.front().grant.add_notes() =
        MakeNote("descendants_skipped",
                 "some of the target's descendants are not yours to measure, and are left out");
  }
  RETURN_IF_ERROR(set->SetPaused(request.paused));
  return set;
}

// The kernel waits for a grace period, under a global lock, unless programs leave a tracepoint in
// the reverse of the order in which they came.
SourceSet::~SourceSet() { labels_.StopJournal(); }

void SourceSet::StartLabels(const Request& request) {
  // A source of usage has rows only of the processes that /proc shows.
  if (std::ranges::none_of(request.spec.sources(), [&](const v1::SourceSpec& source) {
        return HasLabels(request.spec, source) && !source.has_usage();
      })) {
    return;
  }
  const Status started = labels_.StartJournal(request.quotas);
  if (started.ok()) return;
  const std::string text =
      "processes that soon exit or move may lack their own labels: " + MessageOf(started);
  if (request.spec.by().empty() && request.selector == nullptr) {
    Log(LogLevel::kDebug, "{}", text);
  } else {
    *members_.front().grant.add_notes() = MakeNote("labels_from_proc", text);
  }
}

Status SourceSet::Add(const Request& request, const v1::SourceSpec& spec) {
  const std::vector<SourceKind>& kinds = Registered<SourceKind>::All();
  const auto kind = std::find_if(kinds.begin(), kinds.end(), [&](const SourceKind& candidate) {
    return candidate.kind == spec.kind_case();
  });
  if (kind == kinds.end()) return Unsupported("this daemon has no {} source", SourceKindName(spec));
  if (target_.kind == Target::kNone && (!kind->needs_target || kind->needs_target(spec))) {
    return Invalid(
        "say what to measure: a command, -p PID, -t TID, -G CGROUP, --name, --unit, --container, "
        "--pod or -a");
  }
  const auto index = static_cast<uint32_t>(members_.size());
  Member& member = members_.emplace_back(index, request);
  if (HasLabels(request.spec, spec)) {
    member.builder.SetLabeller([this](uint32_t pid, uint64_t time_ns) {
      return labels_.Find(static_cast<pid_t>(pid), time_ns);
    });
  }
  member.context.emplace(SourceContext{request.caller, request.spec, spec, target_, request.quotas,
                                       member.builder, member.grant});
  ASSIGN_OR_RETURN(member.source, kind->create(*member.context));
  return OkStatus();
}

void SourceSet::CopyGrants(v1::Header& header) const {
  for (const Member& member : members_) *header.add_grants() = member.grant;
}

Status SourceSet::SetPaused(bool paused) {
  const UrgentKernelWork urgent;
  for (Member& member : members_) {
    RETURN_IF_ERROR(paused ? member.source->Pause() : member.source->Start());
    member.deadline_ns = 0;
  }
  return OkStatus();
}

void SourceSet::MarkPause(bool paused) {
  auto member = std::ranges::find_if(members_, [](const Member& one) {
    return one.context->spec.has_events() || one.context->spec.has_functions();
  });
  // A timeline of stacks would otherwise show the pause as idle time.
  if (member == members_.end()) {
    member = std::ranges::find_if(members_, [](const Member& one) {
      const v1::SourceSpec& spec = one.context->spec;
      return spec.has_samples() || (spec.has_waits() && !spec.waits().summary());
    });
  }
  if (member == members_.end()) return;
  member->source->AddSessionNote(member->builder, paused ? kPausedNote : kResumedNote,
                                 paused ? "the session was paused" : "the session was resumed");
}

void SourceSet::Clear() {
  for (Member& member : members_) member.source->Clear();
}

void SourceSet::SendGathered() {
  for (Member& member : members_) {
    // Its rows would fire the trigger.
    if (!member.context->spec.trigger()) member.source->SendGathered();
  }
}

void SourceSet::SendRunningCounts() {
  for (Member& member : members_) {
    const v1::SourceSpec& spec = member.context->spec;
    const bool labels_totals = !member.context->session.by().empty() && IntervalOf(spec) == 0 &&
                               !spec.trigger() && !spec.has_usage() &&
                               HasLabels(member.context->session, spec);
    if (CountsOneTotal(spec) || labels_totals) member.source->SendGathered();
  }
}

void SourceSet::Wait(int interrupt, uint64_t deadline_ns) {
  if (ending_) return;
  std::vector<int> fds = {interrupt, labels_.fd()};
  watch_->AddWakeups(fds);
  deadline_ns = std::min(deadline_ns, watch_->deadline_ns());
  std::vector<size_t> ends = {fds.size()};
  for (const Member& member : members_) {
    member.source->AddWakeups(fds);
    ends.push_back(fds.size());
    deadline_ns = std::min(deadline_ns, member.deadline_ns);
  }
  std::vector<pollfd> polled;
  polled.reserve(fds.size());
  for (const int fd : fds) polled.push_back({.fd = fd, .events = POLLIN});
  poll(polled.data(), polled.size(), TimeoutMs(deadline_ns));

  const auto any_ready = [&](size_t begin, size_t end) {
    return std::any_of(polled.data() + begin, polled.data() + end,
                       [](const pollfd& entry) { return entry.revents != 0; });
  };
  if (any_ready(1, 2)) labels_.CatchUp();
  watch_ready_ = any_ready(2, ends[0]);
  for (size_t i = 0; i < members_.size(); ++i) {
    if (any_ready(ends[i], ends[i + 1])) members_[i].deadline_ns = 0;
  }
}

std::optional<Ending> SourceSet::Drain(bool all) {
  if (!ending_) ending_ = CheckAndDrain(all);
  return ending_;
}

std::optional<Ending> SourceSet::CheckAndDrain(bool all) {
  if (const uint64_t now_ns = NowNs(); watch_ready_ || now_ns >= watch_->deadline_ns()) {
    if (auto ending = watch_->Check(now_ns)) return ending;
  }
  bool finished = true;
  for (Member& member : members_) {
    if (const uint64_t now_ns = NowNs(); all || now_ns >= member.deadline_ns) {
      const StatusOr<uint64_t> deadline_ns = member.source->Drain(now_ns);
      if (!deadline_ns.ok()) return Ending{"error", MessageOf(deadline_ns.status())};
      member.deadline_ns = *deadline_ns;
    }
    finished = finished && member.source->finished();
  }
  return finished ? std::optional(Ending{"complete", ""}) : std::nullopt;
}

void SourceSet::Stop(v1::Summary& summary) {
  const UrgentKernelWork urgent;
  summary.clear_totals();
  for (Member& member : members_) {
    member.source->Stop(*summary.add_totals());
    member.builder.Flush(0);
  }
}

}  // namespace tracerd::inline session
