#include "client/commands/measure.h"

#include <unistd.h>

#include <future>
#include <thread>

#include "client/cli/exit_status.h"
#include "client/cli/terminal.h"
#include "client/commands/follow.h"
#include "client/commands/held_command.h"
#include "client/commands/interrupts.h"
#include "client/commands/session_options.h"
#include "client/connection/each_host.h"
#include "client/connection/patience.h"
#include "client/connection/private_daemon.h"
#include "client/reports/report.h"
#include "lib/spec/session_spec.h"
#include "lib/spec/toml.h"
#include "tracerd/v1/service.pb.h"

namespace tracerd::inline commands {
namespace {

using Connections = std::vector<std::unique_ptr<Connection>>;

Status CheckUsage(const Arguments& arguments, const Measurement& measurement) {
  v1::SessionSpec spec = measurement.spec;
  const bool has_command = !arguments.command.empty();
  if (has_command && arguments.Has("host"))
    return Invalid("--host cannot run a command; give -p, -G, --unit or -a");
  if (has_command && !spec.name().empty())
    return Invalid("a detached session cannot run a command; start it, and give -p");
  if (!spec.name().empty() && arguments.Has("output") && !arguments.Has("print-spec")) {
    return Invalid(
        "a detached session has no output here; give -o to `tracerctl session attach {}`",
        spec.name());
  }
  if (measurement.repeats != 1 && (!has_command || measurement.repeats - 1 >= UINT16_MAX)) {
    return Invalid("repeats need a command, and a count from 1 to {}", UINT16_MAX);
  }
  if (measurement.needs_target && spec.target().ByteSizeLong() == 0 &&
      !arguments.Has("print-spec")) {
    return Invalid(
        "say what to measure: -- COMMAND, -p PID, -t TID, -G CGROUP, --name, --unit, "
        "--container, --pod or -a");
  }
  if (spec.target().from_exec() && spec.target().pids().empty())
    spec.mutable_target()->add_pids(getpid());
  // Protobuf would refuse to send text that is not UTF-8, and say so only in its log.
  const google::protobuf::LogSilencer quiet;
  if (!v1::SessionSpec().ParseFromString(spec.SerializeAsString()))
    return Invalid("an option's value is not UTF-8");
  return CheckSessionSpec(spec);
}

StatusOr<int> PrintSpec(v1::SessionSpec spec) {
  // A command has no place in a spec; it is given again to `tracerctl run`.
  if (spec.target().from_exec()) {
    spec.mutable_target()->clear_from_exec();
    spec.mutable_target()->clear_command();
    spec.mutable_target()->clear_children();
  }
  if (spec.target().ByteSizeLong() == 0) spec.clear_target();
  RETURN_IF_ERROR(WriteAll(STDOUT_FILENO, ToToml(spec)));
  return 0;
}

// The header says that the session is armed; it then goes on without this call.
Status StartDetached(Connection& connection, const v1::RunRequest& request, uint64_t patience_ns) {
  const auto call = connection.Stream("Run", request);
  std::string bytes;
  std::packaged_task<bool()> read([&] { return call->Read(bytes); });
  std::future<bool> answered = read.get_future();
  const std::jthread reader(std::move(read));
  if (!connection.host().empty() &&
      answered.wait_for(std::chrono::nanoseconds(patience_ns)) != std::future_status::ready) {
    call->Cancel();
    return Failed("no answer in time; --timeout allows longer");
  }
  if (!answered.get()) return call->Finish();
  v1::StreamMessage message;
  message.ParseFromString(bytes);
  for (const v1::Grant& grant : message.header().grants()) {
    for (const v1::Note& note : grant.notes()) PrintNote(note.text());
  }
  return OkStatus();
}

StatusOr<int> Detach(const Connections& connections, const v1::RunRequest& request,
                     uint64_t patience_ns) {
  if (IsPrivateDaemon(*connections.front())) {
    return Failed(
        "a detached session needs a daemon that stays; start one with `systemctl start tracerd`");
  }
  const std::vector<Status> outcomes = OnEachHost(connections.size(), [&](size_t i) {
    return StartDetached(*connections[i], request, patience_ns);
  });
  ASSIGN_OR_RETURN(const int status, JudgeHosts(connections, outcomes));
  PrintNote(fmt::format("started the session {0}; `tracerctl session attach {0}` shows it",
                        request.spec().name()));
  return status;
}

// Runs the COMMAND once, as stream `follow.first_stream`. `ended_early` says not to repeat it.
StatusOr<int> MeasureCommand(const Arguments& arguments, FollowRequest follow,
                             v1::RunRequest& request, bool& ended_early) {
  ASSIGN_OR_RETURN(
      const auto command,
      HeldCommand::Start(arguments.command, follow.pipeline.stdout_is_machine_readable()));
  if (request.spec().target().from_exec()) {
    request.mutable_spec()->mutable_target()->clear_pids();
    request.mutable_spec()->mutable_target()->add_pids(command->pid());
  } else {
    follow.stop_with_pid = command->pid();
  }
  Status exec;
  follow.on_header = [&] { return exec = command->Release(); };
  using enum HeldCommand::Startup;
  const bool is_first = follow.first_stream == 0;
  if (is_first) follow.pipeline.SpareOlderFiles([&] { return command->startup() != kSucceeded; });
  // Until the result has been written.
  std::optional<InterruptCatcher> catcher(std::in_place);
  const FollowResult result = Follow(follow);
  if (is_first)
    follow.pipeline.SpareOlderFiles([failed = command->startup() == kFailed] { return failed; });
  Status failure = result.failure;
  failure.Update(result.outcomes.front());
  ended_early = result.interrupted || !failure.ok();
  if (!command->released()) {
    if (follow.first_stream == 0 && result.interrupted) {
      return Failed("interrupted before the command began");
    }
    // The earlier repeats still count.
    if (follow.first_stream > 0 && result.failure.ok()) failure.Update(follow.pipeline.Finish());
    RETURN_IF_ERROR(failure);
    return 0;
  }
  if (!exec.ok()) {
    PrintNote(MessageOf(exec));
    return command->Wait();
  }
  const auto& summary = follow.pipeline.progress(follow.first_stream).summary;
  const bool at_deadline = summary && summary->reason() == "duration";
  // The results, or the reason for having none, come out before any wait for a command that
  // outlives its session.
  if (result.failure.ok() &&
      (ended_early || follow.first_stream + 1 == follow.pipeline.streams())) {
    failure.Update(follow.pipeline.Finish());
  }
  catcher.reset();
  const bool pipe_closed = ErrnoOf(failure) == EPIPE;
  const bool failed = !failure.ok() && !pipe_closed;
  if (failed) PrintNote(MessageOf(failure));
  const bool terminate = at_deadline || Interrupts() > 0 || pipe_closed;
  const int status = terminate ? command->Terminate() : command->Wait();
  if (failed) return kTracingFailed;
  return at_deadline ? 0 : status;
}

}  // namespace

std::vector<Option> MeasureOptions(const std::vector<v1::SourceSpec::KindCase>& sources) {
  return JoinOptions({SessionOptions(), ReportOptions(sources)});
}

StatusOr<int> Measure(const Arguments& arguments, Measurement measurement) {
  RETURN_IF_ERROR(ApplySessionOptions(arguments, measurement.spec));
  if (measurement.host_by_default && measurement.spec.target().ByteSizeLong() == 0) {
    measurement.spec.mutable_target()->set_all(true);
  }
  RETURN_IF_ERROR(CheckUsage(arguments, measurement));
  if (arguments.Has("print-spec")) return PrintSpec(measurement.spec);
  v1::RunRequest request;
  const v1::SessionSpec& spec = *request.mutable_spec() = std::move(measurement.spec);
  ASSIGN_OR_RETURN(const uint64_t patience_ns, PatienceNs(arguments));
  ASSIGN_OR_RETURN(const Connections connections, ConnectAll(arguments));
  const bool many_hosts = connections.size() > 1;
  if (many_hosts && spec.target().pids_size() + spec.target().tids_size() > 0) {
    return Invalid("a pid means nothing on several hosts; give -G, --unit, --container or -a");
  }
  if (!spec.name().empty()) return Detach(connections, request, patience_ns);

  const auto streams = static_cast<uint16_t>(connections.size() * measurement.repeats);
  ASSIGN_OR_RETURN(const auto pipeline, Pipeline::Create(arguments, {streams, many_hosts}));
  const auto make_view = [&](Output& out) {
    return measurement.make_view(out, *connections.front());
  };
  RETURN_IF_ERROR(measurement.make_view ? pipeline->Prepare(spec, make_view)
                                        : pipeline->Prepare(spec));
  pipeline->AdaptForRecording(*request.mutable_spec());
  if (Archiver* archiver = measurement.archiver)
    pipeline->AddArchive(*archiver, [archiver] { return archiver->TakeFiles(); });
  FollowRequest follow{connections, "Run", request, *pipeline, 0, patience_ns, spec.duration_ns()};
  if (arguments.command.empty()) return FollowToTheEnd(follow);

  // Ctrl-C may fall between two repeats.
  std::optional<InterruptCatcher> catcher;
  if (streams > 1) catcher.emplace();
  int status = 0;
  for (bool ended_early = false; !ended_early && follow.first_stream < streams;
       ++follow.first_stream) {
    ASSIGN_OR_RETURN(const int run_status, MeasureCommand(arguments, follow, request, ended_early));
    if (status == 0 || run_status == kTracingFailed) status = run_status;
  }
  return status;
}

}  // namespace tracerd::inline commands
