#include <getopt.h>
#include <malloc.h>
#include <unistd.h>

#include "daemon/host/container.h"
#include "daemon/host/journal.h"
#include "daemon/service/config.h"
#include "daemon/service/daemon.h"
#include "lib/base/locks.h"
#include "lib/base/text.h"
#include "tracerd/version.h"

namespace tracerd {
namespace {

constexpr char kUsage[] = R"(Usage: tracerd [OPTIONS]
Serves traces, profiles and counters to tracerctl. It stays in the foreground.

  --socket PATH    listen here (default /run/tracerd/tracerd.sock)
  --config FILE    read this (default /etc/tracerd/tracerd.toml, if it exists)
  --check-config   check the config and the users and groups that it names, and exit
  --cleanup        remove what dead daemons left in the kernel, and exit
  --version
  -h, --help
)";

enum Flag { kHelp = 'h', kSocket = 256, kConfig, kCheckConfig, kCleanup, kPrivate, kShowVersion };
constexpr option kFlags[] = {{"socket", required_argument, nullptr, kSocket},
                             {"config", required_argument, nullptr, kConfig},
                             {"check-config", no_argument, nullptr, kCheckConfig},
                             {"cleanup", no_argument, nullptr, kCleanup},
                             {"private-connection", required_argument, nullptr, kPrivate},
                             {"version", no_argument, nullptr, kShowVersion},
                             {"help", no_argument, nullptr, kHelp},
                             {}};

Status Cleanup(const DaemonOptions& options) {
  // It runs after every exit, and a config that has since gone wrong must not stop it.
  SetSettings(SettingsOf(ConfigFor(options).value_or(DefaultConfig())));
  return Sweep();
}

// Once glibc has freed a large block, each thread's heap keeps up to 64 MiB that is free, out of
// reach of malloc_trim. Setting its limits stops them from rising.
void LimitFreeMemory() {
  constexpr int kLimitBytes = 512 << 10;
  mallopt(M_MMAP_THRESHOLD, 2 * kLimitBytes);
  mallopt(M_TRIM_THRESHOLD, kLimitBytes);
}

int Main(int argc, char** argv) {
  StopCheckingLockOrder();
  LimitFreeMemory();
  DaemonOptions options;
  int task = 0;
  for (int flag = 0; (flag = getopt_long(argc, argv, "h", kFlags, nullptr)) != -1;) {
    if (flag == '?') return 2;
    if (flag == kSocket) {
      options.socket = optarg;
    } else if (flag == kConfig) {
      options.config_file = optarg;
    } else if (flag == kPrivate) {
      options.private_connection = ParseInteger<int>(optarg).value_or(INT32_MAX);
    } else {
      task = flag;
    }
  }
  if (optind < argc) {
    fmt::print(stderr, "tracerd: unexpected '{}'; see tracerd --help\n", Printable(argv[optind]));
    return 2;
  }
  if (task == kHelp || task == kShowVersion) {
    fmt::print("{}", task == kHelp ? kUsage : fmt::format("tracerd {}\n", kVersion));
    return 0;
  }
  StartLogging();
  JoinHostNamespaces();
  const Status status = task == kCheckConfig ? ConfigFor(options, AccessNames::kMustExist).status()
                        : task == kCleanup   ? Cleanup(options)
                                             : RunDaemon(options);
  if (!status.ok()) fmt::print(stderr, "tracerd: {}\n", MessageOf(status));
  return status.ok() ? 0 : 1;
}

}  // namespace
}  // namespace tracerd

int main(int argc, char** argv) { return tracerd::Main(argc, argv); }
