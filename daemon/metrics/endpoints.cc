#include "daemon/metrics/endpoints.h"

#include <absl/cleanup/cleanup.h>

namespace tracerd::inline metrics {
namespace {

constexpr uint64_t kMaxProfileSeconds = 300;
// Each holds one of the listener's few connections for minutes, and scrapes need the others.
constexpr int kMaxProfilesAtOnce = 28;

std::string Parameter(const HttpRequest& request, const std::string& name,
                      const std::string& otherwise) {
  const auto found = request.query.find(name);
  return found == request.query.end() ? otherwise : found->second;
}

}  // namespace

StatusOr<HttpResponse> ServeEndpoint(Metrics& metrics, const HttpAccess& access,
                                     const HttpRequest& request) {
  ASSIGN_OR_RETURN(const Audience audience, access.Admit(request));
  if (request.path == "/metrics")
    return HttpResponse{"text/plain; version=0.0.4; charset=utf-8", metrics.Text(audience)};
  if (request.path != "/debug/pprof/profile")
    return NotFound("tracerd serves /metrics and /debug/pprof/profile");
  if (audience != Audience::kScopeMetrics) {
    return Denied(
        "a profile needs scope metrics: ask to be named in access.metrics, or send the token of "
        "http.token_file");
  }
  const uint64_t seconds = ParseInteger<uint64_t>(Parameter(request, "seconds", "30")).value_or(0);
  if (seconds == 0 || seconds > kMaxProfileSeconds)
    return Invalid("seconds must be from 1 to {}", kMaxProfileSeconds);
  static std::atomic<int> profiles = 0;
  const absl::Cleanup leave = [] { --profiles; };
  if (++profiles > kMaxProfilesAtOnce) {
    return Exhausted("at most {} profiles are taken at a time", kMaxProfilesAtOnce);
  }
  const auto wait_until = [&](uint64_t deadline_ns) { return request.WaitUntil(deadline_ns); };
  ASSIGN_OR_RETURN(std::string profile,
                   metrics.Pprof(Parameter(request, "session", ""), seconds * kSecond, wait_until));
  return HttpResponse{"application/octet-stream", std::move(profile)};
}

}  // namespace tracerd::inline metrics
