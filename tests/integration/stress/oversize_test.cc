// Input past a limit is refused while the daemon's memory stays bounded, and others are served.
#include <netinet/in.h>
#include <sys/socket.h>

#include "lib/base/clock.h"
#include "lib/base/units.h"
#include "tests/integration/api_client.h"
#include "tests/integration/stress/stress.h"
#include "tests/rig/sanitizers.h"
#include "tests/support/remote.h"

namespace tracerd::rig {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using ::testing::HasSubstr;
using ::testing::StartsWith;

// Just under the limits on a request, so that it is the field's own limit that must hold.
constexpr size_t kLongText = 900'000;
constexpr int kLongList = 60'000;
constexpr uint64_t kMaxGrowthKiB = 128 << 10;

using Visit = std::function<void(const std::string& field)>;

// Makes each text in `message` long, then each list, one at a time.
void SwellEachField(Message& message, const Visit& visit) {
  const auto& fields = *message.GetReflection();
  const std::string original = message.SerializeAsString();
  for (int i = 0; i < message.GetDescriptor()->field_count(); ++i) {
    const FieldDescriptor* field = message.GetDescriptor()->field(i);
    if (field->real_containing_oneof() != nullptr && !fields.HasField(message, field)) continue;
    const auto try_and_undo = [&](std::string_view how) {
      visit(fmt::format("{} {}", how, field->full_name()));
      message.ParseFromString(original);
    };
    const auto type = field->cpp_type();
    if (type == FieldDescriptor::CPPTYPE_STRING) {
      const std::string text(kLongText, 'a');
      field->is_repeated() ? fields.AddString(&message, field, text)
                           : fields.SetString(&message, field, text);
      try_and_undo("long");
    }
    if (field->is_repeated()) {
      for (int n = 0; n < kLongList; ++n) {
        if (type == FieldDescriptor::CPPTYPE_STRING) fields.AddString(&message, field, "a");
        if (type == FieldDescriptor::CPPTYPE_UINT32) fields.AddUInt32(&message, field, 1);
        if (type == FieldDescriptor::CPPTYPE_MESSAGE) fields.AddMessage(&message, field);
      }
      try_and_undo("many");
    }
    if (type != FieldDescriptor::CPPTYPE_MESSAGE) continue;
    if (!field->is_repeated()) {
      SwellEachField(*fields.MutableMessage(&message, field), visit);
    } else if (fields.FieldSize(message, field) > 0) {
      SwellEachField(*fields.MutableRepeatedMessage(&message, field, 0), visit);
    }
    message.ParseFromString(original);
  }
}

class HostOversize : public StressTest {
 protected:
  void SetUp() override {
    StartDaemon({.config = "[http]\nlisten = '127.0.0.1:0'\n"});
    bystander_.emplace(
        daemon().CtlCommand({"trace", "-e", kLseek, "--format", "json", "-p", watched_.pid_text()}),
        ProcessOptions{.user = kOtherUser});
    ASSERT_TRUE(bystander_->WaitForOut("header"));
    peak_before_kib_ = StatusKiB(daemon().pid(), "VmHWM");
  }

  void TearDown() override {
    const uint64_t growth_kib = StatusKiB(daemon().pid(), "VmHWM") - peak_before_kib_;
    fmt::print("the daemon's peak memory grew by {}\n", FormatSize(growth_kib * kKiB));
    // A sanitizer holds freed memory back.
    if (!DaemonIsSanitized()) EXPECT_LT(growth_kib, kMaxGrowthKiB);
    watched_.CloseInput();
    EXPECT_EQ(Offsets(bystander_->Wait().out), Range(0, 10));
    EXPECT_EQ(Ctl(kPlainUser, {"stat", "--", "true"}).status, 0);
  }

  std::string Probe(const Args& args) {
    const uint64_t start_ns = NowNs();
    std::string answer = ProbeApi(kPlainUser, daemon(), args);
    fmt::print("{}, with Python's start: {}\n", args[0], FormatDuration(NowNs() - start_ns));
    return answer;
  }

  // Sends `request` with each field swollen in turn.
  void ExpectEachFieldIsLimited(std::string_view method, Message& request) {
    const auto connection = ConnectAs(kPlainUser, daemon());
    SwellEachField(request, [&](const std::string& field) {
      // Each spec has the same outer fields.
      if (!tried_.insert(fmt::format("{} {}", method, field)).second) return;
      const uint64_t start_ns = NowNs();
      const auto call = connection->Stream(method, request);
      std::string reply;
      const Status status = call->Read(reply) ? OkStatus() : call->Finish();
      slowest_ = std::max(slowest_, {NowNs() - start_ns, field});
      // A command's words are only kept for the record, and can truly be that long.
      if (field.ends_with("Target.command")) return;
      // The others only look a name up among a few; a spec's would be sought in the whole kernel.
      const bool is_unknown = method != "Run" && absl::IsNotFound(status);
      // The function tracers' lists have no limit, and are for scope host alone. So is any history
      // but the host's.
      const bool is_denied =
          (field.find("FunctionsSpec") != field.npos || field.ends_with("HistoryWindow.session")) &&
          IsPermissionDenied(status);
      EXPECT_TRUE(absl::IsInvalidArgument(status) || is_unknown || is_denied)
          << method << ", " << field << ": " << status;
    });
  }

  std::set<std::string> tried_;
  std::pair<uint64_t, std::string> slowest_;

