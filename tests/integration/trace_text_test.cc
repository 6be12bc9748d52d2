// Our text against the kernel's own, for the same records.
#include <unistd.h>

#include "daemon/kernel/events/event_decoder.h"
#include "daemon/kernel/tracefs/tracepoints.h"
#include "lib/stream/reader.h"
#include "lib/tracefmt/print_plan.h"
#include "tests/rig/rig.h"
#include "tests/support/kernel_state.h"

namespace tracerd::rig {
namespace {

using testing::IsSupersetOf;

// A line without the task's name, which the kernel looks up only when it prints.
std::string_view WithoutComm(std::string_view line) {
  return line.size() > 26 && line[16] == '-' ? line.substr(16) : line;
}

// "sched_switch" or "sys_read(" from a line.
std::string EventOf(std::string_view line) {
  line.remove_prefix(line.find(": ", 26) + 2);
  const size_t end = line.find_first_of(":( ");
  return std::string(line.substr(0, end + (end < line.size() && line[end] == '(')));
}

// With hash-ptr off, 6.1 prints nothing for "%s".
bool KernelHashesPointers() {
  static const bool hashes = !KernelAtLeast(6, 12);
  return hashes;
}

// Equal, but for hashed pointers and for the address of a `struct page`, which we lack.
bool Matches(std::string_view ours, std::string_view kernels) {
  constexpr std::string_view kUnknown = "(____ptrval____)";
  // We escape what some other task may have put in its name.
  if (ours.find("\\x") != std::string_view::npos) return true;
  if (ours.size() != kernels.size()) return false;
  for (size_t i = 0; i < ours.size(); ++i) {
    const std::string_view word = kernels.substr(i, kUnknown.size());
    const bool hashed = word == kUnknown || (word.size() == kUnknown.size() &&
                                             ParseInteger<uint32_t>(word, 16).has_value());
    if (ours.substr(i).starts_with(kUnknown) || (hashed && KernelHashesPointers())) {
      i += kUnknown.size() - 1;
    } else if (ours[i] != kernels[i]) {
      return false;
    }
  }
  return true;
}

class KernelTextTest : public DaemonTest {
 protected:
  // Holds the daemon while `workload` runs, so that the records can first be read as the kernel's
  // text, which leaves them in the buffer.
  void Record(Args trace, Args workload) {
    ASSERT_TRUE(WaitUntil([&] { return TracefsObjectsOf(daemon().pid()).empty(); }));
    Process target(std::move(workload), {.env = {"WORKLOAD_GATE=1"}, .interactive = true});
    ASSERT_TRUE(target.WaitForOut("ready"));
    trace.insert(trace.begin(), {"trace", "--buffer-size", "16M"});
    if (std::ranges::count(trace, "-a") == 0) trace.insert(trace.end(), {"-p", target.pid_text()});
    Process client = StartCtl(kRoot, trace);
    ASSERT_TRUE(client.WaitForOut("FUNCTION"));
    const std::string instance = RecordingInstance();
    ASSERT_NE(instance, "");

    daemon().process().Signal(SIGSTOP);
    EXPECT_TRUE(WaitUntil([&] { return DaemonIsStopped(); }));
    EXPECT_EQ(WriteFile(instance + "/options/hash-ptr", KernelHashesPointers() ? "1" : "0"),
              OkStatus());
    EXPECT_EQ(WriteFile(instance + "/trace", ""), OkStatus());
    target.CloseInput();
    const Outcome work = target.Wait();
    EXPECT_EQ(WriteFile(instance + "/tracing_on", "0"), OkStatus());
    kernels_ = Contents(instance + "/trace");
    daemon().process().Signal(SIGCONT);
    ASSERT_EQ(work.status, 0) << work;
    const Outcome outcome = client.Stop();
    ASSERT_EQ(outcome.status, 0) << outcome.err;
    ours_ = outcome.out;
  }

