// The perf reader against the real kernel. It runs in the test's own process, which so decides when
// the rings are drained.
#include "daemon/kernel/perf/perf_reader.h"

#include <cstring>

#include "daemon/host/cpus.h"
#include "daemon/kernel/pmu/event_spec.h"
#include "lib/stream/schema.h"
#include "tests/rig/rig.h"

namespace tracerd::rig {
namespace {

using testing::Contains;
using testing::HasSubstr;

struct Seen : PerfSink {
  using PerfSink::PerfSink;

  void OnSample(const PerfSample& sample) override {
    // After the common fields, the syscall's number and the fd.
    constexpr size_t kOffsetField = 24;
    uint64_t offset = 0;
    if (sample.raw.size() >= kOffsetField + 8) memcpy(&offset, &sample.raw[kOffsetField], 8);
    if (sample.event == 0) offsets[sample.tid].push_back(offset);
    ++by_event[sample.event];
    unflagged_disorder += sample.time_ns < last_ns && !sample.late;
    last_ns = std::max(last_ns, sample.time_ns);
    kernel_addresses += IsKernelAddress(sample.ip) + sample.kernel_chain.size();
  }
  void OnLoss(std::optional<uint64_t> count, uint64_t, uint32_t) override { lost += count.value(); }
  void OnNote(std::string_view code, std::string_view) override { notes.emplace_back(code); }

  std::map<pid_t, std::vector<uint64_t>> offsets;
  std::map<uint32_t, uint64_t> by_event;
  std::vector<std::string> notes;
  uint64_t lost = 0;
  uint64_t last_ns = 0;
  uint64_t unflagged_disorder = 0;
  uint64_t kernel_addresses = 0;
};

class PerfReaderTest : public testing::Test {
 protected:
  Process& Launch(Args command) {
    process_.emplace(
        std::move(command),
        ProcessOptions{.user = kPlainUser, .env = {"WORKLOAD_GATE=1"}, .interactive = true});
    EXPECT_TRUE(process_->WaitForOut("ready"));
    target_.kind = Target::kProcesses;
    target_.ids = {process_->pid()};
    return *process_;
  }

  PerfEventRequest Tracepoint(const std::string& name = "syscalls:sys_enter_lseek") {
    PerfEventRequest event{.name = name, .attr = ResolveEvent(caller_, name)->encodings.at(0).attr};
    event.attr.sample_period = 1;
    event.attr.sample_type = PERF_SAMPLE_RAW | PERF_SAMPLE_IP | PERF_SAMPLE_CALLCHAIN;
    return event;
  }

  Status Start(PerfRequest request) {
    ASSIGN_OR_RETURN(
        reader_, PerfReader::Open({caller_, session_, spec_, target_, quotas_, builder_, grant_},
                                  std::move(request)));
    return reader_->Start();
  }

  void DrainUntil(const std::function<bool()>& done) {
    ASSERT_TRUE(WaitUntil([&] {
      reader_->Drain(NowNs(), seen_);
      return done();
    }));
  }

  void RunToTheEnd() {
    process_->CloseInput();
    DrainUntil([&] { return !process_->Running(); });
    reader_->Stop(seen_, totals_);
  }

