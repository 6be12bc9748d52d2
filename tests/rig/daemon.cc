#include "tests/rig/daemon.h"

#include <sys/socket.h>
#include <sys/un.h>

#include <cstdio>

namespace tracerd::rig {
namespace {

Args Joined(Args first, const Args& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

bool Accepts(const std::string& path) {
  sockaddr_un address{AF_UNIX};
  path.copy(address.sun_path, sizeof address.sun_path - 1);
  const Fd client(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  return connect(client.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) == 0;
}

}  // namespace

Daemon::Daemon(DaemonOptions options) : options_(std::move(options)) {
  if (!options_.config.empty()) folder_.Write("tracerd.toml", options_.config);
  Start();
}

Daemon::~Daemon() {
  Stop();
  if (testing::Test::HasFailure()) printf("--- log of tracerd %d\n%s", pid(), log().c_str());
}

void Daemon::Start() {
  Stop();
  Args command = Joined(options_.launcher, {Binary("tracerd"), "--socket", socket()});
  if (!options_.config.empty()) command = Joined(command, {"--config", config_path()});
  // A daemon that stops saves its detached sessions, which must not end up in the host's folder.
  const Args env = Joined(options_.env, {"STATE_DIRECTORY=" + folder_.Path("state")});
  process_.emplace(Joined(command, options_.args), ProcessOptions{.env = env});
  const bool settled = WaitUntil([&] { return !process_->Running() || Accepts(socket()); });
  stopped_ = !process_->Running();
  EXPECT_TRUE(settled && !stopped_) << "tracerd did not start:\n" << log();
}

void Daemon::Stop() {
  if (std::exchange(stopped_, true)) return;
  process_->Signal(SIGCONT);
  EXPECT_EQ(process_->Stop(SIGTERM).status, 0) << "tracerd did not stop cleanly";
}

void Daemon::Crash() {
  stopped_ = true;
  process_->Stop(SIGKILL);
}

Args Daemon::CtlCommand(const Args& args) const {
  return Joined({Binary("tracerctl"), "--socket", socket()}, args);
}

Process Daemon::StartCtl(const User& user, const Args& args) const {
  return Process(CtlCommand(args), {.user = user});
}

Outcome Daemon::Ctl(const User& user, const Args& args) const {
  return StartCtl(user, args).Wait();
}

Outcome Tracerctl(const User& user, const Args& args) {
  return RunProgram(user, Joined({Binary("tracerctl")}, args));
}

}  // namespace tracerd::rig