  // Returns the events that were compared, and fails on any line of the kernel's that we lack.
  std::set<std::string> Compare(const std::set<std::string>& plain_events = {}) {
    // By thread, CPU, flags and time.
    const auto key = [](std::string_view line) { return line.substr(0, line.find(": ")); };
    std::unordered_multimap<std::string_view, std::string_view> ours;
    for (const std::string_view line : Lines(ours_)) {
      ours.emplace(key(WithoutComm(line)), WithoutComm(line));
    }
    std::set<std::string> compared, reported;
    for (const std::string_view whole : Lines(kernels_)) {
      const std::string_view line = WithoutComm(whole);
      if (line == whole) continue;
      const std::string event = EventOf(whole);
      if (plain_events.contains(event)) continue;
      compared.insert(event);
      const auto [first, last] = ours.equal_range(key(line));
      const bool found = std::any_of(first, last, [&](const auto& entry) {
        return entry.second == line || Matches(entry.second, line);
      });
      if (!found && reported.insert(event).second && reported.size() < 20) {
        ADD_FAILURE() << "kernel: " << line << "\nours:   " << (first == last ? "" : first->second);
      }
    }
    return compared;
  }

  std::string ours_, kernels_;

 private:
  // A source may have further instances, for its own bookkeeping.
  std::string RecordingInstance() {
    std::string best;
    uint64_t max_kib = 0;
    const std::vector<std::string> names = ListDirectory(TracefsPath("instances")).value();
    for (const std::string& name : names) {
      if (!name.starts_with(fmt::format("tracerd_{}_", daemon().pid()))) continue;
      const std::string path = TracefsPath("instances/" + name);
      const uint64_t kib = std::stoull(Contents(path + "/buffer_total_size_kb"));
      if (kib > max_kib) std::tie(best, max_kib) = std::pair(path, kib);
    }
    return best;
  }

  bool DaemonIsStopped() {
    const std::string tasks = fmt::format("/proc/{}/task", daemon().pid());
    return std::ranges::all_of(ListDirectory(tasks).value(), [&](const std::string& tid) {
      return ReadFile(fmt::format("{}/{}/stat", tasks, tid)).value_or(") T ").find(") T ") !=
             std::string::npos;
    });
  }
};

// Compiles the plan of each of the running kernel's events, and prints an empty record with it.
class Fallbacks : public Consumer {
 public:
  Fallbacks() {
    StreamReader reader(*this);
    v1::StreamMessage message;
    message.mutable_header()->mutable_spec()->add_sources();
    EXPECT_EQ(reader.Add(0, message), OkStatus());
    BatchBuilder builder(0, [&](const v1::Batch& batch, uint64_t) {
      *message.mutable_batch() = batch;
      EXPECT_EQ(reader.Add(0, message), OkStatus());
    });
    EventDecoder decoder(builder, {});
    const Task task;
    const std::vector<Tracepoint> tracepoints = AllTracepoints().value();
    for (const Tracepoint& tracepoint : tracepoints) {
      const StatusOr<EventFormat> format = LoadEventFormat(tracepoint);
      EXPECT_EQ(format.status(), OkStatus()) << tracepoint.name();
      if (!format.ok()) continue;
      ++formats;
      decoder.Decode(decoder.AddEvent(tracepoint.name(), *format), {.time_ns = 1, .task = task},
                     "");
      builder.FlushIfFull();
    }
    builder.Flush(0);
    EXPECT_EQ(reader.Finish(), OkStatus());
  }

  void OnRows(const Rows& rows) override {
    PrintPlan plan(rows.schema, {});
    Output out;
    plan.Write(out, {rows, rows.begin});
    printed += !out.contents().empty();
    if (!plan.fallback_reason().empty()) reasons[rows.schema.name()] = plan.fallback_reason();
  }

