// Every RPC, HTTP path, source and kind of target against every scope. The lists to cover come from
// the proto descriptors and from the daemon's registry, so one that is added without a row fails.
#include <google/protobuf/text_format.h>
#include <sys/statvfs.h>

#include "daemon/rpc/call.h"
#include "tests/integration/api_client.h"
#include "tests/support/crowd.h"
#include "tests/support/remote.h"

namespace tracerd::rig {
namespace {

using ::testing::HasSubstr;
using ::testing::StartsWith;

// Each row has a letter for each of these: y if it is allowed, and - if it is denied.
const std::pair<const char*, User> kScopes[] = {
    {"none", {65531}}, {"metrics", {65532}}, {"own", kPlainUser}, {"host", kRoot}};

constexpr char kAccess[] = "access = {own = '65534', metrics = '65532'}\n";

class ScopeTest : public DaemonTest {
 protected:
  void SetUp() override {
    StartDaemon({.config = fmt::format("state_directory = '{}'\n{}"
                                       "[[sessions]]\nname = 'shown'\npublish = true\n"
                                       "target.pids = {}\nsources.counters = {{}}\n",
                                       temp_.path(), kAccess, roots_.pid())});
  }

  const GatedWorkload roots_{kRoot, "lseek_loop", {}};
};
using HostScopes = ScopeTest;
using Scopes = ScopeTest;
using HttpScopes = DaemonTest;

struct RpcRow {
  std::string path;
  std::string_view allowed;
  // In protobuf's text format. PID is a process of the caller's, and RECORDING a recording of
  // theirs.
  std::string request;
};

const RpcRow kRpcs[] = {
    {TracerPath("Run"), "--yy", "spec { target { pids: PID } sources { counters {} } }"},
    {TracerPath("Watch"), "-yyy", "session: 'shown'"},
    {TracerPath("Control"), "--yy", "session: 'shown' action: PAUSE"},
    {TracerPath("ListSessions"), "-yyy"},
    {TracerPath("List"), "--yy", "category: 'counters'"},
    {TracerPath("Describe"), "--yy", "event: 'syscalls:sys_enter_lseek'"},
    {TracerPath("Doctor"), "-yyy"},
    {TracerPath("ListRecordings"), "--yy"},
    {TracerPath("FetchRecording"), "--yy", "name: 'RECORDING'"},
    {TracerPath("DeleteRecording"), "--yy", "name: 'RECORDING'"},
    // HostHistory has what a plain user gets of the host's history.
    {TracerPath("ReadHistory"), "--yy"},
    {TracerPath("Timeline"), "--yy", "buckets: 10"},
    // The metrics are of the whole host.
    {TracerPath("Metrics"), "-y-y"},
    {"/grpc.health.v1.Health/Check", "yyyy"},
    {"/grpc.health.v1.Health/Watch", "-yyy"},
    {"/grpc.reflection.v1.ServerReflection/ServerReflectionInfo", "-yyy"},
    {"/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo", "-yyy"}};

const google::protobuf::ServiceDescriptor& TracerService() {
  return *v1::RunRequest::descriptor()->file()->FindServiceByName("Tracer");
}

std::string Filled(std::string text, const std::map<std::string, std::string>& values) {
  for (const auto& [name, value] : values) {
    if (const size_t at = text.find(name); at != text.npos) text.replace(at, name.size(), value);
  }
  return text;
}

std::string Serialized(const std::string& path, const std::string& text) {
  if (text.empty()) return "";
  const auto* type =
      TracerService().FindMethodByName(path.substr(path.rfind('/') + 1))->input_type();
  const std::unique_ptr<google::protobuf::Message> request(
      google::protobuf::MessageFactory::generated_factory()->GetPrototype(type)->New());
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text, request.get())) << text;
  return request->SerializeAsString();
}

