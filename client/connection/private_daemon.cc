#include "client/connection/private_daemon.h"

#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "client/connection/grpc_connection.h"

namespace tracerd::inline connection {
namespace {

class PrivateDaemon : public Connection {
 public:
  PrivateDaemon(pid_t pid, Fd socket, Fd duplicate)
      : pid_(pid),
        duplicate_(std::move(duplicate)),
        inner_(ConnectionOverSocket(std::move(socket))) {}

  ~PrivateDaemon() override {
    shutdown(duplicate_.get(), SHUT_RDWR);
    inner_.reset();
    TEMP_FAILURE_RETRY(waitpid(pid_, nullptr, 0));
  }

  Status Call(std::string_view method, const google::protobuf::Message& request,
              google::protobuf::Message& response) override {
    return inner_->Call(method, request, response);
  }
  std::unique_ptr<StreamCall> Stream(std::string_view method,
                                     const google::protobuf::Message& request) override {
    return inner_->Stream(method, request);
  }
  const std::string& host() const override { return inner_->host(); }

 private:
  pid_t pid_;
  Fd duplicate_;
  std::unique_ptr<Connection> inner_;
};

StatusOr<std::string> FindDaemon() {
  for (const char* place : {"/tracerd", "/../sbin/tracerd"}) {
    std::string path = ProgramDirectory() + place;
    if (access(path.c_str(), X_OK) == 0) return path;
  }
  return NotFound("no daemon is running, and there is no tracerd beside tracerctl to start");
}

}  // namespace

StatusOr<std::unique_ptr<Connection>> StartPrivateDaemon() {
  ASSIGN_OR_RETURN(const std::string program, FindDaemon());
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) != 0) {
    return ErrnoError(errno, "cannot start a private daemon");
  }
  Fd ours(ends[0]);
  const Fd theirs(ends[1]);
  ASSIGN_OR_RETURN(Fd duplicate, Duplicate(ours.get()));

  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, theirs.get(), theirs.get());
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
  // In its own session the daemon does not get the terminal's Ctrl-C, and so can send the result.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
  const std::string option = fmt::format("--private-connection={}", theirs.get());
  const char* argv[] = {program.c_str(), option.c_str(), nullptr};
  pid_t pid = 0;
  const int error =
      posix_spawn(&pid, program.c_str(), &files, &attributes, const_cast<char**>(argv), environ);
  posix_spawn_file_actions_destroy(&files);
  posix_spawnattr_destroy(&attributes);
  if (error != 0) return ErrnoError(error, "cannot start {}", program);
  return std::make_unique<PrivateDaemon>(pid, std::move(ours), std::move(duplicate));
}

bool IsPrivateDaemon(const Connection& connection) {
  return dynamic_cast<const PrivateDaemon*>(&connection) != nullptr;
}

}  // namespace tracerd::inline connection