  size_t formats = 0, printed = 0;
  std::map<std::string, std::string> reasons;
};

// docs/trace-output.md counts what this prints.
std::set<std::string> CheckEveryFormat() {
  const Fallbacks fallbacks;
  std::set<std::string> events;
  for (const auto& [name, reason] : fallbacks.reasons) {
    fmt::print("plain fields: {}: {}\n", name, reason);
    events.insert(name.substr(name.find(':') + 1));
  }
  fmt::print("{} of {} events print as plain fields\n", events.size(), fallbacks.formats);
  EXPECT_GT(fallbacks.formats, 500);
  EXPECT_EQ(fallbacks.printed, fallbacks.formats);
  EXPECT_LT(events.size(), fallbacks.formats / 25);
  return events;
}

using HostKernelText = KernelTextTest;
using GuestKernelText = KernelTextTest;

TEST_F(HostKernelText, EveryFormatLoadsAndOurOwnProcessPrintsTheSame) {
  const std::set<std::string> plain_events = CheckEveryFormat();
  ASSERT_NO_FATAL_FAILURE(
      Record({"-e", "syscalls:*,sched:*,signal:*"}, {Workload("many_events"), temp_.path()}));
  const std::set<std::string> compared = Compare(plain_events);
  fmt::print("{} events compared\n", compared.size());
  EXPECT_THAT(compared, IsSupersetOf({"sys_write(", "sys_write", "sched_switch"}));

  // A call with a path goes through the instance only under a filter that needs the kernel.
  ASSERT_NO_FATAL_FAILURE(
      Record({"-e", "syscalls:sys_enter_openat", "--filter", R"(filename.ustring != "none")"},
             {Workload("many_events"), temp_.path()}));
  EXPECT_THAT(Compare(), IsSupersetOf({"sys_openat("}));
}

TEST_F(GuestKernelText, EveryFormatLoadsAndEveryEventPrintsTheSame) {
  SKIP_UNLESS(KernelAtLeast(5, 12), "before Linux 5.12, the oracle needs the option hash-ptr");
  const std::string disk = temp_.Path("disk");
  const Outcome mounted = RunProgram(
      {"sh", "-ec", "mkfs.ext4 -qF /dev/vda 8M; mkdir \"$0\"; mount /dev/vda \"$0\"", disk});
  ASSERT_EQ(mounted.status, 0) << mounted;
  const std::set<std::string> plain_events = CheckEveryFormat();
  Record({"-e", "*:*", "-a"}, {Workload("many_events"), disk});
  EXPECT_EQ(RunProgram({"umount", disk}).status, 0);

  const std::set<std::string> compared = Compare(plain_events);
  const auto syscalls = std::ranges::count_if(
      compared, [](const std::string& event) { return event.starts_with("sys_"); });
  fmt::print("{} events compared, {} of them system calls, in {} lines\n", compared.size(),
             syscalls, std::ranges::count(kernels_, '\n'));
  EXPECT_GE(compared.size(), 150);
  EXPECT_THAT(compared, IsSupersetOf({"sched_switch", "kmalloc", "softirq_entry",
                                      "irq_handler_entry", "hrtimer_start", "timer_start",
                                      "workqueue_queue_work", "block_rq_issue", "net_dev_queue",
                                      "inet_sock_set_state", "sys_lseek(", "sys_lseek"}));
#if defined(__x86_64__)
  // On arm64 its format does arithmetic on a pointer to a struct, so it prints as plain fields.
  EXPECT_TRUE(compared.contains("mm_page_alloc"));
#endif
}

TEST_F(GuestKernelText, FunctionsPrintTheSame) {
  SKIP_UNLESS(KernelAtLeast(5, 12), "before Linux 5.12, the oracle needs the option hash-ptr");
  ASSERT_NO_FATAL_FAILURE(Record({"--function", "vfs_*"}, {Workload("many_events"), temp_.path()}));
  EXPECT_THAT(Compare(), IsSupersetOf({"vfs_write", "vfs_rename"}));
  const auto titles = [](std::string_view text) {
    const size_t start = text.find("#\n#        ");
    return text.substr(start, text.find("|\n ") - start);
  };
  EXPECT_EQ(titles(ours_), titles(kernels_));
  EXPECT_THAT(ours_, testing::HasSubstr("\n     many_events-"));
}

}  // namespace
}  // namespace tracerd::rig