TEST_F(HostScopes, EveryRpc) {
  const std::string history =
      fmt::format("\n[history]\nenabled = true\ntarget.pids = {}\n", roots_.pid());
  ASSERT_EQ(WriteFile(daemon().config_path(), Contents(daemon().config_path()) + history),
            OkStatus());
  daemon().process().Signal(SIGHUP);
  ASSERT_TRUE(WaitUntil([&] { return Ctl(kRoot, {"history", "--since", "-1h"}).status == 0; }));

  Args paths;
  for (int i = 0; i < TracerService().method_count(); ++i) {
    paths.push_back(TracerPath(TracerService().method(i)->name()));
  }
  for (const Method& method : Registered<Method>::All()) paths.push_back(method.path);
  for (const std::string& path : paths) {
    EXPECT_EQ(std::ranges::count(kRpcs, path, &RpcRow::path), 1) << "add a row for " << path;
  }

  for (size_t column = 0; const auto& [scope, user] : kScopes) {
    const GatedWorkload target(user, "lseek_loop", {});
    // Scope own has names of its own, and root has the standing session. The others are refused.
    Ctl(user, {"stat", "-p", target.pid_text(), "--detach", "shown"});
    const bool saved = Ctl(user, {"session", "snapshot", "shown"}).status == 0;
    const std::string recording =
        saved ? OnlyRowOfType(Ctl(user, {"recording", "list", "--format", "json"}).out,
                              "recording")["name"]
              : "none.tracer";
    Args calls = {"call"};
    for (const RpcRow& row : kRpcs) {
      const std::string request =
          Filled(row.request, {{"PID", target.pid_text()}, {"RECORDING", recording}});
      calls.push_back(row.path + "=" + HexBytes(Serialized(row.path, request)));
    }
    const std::string outcomes = ProbeApi(user, daemon(), calls);
    ASSERT_EQ(Lines(outcomes).size(), std::size(kRpcs));
    for (size_t line = 0; const RpcRow& row : kRpcs) {
      EXPECT_THAT(std::string(Lines(outcomes)[line++]),
                  StartsWith(row.allowed[column] == 'y' ? "OK" : "PERMISSION_DENIED"))
          << row.path << " in scope " << scope;
    }
    // Or root's name for its own would be ambiguous.
    if (user.uid == kPlainUser.uid) Ctl(user, {"session", "stop", "shown"});
    ++column;
  }
}

struct HttpRow {
  std::string path;
  std::string_view allowed;
  // What only an answer that was allowed has.
  std::string text;
};

const HttpRow kHttpPaths[] = {{"/metrics", "yyyy", "tracerd_build_info"},
                              {"/metrics", "-y-y", "tracerd_bpf_listed"},
                              {"/debug/pprof/profile?seconds=1", "-y-y", "200 OK"}};

TEST_F(HttpScopes, EveryPath) {
  const GatedWorkload target(kRoot, "lseek_loop", {});
  StartDaemon(
      {.config = fmt::format("{}http.listen = '127.0.0.1:0'\n[[sessions]]\nname = 'cpu'\n"
                             "publish_profile = true\ntarget.pids = {}\nsources.samples = {{}}",
                             kAccess, target.pid())});
  ASSERT_TRUE(WaitForSessions(daemon(), 1));
  for (size_t column = 0; const auto& [scope, user] : kScopes) {
    for (const HttpRow& row : kHttpPaths) {
      const Outcome answer = RunProgram(
          user, {"curl", "-sSi", "--noproxy", "*", AddressOf(daemon(), "HTTP") + row.path});
      EXPECT_EQ(answer.status, 0) << answer;
      EXPECT_EQ(answer.out.find(row.text) != std::string::npos, row.allowed[column] == 'y')
          << row.text << " in scope " << scope;
    }
    ++column;
  }
}

struct SpecRow {
  // G is a y that reaches past the test's own tasks. Guests try those, and the host all the rest.
  std::string_view allowed;
  // PID is a process of the caller's, which runs PROGRAM.
  std::string toml;
  // If it is allowed, but refused for another reason.
  absl::StatusCode outcome = absl::StatusCode::kOk;
};

// Each is on the caller's own process.
const SpecRow kSources[] = {
    {"--yy", "counters = {}"},
    {"--yy", "counters.events = 'syscalls:sys_enter_lseek'"},
    {"---y", "counters.events = 'sched:sched_switch'"},
    {"--yy", "samples = {}"},
    {"--yy", "samples.off_cpu = true"},
    {"--yy", "samples.wall = true"},
    {"--yy", "waits = {}"},
    {"--yy", "waits.summary = true"},
    {"---y", "samples.event = 'sched:sched_switch'"},
    {"--yy", "events = {select.name = 'syscalls:sys_enter_lseek', user_stack = true}"},
    {"--yy", "events.select.name = 'uprobe:PROGRAM:step'"},
    {"---y", "events = {select.name = 'syscalls:sys_enter_lseek', stack = true}"},
    {"---y", "events.select.name = 'sched:sched_process_exit'"},
    {"---G", "events.select.name = 'kprobe:null_lseek'"},
    // It takes no target.
    {"---G", "events.boot = true", absl::StatusCode::kInvalidArgument},
    {"---G", "functions.functions = 'null_lseek'"},
    {"---G", "functions = {functions = 'null_lseek', graph = true, depth = 1}"},
    {"--yy", "latency.functions = 'PROGRAM:step'"},
    {"---y", "latency = {functions = 'PROGRAM:step', uretprobe = true}"},
    {"---G", "latency.functions = 'null_lseek'"},
    {"---y", "latency = {from = 'sys_enter_lseek', to = 'sys_exit_lseek'}"},
    {"--yy", "calls.functions = 'PROGRAM:step'"},
    {"---G", "calls.functions = 'null_lseek'"},
    {"--yy", "memory.method = 'timer'"},
    {"--yy", "memory.method = 'faults'"},
    {"--yy", "syscalls.stack = true"},
    {"--yy", "syscalls.summary = true"},
    {"--yy", "usage = {}"},
    {"--yy", "watch.view = 'exec'"},
    {"--yy", "watch.view = 'open'"},
    {"--yy", "watch.view = 'tcp'"},
    {"--yy", "watch.view = 'signal'"},
    {"---y", "watch.view = 'disk'"},
    {"--yy", "attachments.method = 'proc'"},
    {"---G", "attachments.stats = true"}};

