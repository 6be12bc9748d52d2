#include "daemon/metrics/endpoints.h"

#include <absl/cleanup/cleanup.h>

namespace tracerd {
namespace {

constexpr uint64_t kLongestProfileSeconds = 300;
// Each holds one of the listener's few connections for minutes, and scrapes need the others.
constexpr int kMostProfilesAtOnce = 28;

std::string Parameter(const HttpRequest& request, const std::string& name,
                      const std::string& otherwise) {
  const auto found = request.query.find(name);
  return found == request.query.end() ? otherwise : found->second;
}

}  // namespace

StatusOr<HttpResponse> ServeEndpoint(Metrics& metrics, const HttpRequest& request) {
  if (request.path == "/metrics")
    return HttpResponse{"text/plain; version=0.0.4; charset=utf-8", metrics.Text()};
  if (request.path != "/debug/pprof/profile")
    return NotFound("tracerd serves /metrics and /debug/pprof/profile");
  const uint64_t seconds = ParseInteger<uint64_t>(Parameter(request, "seconds", "30")).value_or(0);
  if (seconds == 0 || seconds > kLongestProfileSeconds)
    return Invalid("seconds must be from 1 to {}", kLongestProfileSeconds);
  static std::atomic<int> profiles = 0;
  const absl::Cleanup leave = [] { --profiles; };
  if (++profiles > kMostProfilesAtOnce) {
    return Exhausted("at most {} profiles are taken at a time", kMostProfilesAtOnce);
  }
  ASSIGN_OR_RETURN(std::string profile, metrics.Pprof(Parameter(request, "session", ""),
                                                      seconds * kSecond, request.wait_until));
  return HttpResponse{"application/octet-stream", std::move(profile)};
}

}  // namespace tracerd
