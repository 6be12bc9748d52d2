#include "daemon/metrics/metrics.h"

#include <unistd.h>

#include <atomic>

#include "daemon/metrics/session_metrics.h"
#include "daemon/metrics/subscription_feed.h"
#include "daemon/sources/attachments/inventory.h"
#include "lib/analysis/profile_fold.h"
#include "lib/base/log.h"
#include "lib/formats/pprof.h"
#include "tracerd/version.h"

namespace tracerd::inline metrics {
namespace {

constexpr MetricName kBuild = {"tracerd_build_info", MetricName::kGauge, "The daemon's version."};
constexpr MetricName kSessions = {"tracerd_sessions", MetricName::kGauge, "Sessions, by state."};
constexpr MetricName kLost = {"tracerd_lost_rows_total", MetricName::kCounter,
                              "Rows lost in all sessions, by stage."};
constexpr MetricName kUnknownLosses = {"tracerd_unknown_losses_total", MetricName::kCounter,
                                       "Losses of unknown size in all sessions, by stage."};
constexpr MetricName kRunning = {"tracerd_session_running", MetricName::kGauge,
                                 "1 while a published session runs."};
constexpr MetricName kSessionRows = {"tracerd_session_rows_total", MetricName::kCounter,
                                     "Rows of a published session."};
constexpr MetricName kSessionLost = {"tracerd_session_lost_rows_total", MetricName::kCounter,
                                     "Rows that a published session lost."};
constexpr MetricName kHistory = {"tracerd_history_bytes", MetricName::kGauge,
                                 "The history that all sessions hold."};
constexpr MetricName kUsed = {"tracerd_quota_used", MetricName::kGauge,
                              "How much of a resource all callers hold."};
constexpr MetricName kLimit = {"tracerd_quota_limit", MetricName::kGauge,
                               "The limit on a resource, for all callers together."};
constexpr MetricName kCpu = {"process_cpu_seconds_total", MetricName::kCounter,
                             "The daemon's CPU time."};
constexpr MetricName kMemory = {"process_resident_memory_bytes", MetricName::kGauge,
                                "The daemon's resident memory."};
constexpr MetricName kAttachments = {"tracerd_bpf_attachments", MetricName::kGauge,
                                     "BPF attachments, by kind and program."};
constexpr MetricName kListed = {"tracerd_bpf_listed", MetricName::kGauge,
                                "1 if the BPF attachments could be listed."};

// The samples taken up to the end of a profile need the first of these to be unwound and published,
// and on a busy host they are given up to the second.
constexpr uint64_t kSampleLagNs = 400 * kMillisecond;
constexpr uint64_t kMaxSampleLagNs = 4 * kSecond;

class TimedFold : public ProfileFold {
 public:
  using ProfileFold::ProfileFold;
  void OnWatermark(uint64_t time_ns) override { reached_ns = time_ns; }

  std::atomic<uint64_t> reached_ns = 0;
};

void AddAttachments(size_t max_series, Scrape& scrape) {
  const auto inventory =
      sources::attachments::ListAttachments(DaemonItself(), {.user_functions = false});
  scrape.Add(kListed, {}, inventory.ok() ? 1 : 0);
  if (!inventory.ok()) return;
  std::map<Labels, double> counts;
  for (const Attachment& attachment : inventory->attachments) {
    Labels labels = {{"kind", attachment.point.kind}, {"program", attachment.program.name}};
    if (counts.size() >= max_series && !counts.contains(labels)) labels[1].second = kOtherName;
    ++counts[labels];
  }
  for (const auto& [labels, count] : counts) scrape.Add(kAttachments, labels, count);
}

double ResidentBytes() {
  const std::string statm = ReadFile("/proc/self/statm").value_or("0 0");
  return ParseInteger<uint32_t>(Words(statm).at(1)).value_or(0) *
         static_cast<double>(getpagesize());
}

}  // namespace

struct Metrics::Published {
  Published(const Session& session, size_t max_series)
      : fold(session.spec().name(), max_series,
             {session.spec().by().begin(), session.spec().by().end()}),
        feed(session.history().Subscribe(), fold) {}