// Each has a counter.
const SpecRow kTargets[] = {{"--yy", "pids = PID"},
                            {"---y", "pids = ROOTS"},
                            {"---y", "pids = [PID, ROOTS]"},
                            {"--yy", "pids = PID, children = 'all'"},
                            {"--yy", "tids = PID"},
                            {"---y", "tids = ROOTS"},
                            {"--yy", "pids = PID, cpus = 0"},
                            {"--yy", "pids = PID, from_exec = true, command = 'steady_calls'"},
                            {"---G", "all = true"},
                            {"---G", "cpus = 0"},
                            {"---G", "cgroup = '/'"},
                            // It waits for the unit to start.
                            {"---G", "unit = 'absent'"},
                            {"--yy", "name = 'tracerd-absent'"},
                            {"---y", "pod = 'absent'"},
                            {"---G", "container = 'abcdef012345'", absl::StatusCode::kNotFound}};

std::string WithSource(const std::string& source) { return "target.pids = PID\nsources." + source; }
std::string WithTarget(const std::string& target) {
  return "sources.counters.events = 'page-faults'\ntarget = {" + target + "}";
}

// The fields that the rows set in the part of the spec that `part` gives.
template <typename Part>
std::set<std::string> FieldsSet(std::span<const SpecRow> rows,
                                std::string (*complete)(const std::string&), Part part) {
  std::set<std::string> names;
  for (const SpecRow& row : rows) {
    const auto message = part(SpecOf(Filled(complete(row.toml), {{"PID", "1"}, {"ROOTS", "1"}})));
    std::vector<const google::protobuf::FieldDescriptor*> fields;
    message.GetReflection()->ListFields(message, &fields);
    for (const auto* field : fields) names.insert(field->name());
  }
  return names;
}

void ExpectRows(const Daemon& daemon, const TempDir& folder, pid_t roots,
                std::span<const SpecRow> rows, std::string (*complete)(const std::string&)) {
  for (size_t next_column = 0; const auto& [scope, user] : kScopes) {
    const size_t column = next_column++;
    if (InGuest() && user.uid != 0) continue;
    const std::string program = folder.Copy(Workload("steady_calls"), scope);
    Process target({program}, {.user = user, .interactive = true});
    ASSERT_TRUE(target.WaitForOut("ready"));
    // It need not run, and under emulation its probes would be slow.
    target.Signal(SIGSTOP);
    const auto connection = ConnectAs(user, daemon);
    for (const SpecRow& row : rows) {
      SCOPED_TRACE(fmt::format("{} in scope {}", row.toml, scope));
      const char cell = row.allowed[column];
      if ((cell == 'G') != InGuest()) continue;
      const std::string toml = Filled(
          complete(row.toml),
          {{"PID", target.pid_text()}, {"PROGRAM", program}, {"ROOTS", std::to_string(roots)}});
      const StatusOr<OpenStream> stream = OpenSession(*connection, SpecOf(toml));
      EXPECT_EQ(stream.status().code(),
                cell == '-' ? absl::StatusCode::kPermissionDenied : row.outcome)
          << stream.status();
      if (cell == '-') EXPECT_THAT(MessageOf(stream.status()), HasSubstr("scope"));
      if (stream.ok()) EXPECT_EQ(stream->header.scope(), scope);
    }
  }
}

TEST_F(Scopes, EverySource) {
  const std::set<std::string> covered =
      FieldsSet(kSources, WithSource, [](const v1::SessionSpec& spec) { return spec.sources(0); });
  const auto& kinds = *v1::SourceSpec::descriptor()->FindOneofByName("kind");
  for (int i = 0; i < kinds.field_count(); ++i) {
    EXPECT_TRUE(covered.contains(kinds.field(i)->name()))
        << "add a row for " << kinds.field(i)->name();
  }
  ExpectRows(daemon(), temp_, roots_.pid(), kSources, WithSource);
}

