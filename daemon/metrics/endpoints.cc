#include "daemon/metrics/endpoints.h"

#include <absl/cleanup/cleanup.h>

#include "daemon/metrics/past_profile.h"
#include "lib/base/units.h"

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

// Seconds since the Unix epoch, or a time ago such as "-10m". 0 if it is not given.
StatusOr<uint64_t> TimeParameter(const HttpRequest& request, const std::string& name) {
  if (!request.query.contains(name)) return 0;
  const std::string text = Parameter(request, name, "");
  const bool is_ago = text.starts_with('-');
  const uint64_t now_ns = ClockNs(CLOCK_REALTIME);
  const uint64_t ns =
      (is_ago ? ParseDurationNs(text.substr(1)) : ParseDurationNs(text, kSecond)).value_or(0);
  if (ns != 0 && (!is_ago || ns < now_ns)) return is_ago ? now_ns - ns : ns;
  return Invalid("{} is seconds since the Unix epoch, or a time ago such as -10m", name);
}

StatusOr<std::string> PastProfile(Histories& histories, const HttpRequest& request) {
  v1::HistoryWindow window;
  window.set_session(Parameter(request, "session", ""));
  ASSIGN_OR_RETURN(const uint64_t since_ns, TimeParameter(request, "since"));
  ASSIGN_OR_RETURN(const uint64_t until_ns, TimeParameter(request, "until"));
  if (since_ns == 0) return Invalid("until goes with since");
  if (request.query.contains("seconds")) return Invalid("give since and until, or seconds");
  window.set_since_ns(since_ns);
  window.set_until_ns(until_ns);
  return PastPprof(histories, std::move(window), [&] { return !request.WaitUntil(0); });
}

}  // namespace

StatusOr<HttpResponse> ServeEndpoint(Metrics& metrics, Histories& histories,
                                     const HttpAccess& access, const HttpRequest& request) {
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
  if (request.query.contains("since") || request.query.contains("until")) {
    ASSIGN_OR_RETURN(std::string profile, PastProfile(histories, request));
    return HttpResponse{"application/octet-stream", std::move(profile)};
  }
  const auto wait_until = [&](uint64_t deadline_ns) { return request.WaitUntil(deadline_ns); };
  ASSIGN_OR_RETURN(std::string profile,
                   metrics.Pprof(Parameter(request, "session", ""), seconds * kSecond, wait_until));
  return HttpResponse{"application/octet-stream", std::move(profile)};
}

}  // namespace tracerd::inline metrics