  Caller caller_{.uid = kPlainUser.uid, .gid = kPlainUser.uid, .scope = Scope::kOwn};
  v1::SessionSpec session_;
  v1::SourceSpec spec_;
  Target target_;
  Quotas quotas_;
  BatchBuilder builder_{0, [](const v1::Batch&, uint64_t) {}};
  v1::Grant grant_;
  v1::Totals totals_;
  Seen seen_{builder_};
  std::optional<Process> process_;
  std::unique_ptr<PerfReader> reader_;
};

TEST_F(PerfReaderTest, CoversEachThreadOnceWhileMoreAreStarting) {
  Launch({Workload("sampled_tasks"), "churn", "1000"});
  ASSERT_EQ(Start({.events = {Tracepoint()}}), OkStatus());
  RunToTheEnd();

  std::vector<uint64_t> in_order(1000);
  std::iota(in_order.begin(), in_order.end(), 0);
  EXPECT_EQ(seen_.offsets.size(), 9);
  for (const auto& [tid, offsets] : seen_.offsets) EXPECT_TRUE(offsets == in_order) << tid;
  EXPECT_EQ(seen_.lost + seen_.unflagged_disorder + seen_.kernel_addresses, 0);
}

TEST_F(PerfReaderTest, ATinyRingLosesNothingInSilence) {
  session_.mutable_buffers()->set_size_bytes(4096);
  Launch({Workload("sampled_tasks"), "churn", "5000"});
  PerfEventRequest member = Tracepoint("syscalls:sys_exit_lseek");
  member.joins_group = true;
  ASSERT_EQ(Start({.events = {Tracepoint(), member}}), OkStatus());
  RunToTheEnd();

  EXPECT_GT(seen_.lost, 0);
  EXPECT_GT(seen_.by_event[1], 0);
  EXPECT_EQ(seen_.by_event[0] + seen_.by_event[1] + seen_.lost, 2 * 9 * 5000);
}

TEST_F(PerfReaderTest, AThreadThatExitsWhileItsGroupIsOpenedIsSkipped) {
  Process leaving({"sleep", "1000"}, {.user = kPlainUser});
  Launch({Workload("lseek_loop"), "100"});
  target_.ids.push_back(leaving.pid());
  // Threads are opened in the order of their ids.
  if (leaving.pid() > process_->pid()) GTEST_SKIP() << "the pids wrapped around";
  PerfEventRequest leader = Tracepoint();
  leader.prepare = [&](int) {
    if (leaving.Running()) leaving.Stop();
    return OkStatus();
  };
  PerfEventRequest member = Tracepoint("syscalls:sys_exit_lseek");
  member.joins_group = true;
  ASSERT_EQ(Start({.events = {leader, member}}), OkStatus());
  RunToTheEnd();

  EXPECT_EQ(seen_.by_event[0], 100);
  EXPECT_EQ(seen_.by_event[1], 100);
}

TEST_F(PerfReaderTest, ARingThatIsNeverDrainedStillCountsItsLoss) {
  session_.mutable_buffers()->set_size_bytes(4096);
  Process& process = Launch({Workload("lseek_loop"), "5000"});
  ASSERT_EQ(Start({.events = {Tracepoint()}}), OkStatus());
  process.CloseInput();
  process.Wait();
  reader_->Stop(seen_, totals_);
  EXPECT_GT(seen_.lost, 4000);
  EXPECT_EQ(seen_.by_event[0] + seen_.lost, 5000);
}

TEST_F(PerfReaderTest, PausedEventsStayOffInNewThreadsAndChildren) {
  Launch({Workload("sampled_tasks"), "churn", "10"});
  ASSERT_EQ(Start({.events = {Tracepoint()}}), OkStatus());
  ASSERT_EQ(reader_->Pause(), OkStatus());
  RunToTheEnd();
  EXPECT_EQ(seen_.by_event[0] + seen_.lost, 0);
}

TEST_F(PerfReaderTest, AChildThatBecomesUndumpableIsLeftOut) {
  Process& process = Launch({Workload("sampled_tasks"), "hide"});
  ASSERT_EQ(Start({.events = {Tracepoint()}}), OkStatus());
  process.Write("g");
  DrainUntil([&] { return !seen_.notes.empty(); });
  RunToTheEnd();

  EXPECT_EQ(seen_.notes, std::vector<std::string>{"task_dropped"});
  EXPECT_THAT(seen_.offsets[process.pid()], Contains(2));
  for (const auto& [tid, offsets] : seen_.offsets) EXPECT_THAT(offsets, testing::Not(Contains(1)));
  EXPECT_EQ(totals_.values(0).name(), "withheld");
}

TEST_F(PerfReaderTest, ARefusalNamesItsLimitAndHoldsNothing) {
  QuotaLimits limits = QuotaLimits::Defaults();
  limits.own[static_cast<size_t>(Resource::kFds)] = 12;
  quotas_.SetLimits(limits);
  Launch({Workload("sampled_tasks"), "churn"});
  const PerfEventRequest event = Tracepoint();
  const size_t fds_before = ListDirectory("/proc/self/fd")->size();

  EXPECT_THAT(MessageOf(Start({.events = {event}})), HasSubstr("limits.own.fds"));
  EXPECT_EQ(ListDirectory("/proc/self/fd")->size(), fds_before);
  EXPECT_EQ(quotas_.InUse(Resource::kBuffer) + quotas_.InUse(Resource::kFds), 0);

  quotas_.SetLimits(QuotaLimits::Defaults());
  caller_.uid = caller_.gid = kOtherUser.uid;
  EXPECT_THAT(MessageOf(Start({.events = {event}})), HasSubstr("another user"));
}

TEST_F(PerfReaderTest, DefaultRingsShrinkToTheQuotaAndSaySo) {
  QuotaLimits limits = QuotaLimits::Defaults();
  const uint64_t allowed = PossibleCpus().size() * 128 * kKiB;
  limits.own[static_cast<size_t>(Resource::kBuffer)] = allowed;
  quotas_.SetLimits(limits);
  Launch({Workload("lseek_loop"), "1"});
  ASSERT_EQ(Start({.events = {Tracepoint()}}), OkStatus());
  EXPECT_LE(FindNumber(grant_.properties(), "buffer_bytes").value(), allowed);
  EXPECT_EQ(grant_.notes(0).code(), "smaller_buffers");
}

using GuestPerfReaderTest = PerfReaderTest;

TEST_F(GuestPerfReaderTest, CpuWideEventsAreKeptToTheTarget) {
  caller_ = {.uid = 0, .gid = 0, .scope = Scope::kHost};
  Launch({Workload("sampled_tasks"), "churn", "100"});
  ASSERT_EQ(Start({.events = {Tracepoint()}, .cpu_wide = true}), OkStatus());
  RunProgram({Workload("lseek_loop"), "100"});
  RunToTheEnd();
  EXPECT_EQ(FindProperty(grant_.properties(), "attach"), "cpu");
  EXPECT_EQ(seen_.offsets.size(), 9);
  EXPECT_EQ(seen_.by_event[0], 900);
}

}  // namespace
}  // namespace tracerd::rig
