#include "daemon/service/daemon.h"

#include <poll.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include <csignal>

#include "daemon/host/journal.h"
#include "daemon/metrics/endpoints.h"
#include "daemon/metrics/http_server.h"
#include "daemon/rpc/server.h"
#include "daemon/service/config.h"
#include "daemon/service/local_listener.h"
#include "daemon/service/standing_sessions.h"
#include "daemon/source/catalog.h"
#include "lib/base/open_files.h"
#include "tracerd/version.h"

namespace tracerd::inline service {
namespace {

constexpr uint64_t kRestAfterNs = 2 * kSecond;

// Before any thread starts, so that they all inherit the mask.
Fd TakeSignals() {
  signal(SIGPIPE, SIG_IGN);
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGTERM, SIGINT, SIGHUP}) sigaddset(&signals, number);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  return Fd(signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK));
}

// The config without the keys that a reload can change.
std::string FixedPart(config::Config config) {
  config.clear_log_level();
  config.clear_access();
  config.clear_limits();
  config.clear_sessions();
  config.clear_history();
  config.mutable_remote()->clear_identities();
  return config.SerializeAsString();
}

class Daemon {
 public:
  Daemon(const DaemonOptions& options, config::Config config)
      : options_(options),
        started_with_(std::move(config)),
        recordings_(started_with_.state_directory() + "/recordings",
                    started_with_.recordings_bytes()) {}

  // Sessions first, so that their subscribers get a summary before the server goes.
  ~Daemon() {
    listener_.reset();
    sessions_.Shutdown();
  }

  Status Start() {
    ApplyPolicy(started_with_);
    const bool is_private = options_.private_connection >= 0;
    if (const Status swept = Sweep(); !swept.ok()) {
      Log(LogLevel::kWarning, "cannot sweep: {}", MessageOf(swept));
    }
    ASSIGN_OR_RETURN(listener_, is_private
                                    ? LocalListener::ForConnection(Fd(options_.private_connection))
                                    : LocalListener::Open(started_with_.socket()));
    std::optional<RemoteListener> remote;
    if (const config::Remote& table = started_with_.remote(); !table.listen().empty()) {
      remote = {table.listen(), table.cert(), table.key(), table.ca()};
    }
    ASSIGN_OR_RETURN(server_, RpcServer::Start(services_, remote));
    if (remote) Log(LogLevel::kInfo, "serving mutual TLS on port {}", server_->remote_port());
    RETURN_IF_ERROR(ListenForHttp(started_with_.http()));
    standing_.Apply(started_with_);
    metrics_.Refresh();
    if (geteuid() != 0)
      Log(LogLevel::kWarning, "not running as root: most sessions will be refused");
    Log(LogLevel::kInfo, "version {} is listening on {}", kVersion, started_with_.socket());
    sd_notify(0, "READY=1");
    return OkStatus();
  }

  void Serve() {
    uint64_t watchdog_us = 0;
    const bool has_watchdog = sd_watchdog_enabled(0, &watchdog_us) > 0;
    uint64_t feed_ns = has_watchdog ? 0 : kNever;
    for (ServeLocal(); !listener_->exhausted();) {
      pollfd fds[] = {{.fd = signals_.get(), .events = POLLIN},
                      {.fd = listener_->fd(), .events = POLLIN},
                      {.fd = http_ ? http_->fd() : -1, .events = POLLIN}};
      poll(fds, std::size(fds), TimeoutMs(std::min({feed_ns, standing_.retry_ns(), rest_ns_})));
      if (signalfd_siginfo signal{}; read(signals_.get(), &signal, sizeof(signal)) > 0) {
        if (signal.ssi_signo != SIGHUP) break;
        Reload();
      }
      if (fds[1].revents != 0) ServeLocal();
      if (NowNs() >= rest_ns_) RestIfIdle();
      if (fds[2].revents != 0) http_->Accept();
      if (NowNs() >= standing_.retry_ns()) {
        standing_.Retry();
        metrics_.Refresh();
      }
      if (NowNs() >= feed_ns) {
        const uint64_t period_ns = watchdog_us * kMicrosecond / 3;
        if (!sessions_.AnyStuck(period_ns)) sd_notify(0, "WATCHDOG=1");
        feed_ns = NowNs() + period_ns;
      }
    }
    sd_notify(0, "STOPPING=1");
    Log(LogLevel::kInfo, "stopping");
  }