  SessionMetrics fold;
  SubscriptionFeed feed;
};

Metrics::Metrics(SessionManager& sessions, Quotas& quotas, Limits limits)
    : sessions_(sessions), quotas_(quotas), limits_(limits) {}
Metrics::~Metrics() = default;

void Metrics::Refresh() {
  const absl::MutexLock lock(&mutex_);
  std::map<uint64_t, std::unique_ptr<Published>> current;
  for (const auto& session : sessions_.List(DaemonItself())) {
    if (!session->spec().publish() || session->Describe().state() == "ended") continue;
    std::unique_ptr<Published>& published = current[session->id()] =
        std::move(published_[session->id()]);
    if (published) continue;
    published = std::make_unique<Published>(*session, limits_.series_per_session);
    // The next scrape tries again, from the start of the history.
    if (const Status started = published->feed.Start(); !started.ok()) {
      Log(LogLevel::kWarning, "no metrics of {}: {}", session->spec().name(), MessageOf(started));
      current.erase(session->id());
    }
  }
  published_.swap(current);
}

void Metrics::AddHealth(Scrape& scrape) const {
  scrape.Add(kBuild, {{"version", kVersion}}, 1);
  scrape.Add(kCpu, {}, static_cast<double>(ClockNs(CLOCK_PROCESS_CPUTIME_ID)) / kSecond);
  scrape.Add(kMemory, {}, ResidentBytes());

  std::map<std::string, double> states = {
      {"starting", 0}, {"running", 0}, {"paused", 0}, {"ended", 0}};
  double history_bytes = 0;
  for (const auto& session : sessions_.List(DaemonItself())) {
    const v1::SessionInfo info = session->Describe();
    ++states[info.state()];
    history_bytes += static_cast<double>(info.history_bytes());
    if (!info.spec().publish()) continue;
    const Labels labels = {{"session", info.spec().name()}};
    scrape.Add(kRunning, labels, info.state() == "running" ? 1 : 0);
    scrape.Add(kSessionRows, labels, static_cast<double>(info.rows()));
    scrape.Add(kSessionLost, labels, static_cast<double>(info.lost()));
  }
  for (const auto& [state, count] : states) scrape.Add(kSessions, {{"state", state}}, count);
  scrape.Add(kHistory, {}, history_bytes);

  LossByStage losses = sessions_.TotalLoss();
  for (const std::string_view stage : {kKernelStage, kQueueStage, kSubscriberStage})
    losses.try_emplace(std::string(stage));
  for (const auto& [stage, loss] : losses) {
    scrape.Add(kLost, {{"stage", stage}}, static_cast<double>(loss.count));
    scrape.Add(kUnknownLosses, {{"stage", stage}}, static_cast<double>(loss.unknown_sizes));
  }
  for (size_t i = 0; i < kResourceCount; ++i) {
    const auto resource = static_cast<Resource>(i);
    const Labels labels = {{"resource", std::string(ResourceName(resource))}};
    scrape.Add(kUsed, labels, static_cast<double>(quotas_.InUse(resource)));
    scrape.Add(kLimit, labels, static_cast<double>(quotas_.TotalLimit(resource)));
  }
}

std::string Metrics::Text(Audience audience) {
  Refresh();
  Scrape scrape(limits_.series, audience);
  AddHealth(scrape);
  if (audience == Audience::kScopeMetrics) AddAttachments(limits_.series_per_session, scrape);
  {
    const absl::MutexLock lock(&mutex_);
    for (const auto& [id, published] : published_) {
      const auto paused_feed = published->feed.Lock();
      published->fold.AddTo(scrape);
    }
  }
  return scrape.Text();
}

StatusOr<std::string> Metrics::Pprof(const std::string& name, uint64_t duration_ns,
                                     const std::function<bool(uint64_t)>& wait_until) {
  std::vector<std::shared_ptr<Session>> sessions = sessions_.List(DaemonItself());
  std::erase_if(sessions, [&](const auto& session) {
    return !session->spec().publish_profile() || (!name.empty() && session->spec().name() != name);
  });
  if (sessions.empty())
    return NotFound("no such profile is published; set publish_profile on a standing session");
  if (sessions.size() > 1)
    return Invalid("several profiles are published; choose one with ?session=NAME");

  // An empty profile would pass for an idle host.
  if (const v1::SessionInfo info = sessions.front()->Describe(); info.state() != "running") {
    return Failed("the session {} is not running: its state is {}", info.spec().name(),
                  info.state());
  }
  TimedFold fold(FoldOptions{.by_labels = true});
  const TimeWindow window{NowNs(), NowNs() + duration_ns};
  SubscriptionFeed feed(sessions.front()->history().Subscribe({.from_now = true}), fold, window);
  RETURN_IF_ERROR(feed.Start());
  for (uint64_t lag_ns = kSampleLagNs;
       lag_ns <= kMaxSampleLagNs && fold.reached_ns < window.until_ns; lag_ns += kSampleLagNs) {
    if (!wait_until(window.until_ns + lag_ns)) return Failed("the profile was given up");
  }
  const auto paused_feed = feed.Lock();
  std::vector<Profile> profiles = fold.Profiles();
  for (Profile& profile : profiles) profile.duration_ns = duration_ns;
  return EncodePprof(profiles);
}

}  // namespace tracerd::inline metrics
