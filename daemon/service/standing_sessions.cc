#include "daemon/service/standing_sessions.h"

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

Status StandingSessions::Start(const v1::SessionSpec& spec) {
  ASSIGN_OR_RETURN(const auto started, sessions_.Start(DaemonItself(), spec, /*standing=*/true));
  return started.subscription->Next().status();
}

}  // namespace tracerd::inline service