TEST_F(Scopes, EveryKindOfTarget) {
  const std::set<std::string> covered =
      FieldsSet(kTargets, WithTarget, [](const v1::SessionSpec& spec) { return spec.target(); });
  const auto& target = *v1::Target::descriptor();
  for (int i = 0; i < target.field_count(); ++i) {
    EXPECT_TRUE(covered.contains(target.field(i)->name()))
        << "add a row for " << target.field(i)->name();
  }
  ExpectRows(daemon(), temp_, roots_.pid(), kTargets, WithTarget);
}

// A target of many threads is served by CPU-wide events behind a BPF filter.
struct FilteredRow {
  std::string name;
  // PROGRAM is the target's.
  Args verb;
  // In the output if the caller's own work was seen.
  std::string own_work;
  int threads = Crowd::kSmallSize;
};

void PrintTo(const FilteredRow& row, std::ostream* out) { *out << row.name; }

class FilteredScopes : public DaemonTest, public testing::WithParamInterface<FilteredRow> {};

TEST_P(FilteredScopes, ShowNothingButTheCallersOwnTarget) {
  struct statvfs mount{};
  statvfs(temp_.path().c_str(), &mount);
  SKIP_IF(mount.f_flag & ST_NOSUID, "the temporary folder is mounted nosuid");
  const FilteredRow& row = GetParam();
  if (row.threads == Crowd::kSmallSize) StartDaemon({.config = Crowd::SmallFdLimit()});
  const std::string program = temp_.Copy(Workload("crowd"), "crowd");
  Args verb;
  for (const std::string& word : row.verb) verb.push_back(Filled(word, {{"PROGRAM", program}}));
  const Process another_users({program, "stranger"}, {.user = kOtherUser});
  const Process outside_the_target({program, "stranger"}, {.user = kPlainUser});
  Crowd crowd(kPlainUser, program, row.threads);

  const Outcome outcome = MeasureCrowd(daemon(), crowd, verb, [&] {
    crowd.Do("work");
    crowd.Do("run " + temp_.Copy(program, "set-uid", 04755) + " secret");
    crowd.Do("run " + temp_.Copy(program, "unreadable", 0711) + " secret");
    crowd.Do("hide");
    EXPECT_TRUE(WaitForSessions(daemon(), 0, kPlainUser));
  });
  EXPECT_EQ(OnlyRowOfType(outcome.out, "summary")["reason"], "access_lost") << outcome.err;
  EXPECT_THAT(outcome.out, HasSubstr(row.own_work)) << outcome.err;
  // On a host with other tools' programs, a late timer counts as a loss.
  if (outcome.out.find("lost_around_bpf") == std::string::npos) {
    EXPECT_THAT(RowsOfType(outcome.out, "loss"), testing::IsEmpty());
  }
  // Secret work takes far more faults than any other, and has the word in each name.
  size_t faults = 0;
  for (const Json& line : ParseJsonLines(outcome.out)) {
    EXPECT_THAT(line.dump(), testing::Not(HasSubstr("secret")));
    if (line["type"] == "memory") faults += line["samples"].get<size_t>();
    if (line["type"] == "counter") faults += line["value"].get<size_t>();
  }
  // A fork writes to the stack of each thread.
  EXPECT_LE(faults, 4 * Crowd::kPages + 2 * row.threads);
}

const FilteredRow kFilteredEverywhere[] = {{"off_cpu", {"profile", "--off-cpu"}, "open_work"}};
const FilteredRow kFilteredOnHost[] = {
    {"profile", {"profile"}, "open_work"},
    {"wall", {"profile", "--wall"}, "open_work"},
    {"why", {"why", "--view", "threads"}, "worker"},
    {"mem", {"mem", "--method", "faults"}, "open_work"},
    {"trace", {"trace", "-e", "uprobe:PROGRAM:step(text=arg2:string)"}, "in the open"},
    {"syscalls", {"syscalls", "-e", "%memory", "--stack"}, "open_work"},
    {"calls", {"calls", "PROGRAM:step"}, R"("count":50,)"},
    {"stat", {"stat", "-e", "page-faults"}, R"("counted")", 1100}};

INSTANTIATE_TEST_SUITE_P(Everywhere, FilteredScopes, testing::ValuesIn(kFilteredEverywhere),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Host, FilteredScopes, testing::ValuesIn(kFilteredOnHost),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace tracerd::rig