 private:
  void ServeLocal() {
    listener_->Serve(services_,
                     [this](Fd connection, const Caller& caller) -> StatusOr<ConnectionToken> {
                       if (!server_) {
                         ASSIGN_OR_RETURN(server_, RpcServer::Start(services_, std::nullopt));
                       }
                       return server_->Adopt(std::move(connection), caller);
                     });
    if (started_with_.remote().listen().empty()) rest_ns_ = NowNs() + kRestAfterNs;
  }

  // gRPC's timer threads wake every second for as long as it runs, so it runs only while needed.
  void RestIfIdle() {
    const bool in_use = quotas_.InUse(Resource::kConnections) > 0;
    // A closing connection wakes the main loop, but the end of a call that outlasts it does not, so
    // set a timer.
    rest_ns_ = in_use && !listener_->has_connections() ? NowNs() + kRestAfterNs : kNever;
    if (!in_use) server_.reset();
  }

  Status ListenForHttp(const config::Http& table) {
    if (table.listen().empty()) return OkStatus();
    const HttpAccess access(access_, table.token_file(), !table.cert().empty());
    const auto serve = [this, access](const HttpRequest& request) {
      return ServeEndpoint(metrics_, histories_, access, request);
    };
    ASSIGN_OR_RETURN(
        http_, HttpServer::Listen(table.listen(), {table.cert(), table.key(), table.ca()}, serve));
    Log(LogLevel::kInfo, "serving HTTP on port {}", http_->port());
    return OkStatus();
  }

  void ApplyPolicy(const config::Config& config) {
    SetLogLevel(LogLevelOf(config));
    ApplyAccess(config, access_);
    quotas_.SetLimits(LimitsOf(config, open_files_));
  }

  void Reload() {
    sd_notify(0, "RELOADING=1");
    if (const auto config = ConfigFor(options_); config.ok()) {
      ApplyPolicy(*config);
      standing_.Apply(*config);
      metrics_.Refresh();
      if (FixedPart(*config) != FixedPart(started_with_)) {
        Log(LogLevel::kWarning, "changes to listeners, directories and caches take a restart");
      }
      Log(LogLevel::kInfo, "reloaded the config");
    } else {
      Log(LogLevel::kError, "keeping the old config: {}", MessageOf(config.status()));
    }
    sd_notify(0, "READY=1");
  }

  const DaemonOptions& options_;
  const config::Config started_with_;
  const Fd signals_ = TakeSignals();
  const uint64_t open_files_ = RaiseOpenFileLimit();
  AccessRules access_;
  Quotas quotas_;
  RecordingStore recordings_;
  SessionManager sessions_{quotas_, recordings_};
  Histories histories_{started_with_.state_directory() + "/history"};
  Metrics metrics_{sessions_,
                   quotas_,
                   {started_with_.http().series_per_session(), started_with_.http().series()}};
  Services services_{access_, quotas_, sessions_, recordings_, metrics_, histories_};
  StandingSessions standing_{sessions_, histories_};
  std::unique_ptr<RpcServer> server_;
  std::unique_ptr<LocalListener> listener_;
  std::unique_ptr<HttpServer> http_;
  uint64_t rest_ns_ = kNever;
};

}  // namespace

StatusOr<config::Config> ConfigFor(const DaemonOptions& options, AccessNames names) {
  config::Config config = DefaultConfig();
  if (options.private_connection >= 0) {
    config.set_log_level("warning");
  } else if (!options.config_file.empty() || access(kDefaultConfigFile, F_OK) == 0) {
    ASSIGN_OR_RETURN(
        config,
        LoadConfig(options.config_file.empty() ? kDefaultConfigFile : options.config_file, names));
  }
  if (!options.socket.empty()) config.set_socket(options.socket);
  return config;
}

Status Sweep() {
  Status status;
  for (const Sweeper& sweeper : Registered<Sweeper>::All()) {
    const auto swept = sweeper.sweep();
    status.Update(swept.status());
    for (const std::string& thing : swept.value_or(std::vector<std::string>())) {
      Log(LogLevel::kInfo, "swept: {}", thing);
    }
  }
  return status;
}

Status RunDaemon(const DaemonOptions& options) {
  ASSIGN_OR_RETURN(config::Config config, ConfigFor(options));
  Settings settings = SettingsOf(config);
  // A daemon that serves one command leaves nothing on the host.
  if (options.private_connection < 0) {
    settings.index_directory = config.state_directory() + "/indexes";
  }
  SetSettings(std::move(settings));
  umask(022);
  if (options.private_connection >= 0) SilenceAudit();
  Daemon daemon(options, std::move(config));
  RETURN_IF_ERROR(daemon.Start());
  daemon.Serve();
  return OkStatus();
}

}  // namespace tracerd::inline service