 private:
  GatedWorkload watched_{kOtherUser, "lseek_loop", {"10"}};
  std::optional<Process> bystander_;
  uint64_t peak_before_kib_ = 0;
};

TEST_F(HostOversize, EveryTextAndListOfEveryRequest) {
  const SteadyTarget target(temp_, kPlainUser);
  const std::string step = fmt::format("functions = '{}:step'", target.program());
  // A session to compare names with.
  ASSERT_EQ(Ctl(kPlainUser, {"stat", "-p", std::to_string(target.pid()), "--detach", "one"}).status,
            0);
  const Args sources = {"counters = {}",
                        "samples = {}",
                        fmt::format("events.select.name = '{}'", kLseek),
                        "latency." + step,
                        "calls." + step,
                        "watch.view = 'exec'",
                        "memory = {}",
                        "syscalls = {}",
                        "usage = {}",
                        "waits = {}",
                        "attachments.method = 'proc'",
                        "functions.functions = 'vfs_read'"};
  ASSERT_EQ(sources.size(), v1::SourceSpec::descriptor()->FindOneofByName("kind")->field_count());
  for (const std::string& source : sources) {
    v1::RunRequest request;
    *request.mutable_spec() = SpecOf("sources." + source, target.pid());
    const Status as_it_is = OpenSession(*ConnectAs(kPlainUser, daemon()), request.spec()).status();
    ASSERT_EQ(as_it_is.ok(), !request.spec().sources(0).has_functions()) << as_it_is;
    ExpectEachFieldIsLimited("Run", request);
  }
  const auto& service = *v1::RunRequest::descriptor()->file()->FindServiceByName("Tracer");
  for (int i = 0; i < service.method_count(); ++i) {
    const std::unique_ptr<Message> request(google::protobuf::MessageFactory::generated_factory()
                                               ->GetPrototype(service.method(i)->input_type())
                                               ->New());
    ExpectEachFieldIsLimited(service.method(i)->name(), *request);
  }
  fmt::print("{} requests; the slowest answer took {} ({})\n", tried_.size(),
             FormatDuration(slowest_.first), slowest_.second);
  // Far more than a refusal takes, and far less than a search of the kernel for each name would.
  EXPECT_LT(slowest_.first, 5 * kSecond) << slowest_.second;
}

TEST_F(HostOversize, ARequestJustOverTheLimit) {
  EXPECT_THAT(Probe({"zeros", std::to_string(kMiB + 1), "NoCompression"}),
              StartsWith("RESOURCE_EXHAUSTED"));
}

TEST_F(HostOversize, AHugeRequest) {
  // The bystander's connection is the older, which gRPC would pick first to make room.
  EXPECT_THAT(Probe({"zeros", std::to_string(256 * kMiB), "NoCompression"}),
              StartsWith("RESOURCE_EXHAUSTED"));
}

TEST_F(HostOversize, ASmallRequestThatInflatesToAHugeOne) {
  EXPECT_THAT(Probe({"cut-gzip"}), HasSubstr("compression is corrupt"));
  for (const char* compression : {"Gzip", "Deflate"}) {
    EXPECT_EQ(Probe({"zeros", "100000", compression}), "OK\n");
    EXPECT_THAT(Probe({"zeros", std::to_string(144 * kMiB), compression}),
                StartsWith("RESOURCE_EXHAUSTED"));
  }
}

// Two bytes on the wire can make a whole object in memory.
TEST_F(HostOversize, ManyRequestsOfManyEmptyParts) {
  EXPECT_EQ(Probe({"empty-sources", "500000", "20"}), "RESOURCE_EXHAUSTED 20\n");
}

TEST_F(HostOversize, ManyStreamsOnOneConnection) {
  // The connection itself is the 64th.
  EXPECT_EQ(Probe({"streams", "1000"}), "OK 63\nRESOURCE_EXHAUSTED 937\n");
}

TEST_F(HostOversize, LongGrpcMetadata) {
  EXPECT_THAT(Probe({"metadata", "1000000"}), StartsWith("RESOURCE_EXHAUSTED"));
}

TEST_F(HostOversize, ATargetThatMapsCodeAtEverNewAddresses) {
  const Outcome outcome = Ctl(kPlainUser, {"profile", "-F", "4999", "--format", "json", "--",
                                           Workload("roaming_code"), "150000"});
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(outcome.out, HasSubstr("\"main\""));
}

TEST_F(HostOversize, EndlessHttpHeaders) {
  const std::string address = AddressOf(daemon(), "HTTP");
  const sockaddr_in loopback{.sin_family = AF_INET,
                             .sin_port = htons(*ParseInteger<uint16_t>(Split(address, ':').back())),
                             .sin_addr = {htonl(INADDR_LOOPBACK)}};
  const Fd client(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  ASSERT_EQ(connect(client.get(), reinterpret_cast<const sockaddr*>(&loopback), sizeof(loopback)),
            0);
  ASSERT_EQ(WriteAll(client.get(), "GET /metrics HTTP/1.1\r\n"), OkStatus());
  const std::string header = "A: " + std::string(1000, 'a') + "\r\n";
  uint64_t sent = 0;
  while (sent < 256 * kMiB && WriteAll(client.get(), header).ok()) sent += header.size();
  // All but the first few went no further than the sockets' buffers.
  EXPECT_LT(sent, 32 * kMiB);
  EXPECT_THAT(RunProgram({"curl", "-sS", "--noproxy", "*", address + "/metrics"}).out,
              HasSubstr("tracerd_build_info"));
}

}  // namespace
}  // namespace tracerd::rig
