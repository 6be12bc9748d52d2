#include "daemon/service/standing_sessions.h"

#include <string>
#include <vector>

#include "lib/base/log.h"

namespace tracerd::inline service {
namespace {

constexpr uint64_t kFirstRetryNs = 2 * kSecond;
constexpr uint64_t kMaxRetryNs = 600 * kSecond;

}  // namespace

void StandingSessions::Apply(const config::Config& config) {
  refused_.assign(config.sessions().begin(), config.sessions().end());
  for (const auto& session : sessions_.List(DaemonItself())) {
    if (!session->standing()) continue;
    const std::string running = session->spec().SerializeAsString();
    const bool unchanged = session->Describe().state() != "ended" &&
                           std::erase_if(refused_, [&](const v1::SessionSpec& spec) {
                             return spec.SerializeAsString() == running;
                           }) > 0;
    if (unchanged) continue;
    session->EndMeasuring();
    session->LogSaving(session->SaveResult());
    sessions_.StopAndWait(*session, "stopped");
  }
  std::vector<std::string> kept;
  for (const v1::SessionSpec& spec : config.sessions()) {
    if (spec.history().enabled()) kept.push_back(spec.name());
  }
  histories_.KeepOnly(kept);
  retry_delay_ns_ = kFirstRetryNs;
  Retry();
}

void StandingSessions::Retry() {
  std::erase_if(refused_, [this](const v1::SessionSpec& spec) {
    const Status status = Start(spec);
    if (!status.ok())
      Log(LogLevel::kError, "standing session {}: {}", spec.name(), MessageOf(status));
    return status.ok();
  });
  retry_ns_ = refused_.empty() ? kNever : NowNs() + retry_delay_ns_;
  retry_delay_ns_ = std::min(2 * retry_delay_ns_, kMaxRetryNs);
}

Status StandingSessions::StartAndRecord(const v1::SessionSpec& spec) {
  ASSIGN_OR_RETURN(auto started, sessions_.Start(DaemonItself(), spec, /*standing=*/true));
  ASSIGN_OR_RETURN(SharedMessage header, started.subscription->Next());
  const auto is_paused = [session = started.session] { return session->is_paused(); };
  Status recording =
      histories_.Record(spec.name(), std::move(header), std::move(started.subscription), is_paused);
  if (!recording.ok()) sessions_.StopAndWait(*started.session, "error");
  return recording;
}

Status StandingSessions::Start(const v1::SessionSpec& spec) {
  if (spec.history().enabled()) {
    ASSIGN_OR_RETURN(const std::shared_ptr<HistoryFolder> folder, histories_.Open(spec));
    Status status = StartAndRecord(spec);
    if (!status.ok()) folder->SetTrouble("its session cannot start: " + MessageOf(status));
    return status;
  }
  ASSIGN_OR_RETURN(const auto started, sessions_.Start(DaemonItself(), spec, /*standing=*/true));
  return started.subscription->Next().status();
}

}  // namespace tracerd::inline service
