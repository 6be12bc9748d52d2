#include "daemon/service/config.h"

#include <set>

#include "daemon/history/host_session.h"
#include "daemon/metrics/http_access.h"
#include "daemon/policy/directory.h"
#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/base/tls_context.h"
#include "lib/base/units.h"
#include "lib/base/unix_socket.h"
#include "lib/http/loopback.h"
#include "lib/spec/intervals.h"
#include "lib/spec/session_spec.h"
#include "lib/spec/toml.h"

namespace tracerd::inline service {
namespace {

constexpr std::string_view kLogLevels[] = {"debug", "info", "warning", "error"};
constexpr char kDefaultHostGroup[] = "@tracer";
constexpr uint64_t kLeastKeepNs = kMinute;
constexpr uint64_t kLeastDiskBytes = 2 * kMiB;
constexpr uint32_t kMaxHistoryFrequency = 999;

std::optional<Scope> ScopeNamed(std::string_view name) {
  for (const Scope scope : {Scope::kMetrics, Scope::kOwn, Scope::kHost}) {
    if (ScopeName(scope) == name) return scope;
  }
  return std::nullopt;
}

Status CheckAbsolute(const std::string& path) {
  return path.starts_with('/') ? OkStatus() : Invalid("needs an absolute path");
}

Status CheckAddress(const std::string& address) {
  const size_t colon = address.rfind(':');
  if (colon == std::string::npos || colon == 0 ||
      !ParseInteger<uint16_t>(address.substr(colon + 1))) {
    return Invalid("needs an address and a port, such as \"127.0.0.1:9470\"");
  }
  return OkStatus();
}

// gRPC would start with unusable files, and then fail every handshake without saying why.
template <typename Table>
Status CheckTls(const Table& table, const std::string& name, const KeyPlaces& places) {
  const LoadedTls::Fault fault =
      LoadTls(TLS_server_method(), {table.cert(), table.key(), table.ca()}).fault;
  if (fault == LoadedTls::kNoFault) return OkStatus();
  if (fault == LoadedTls::kKey) {
    return places.Blame(name + ".key",
                        Invalid("needs the certificate's PEM key, without a passphrase"));
  }
  return places.Blame(name + (fault == LoadedTls::kCa ? ".ca" : ".cert"),
                      Invalid("needs a readable PEM certificate"));
}

Status CheckRemote(const config::Remote& remote, const KeyPlaces& places) {
  for (int i = 0; const config::Identity& identity : remote.identities()) {
    const std::string key = fmt::format("remote.identities[{}].", i++);
    if (identity.name().empty()) return places.Blame(key + "name", Invalid("is needed"));
    if (!ScopeNamed(identity.scope())) {
      return places.Blame(key + "scope", Invalid("must be host, own or metrics"));
    }
    if (!identity.user().empty()) {
      RETURN_IF_ERROR(places.Blame(key + "user", LookUpUser(identity.user()).status()));
    } else if (identity.scope() == "own") {
      return places.Blame(key + "user", Invalid("is needed, to say whose processes are its own"));
    }
  }
  if (remote.listen().empty()) return OkStatus();
  RETURN_IF_ERROR(places.Blame("remote.listen", CheckAddress(remote.listen())));
  if (remote.ca().empty()) {
    return places.Blame("remote.ca", Invalid("is needed: TCP is only ever served with mutual TLS"));
  }
  return CheckTls(remote, "remote", places);
}

Status CheckHttp(const config::Http& http, const KeyPlaces& places) {
  if (http.listen().empty()) return OkStatus();
  RETURN_IF_ERROR(places.Blame("http.listen", CheckAddress(http.listen())));
  if (!http.token_file().empty()) {
    RETURN_IF_ERROR(places.Blame("http.token_file", CheckAbsolute(http.token_file())));
    RETURN_IF_ERROR(places.Blame("http.token_file", ReadToken(http.token_file()).status()));
  }
  if (!http.cert().empty() || !http.key().empty() || !http.ca().empty()) {
    return CheckTls(http, "http", places);
  }
  if (NamesLoopback(http.listen())) return OkStatus();
  return places.Blame("http.listen",
                      Invalid("must be a loopback address, unless cert and key are set"));
}

Status CheckDiskLimits(const v1::HistorySpec& spec, const std::string& table,
                       const KeyPlaces& places) {
  const DiskLimits limits = DiskLimitsOf(spec);
  if (limits.keep_ns < kLeastKeepNs) {
    return places.Blame(table + ".keep",
                        Invalid("must be at least {}", ExactDuration(kLeastKeepNs)));
  }
  if (limits.disk_bytes < kLeastDiskBytes) {
    return places.Blame(table + ".disk",
                        Invalid("must be at least {}", ExactSize(kLeastDiskBytes)));
  }
  return OkStatus();
}

Status CheckHostHistory(const config::HostHistory& history, const KeyPlaces& places) {
  const v1::SessionSpec spec = HostSession(history);
  RETURN_IF_ERROR(CheckDiskLimits(spec.history(), "history", places));
  if (history.frequency() > kMaxHistoryFrequency) {
    return places.Blame("history.frequency", Invalid("must be at most {}", kMaxHistoryFrequency));
  }
  if (!history.target().tids().empty() || !history.target().cpus().empty()) {
    return places.Blame("history.target", Invalid("must be whole processes, on all CPUs"));
  }
  return places.Blame("history.target", CheckSessionSpec(spec));
}

Status CheckSessions(const config::Config& config, const KeyPlaces& places) {
  std::set<std::string> names;
  for (int i = 0; const v1::SessionSpec& spec : config.sessions()) {
    const std::string key = fmt::format("sessions[{}]", i++);
    if (spec.name().empty() || !names.insert(spec.name()).second) {
      return places.Blame(key + ".name", Invalid("each standing session needs a name of its own"));
    }
    if (IsHostSession(spec) && (config.history().enabled() || spec.history().enabled())) {
      return places.Blame(key + ".name", Invalid("is that of the host's history; choose another"));
    }
    RETURN_IF_ERROR(places.Blame(key, CheckSessionSpec(spec)));
    RETURN_IF_ERROR(CheckDiskLimits(spec.history(), key + ".history", places));
  }
  return OkStatus();
}

// Without an interval a source reports only at its end, which a standing session never reaches.
void AddIntervals(v1::SessionSpec& spec) {
  for (v1::SourceSpec& source : *spec.mutable_sources()) {
    // The first has a default of its own, and the second only lists calls.
    if (source.has_attachments() || (source.has_latency() && source.trigger())) continue;
    if (IntervalOf(source) == 0) SetInterval(kSecond, source);
  }
}

Status CheckAccessEntry(const std::string& who, AccessNames names) {
  if (who.empty() || who == "@" || who.find_first_of(" ,:") != std::string::npos) {
    return Invalid("'{}' is not a user, \"@GROUP\" or \"*\"", Printable(who));
  }
  // The default group is optional: without the package, nothing makes it.
  if (names == AccessNames::kMayBeUnknown || who == "*" || who == kDefaultHostGroup)
    return OkStatus();
  if (!who.starts_with('@')) {
    if (LookUpUser(who).ok()) return OkStatus();
    return NotFound("there is no user {}{}", Printable(who),
                    LookUpGid(who) ? "; a group is written \"@GROUP\"" : "");
  }
  if (LookUpGid(who.substr(1))) return OkStatus();
  return NotFound("there is no group {}", Printable(who.substr(1)));
}

Status CheckAccess(const config::Access& access, AccessNames names, const KeyPlaces& places) {
  const std::pair<const char*, const google::protobuf::RepeatedPtrField<std::string>&> lists[] = {
      {"host", access.host()}, {"own", access.own()}, {"metrics", access.metrics()}};
  for (const auto& [scope, list] : lists) {
    for (const std::string& who : list) {
      RETURN_IF_ERROR(places.Blame(fmt::format("access.{}", scope), CheckAccessEntry(who, names)));
    }
  }
  return OkStatus();
}

void Override(const config::Limit& limit, Amounts& amounts) {
  // Its fields are declared in the order of Resource.
  for (int i = 0; i < limit.GetDescriptor()->field_count(); ++i) {
    const auto* field = limit.GetDescriptor()->field(i);
    if (limit.GetReflection()->HasField(limit, field)) {
      amounts.at(i) = limit.GetReflection()->GetUInt64(limit, field);
    }
  }
}

}  // namespace

config::Config DefaultConfig() {
  const Settings settings;
  config::Config config;
  config.set_socket(kDefaultSocket);
  config.set_log_level("info");
  // systemd sets this from the unit's StateDirectory=, and parts several with colons.
  const char* state = getenv("STATE_DIRECTORY");
  config.set_state_directory(state != nullptr && *state == '/'
                                 ? std::string(Split(state, ':').front())
                                 : "/var/lib/tracerd");
  config.set_runtime_directory(settings.runtime_directory);
  for (const std::string& path : settings.debug_directories) config.add_debug_directories(path);
  config.set_containers_root(settings.containers_root);
  config.set_symbol_cache_bytes(settings.symbol_cache_bytes);
  config.set_recordings_bytes(kGiB);
  config.mutable_access()->add_host("root");
  config.mutable_access()->add_host(kDefaultHostGroup);
  config.mutable_access()->add_own("*");
  config.mutable_http()->set_series_per_session(2'000);
  config.mutable_http()->set_series(20'000);
  return config;
}

StatusOr<config::Config> LoadConfig(const std::string& file, AccessNames names) {
  config::Config config = DefaultConfig();
  ASSIGN_OR_RETURN(const KeyPlaces places, LoadToml(file, config));
  if (std::find(std::begin(kLogLevels), std::end(kLogLevels), config.log_level()) ==
      std::end(kLogLevels)) {
    return places.Blame("log_level", Invalid("must be one of {}", fmt::join(kLogLevels, ", ")));
  }
  RETURN_IF_ERROR(places.Blame("socket", CheckAbsolute(config.socket())));
  RETURN_IF_ERROR(places.Blame("state_directory", CheckAbsolute(config.state_directory())));
  RETURN_IF_ERROR(places.Blame("runtime_directory", CheckAbsolute(config.runtime_directory())));
  RETURN_IF_ERROR(places.Blame("containers_root", CheckAbsolute(config.containers_root())));
  for (const std::string& path : config.debug_directories()) {
    RETURN_IF_ERROR(places.Blame("debug_directories", CheckAbsolute(path)));
  }
  RETURN_IF_ERROR(CheckAccess(config.access(), names, places));
  RETURN_IF_ERROR(CheckRemote(config.remote(), places));
  RETURN_IF_ERROR(CheckHttp(config.http(), places));
  RETURN_IF_ERROR(CheckSessions(config, places));
  for (v1::SessionSpec& spec : *config.mutable_sessions()) AddIntervals(spec);
  RETURN_IF_ERROR(CheckHostHistory(config.history(), places));
  if (config.history().enabled()) *config.add_sessions() = HostSession(config.history());
  return config;
}

Settings SettingsOf(const config::Config& config) {
  Settings settings;
  settings.runtime_directory = config.runtime_directory();
  settings.debug_directories.assign(config.debug_directories().begin(),
                                    config.debug_directories().end());
  settings.containers_root = config.containers_root();
  settings.symbol_cache_bytes = config.symbol_cache_bytes();
  return settings;
}

LogLevel LogLevelOf(const config::Config& config) {
  return static_cast<LogLevel>(
      std::find(std::begin(kLogLevels), std::end(kLogLevels), config.log_level()) - kLogLevels);
}

QuotaLimits LimitsOf(const config::Config& config, uint64_t open_files) {
  QuotaLimits limits = QuotaLimits::Defaults();
  Override(config.limits().own(), limits.own);
  Override(config.limits().host(), limits.host);
  Override(config.limits().total(), limits.total);
  const auto lower = [&limits](Resource resource, uint64_t most) {
    uint64_t& total = limits.total[static_cast<size_t>(resource)];
    total = std::min(total, most);
  };
  lower(Resource::kFds, FdsForSessions(open_files));
  lower(Resource::kConnections, std::max<uint64_t>(open_files / 8, 32));
  return limits;
}

void ApplyAccess(const config::Config& config, AccessRules& rules) {
  std::vector<LocalRule> local;
  for (const std::string& who : config.access().host()) local.push_back({who, Scope::kHost});
  for (const std::string& who : config.access().own()) local.push_back({who, Scope::kOwn});
  for (const std::string& who : config.access().metrics()) local.push_back({who, Scope::kMetrics});
  std::vector<RemoteRule> remote;
  for (const config::Identity& identity : config.remote().identities()) {
    remote.push_back({identity.name(), ScopeNamed(identity.scope()).value_or(Scope::kNone),
                      identity.user().empty() ? "65534" : identity.user()});
  }
  rules.Set(std::move(local), std::move(remote));
}

}  // namespace tracerd::inline service
