// What a perf ring holds: samples, and the records that tell of tasks and mappings.
#include <linux/perf_event.h>
#include <sys/mman.h>

#include "daemon/kernel/perf/side_band.h"
#include "lib/binary/bytes.h"
#include "lib/binary/unwinder.h"
#include "lib/perf/perf_sample.h"
#include "tests/fuzz/checks.h"
#include "tests/fuzz/input.h"
#include "tests/fuzz/parser.h"

namespace tracerd::fuzz {
namespace {

// Beyond any pid_max, so that no input can name a real task.
constexpr pid_t kFirstPid = 5'000'000;
constexpr pid_t kPids = 4;

std::string_view AsBytes(std::span<const uint64_t> words) {
  return {reinterpret_cast<const char*>(words.data()), words.size_bytes()};
}

std::string Header(uint32_t type, uint16_t misc = 0) {
  return BytesOf(perf_event_header{type, misc, 0});
}

// What decides a sample's layout. The record follows it.
struct Layout {
  uint64_t sample_type, read_format, user_registers, interrupt_registers;
};

bool ReadSample(std::string_view input) {
  const auto layout = LoadAt<Layout>(input, 0);
  perf_event_attr attr{};
  attr.sample_type = layout.sample_type & (PERF_SAMPLE_MAX - 1) & ~kUnparsedSampleFields;
  attr.read_format = layout.read_format;
  attr.sample_regs_user = layout.user_registers;
  attr.sample_regs_intr = layout.interrupt_registers;
  std::vector<uint64_t> record = WordsOf(input.substr(std::min(input.size(), sizeof(layout))));

  PerfSample sample;
  if (!ParseSample(attr, record, sample)) return false;
  size_t viewed = 0;
  for (const std::string_view view :
       {AsBytes(sample.read), AsBytes(sample.kernel_chain), AsBytes(sample.user_chain), sample.raw,
        AsBytes(sample.user_registers), sample.user_stack, AsBytes(sample.interrupt_registers)}) {
    RequireInside(view, AsBytes(record));
    viewed += view.size();
  }
  Require(viewed < record.size() * 8, "no two fields share bytes");

  const ThreadState thread =
      ThreadState::FromPerf(sample.user_abi, attr.sample_regs_user, sample.user_registers.data());
  if (thread.architecture != nullptr) {
    Unwinder unwinder(thread, sample.user_stack);
    for (size_t depth = 0; unwinder.StepByFramePointer() == UnwindStep::kMoved; ++depth) {
      Require(depth < sample.user_stack.size(), "a chain of frame pointers ends");
    }
  }

  const auto scalars = [](const PerfSample& s) {
    return std::tuple(s.ip, s.tid, s.time_ns, s.period, s.weight, s.cgroup);
  };
  record.push_back(UINT64_MAX);
  PerfSample longer;
  Require(ParseSample(attr, record, longer) && scalars(longer) == scalars(sample),
          "fields that a later kernel appends change nothing");
  return true;
}

Seeds SampleSeeds() {
  constexpr uint64_t kUsual = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME;
  const std::string start = Header(PERF_RECORD_SAMPLE) + Packed<uint64_t>({0x1000, 10, 500});
  const auto seed = [&](Layout layout, std::initializer_list<uint64_t> rest) {
    layout.sample_type |= kUsual;
    return BytesOf(layout) + start + Packed(rest);
  };
  std::string registers;
  for (int i = 0; i < std::popcount(UnwindRegisterMask()); ++i) registers += BytesOf(0x7000UL);
  return {seed({PERF_SAMPLE_CALLCHAIN}, {5, PERF_CONTEXT_KERNEL, 10, 11, PERF_CONTEXT_USER, 12}),
          seed({PERF_SAMPLE_RAW | PERF_SAMPLE_CPU}, {1, 12, 0}),
          seed({PERF_SAMPLE_READ, PERF_FORMAT_GROUP | PERF_FORMAT_LOST}, {2, 5, 0, 6, 0}),
          seed({PERF_SAMPLE_WEIGHT | PERF_SAMPLE_REGS_INTR | PERF_SAMPLE_PHYS_ADDR, 0, 0, 1},
               {31, PERF_SAMPLE_REGS_ABI_64, 34, 35}),
          seed({PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER, 0, UnwindRegisterMask()},
               {PERF_SAMPLE_REGS_ABI_64}) +
              registers + Packed<uint64_t>({32, 0x7010, 0x2000, 0, 0x3000, 32})};
}

// The task table looks ids up in /proc, and opens the file of a mapping that is code.
void KeepOffTheMachine(std::vector<uint64_t>& record) {
  if (record.empty()) return;
  const uint32_t type = HeaderOf(record).type;
  const size_t id_words = type == PERF_RECORD_FORK || type == PERF_RECORD_EXIT ? 2 : 1;
  for (size_t i = 1; i <= id_words && i < record.size(); ++i) {
    auto ids = std::bit_cast<std::array<pid_t, 2>>(record[i]);
    for (pid_t& id : ids) id = id > 0 ? kFirstPid + id % kPids : id;
    record[i] = std::bit_cast<uint64_t>(ids);
  }
  if (type == PERF_RECORD_MMAP2 && record.size() > 8) record[8] &= ~uint64_t{PROT_EXEC};
}

void RequireDisjoint(const AddressSpace& space) {
  uint64_t end = 0;
  for (const Mapping& mapping : space.List()) {
    Require(mapping.start >= end && mapping.end > mapping.start, "mappings are sorted and apart");
    const Mapping* found = space.Find(mapping.end - 1);
    Require(found != nullptr && found->start == mapping.start, "a mapping is found");
    end = mapping.end;
  }
}

bool ReadSideBand(std::string_view input) {
  const Caller root{.uid = 0, .scope = Scope::kHost};
  TaskTable tasks(root, TaskTable::kAllMappings);
  SideBand side_band(tasks);
  const Parts parts(input);
  for (size_t i = 0; i < parts.size(); ++i) {
    std::vector<uint64_t> record = WordsOf(parts[i]);
    KeepOffTheMachine(record);
    side_band.Add(record);
  }
  const bool accepted = side_band.size() != 0;
  for (uint64_t time_ns = 0; side_band.size() != 0;) {
    const TaskChange change = side_band.ApplyNext();
    Require(std::exchange(time_ns, change.time_ns) <= change.time_ns, "changes are in time order");
    if (change.kind == TaskChange::kLost) continue;
    const std::string comm = tasks.Find(change.tid, change.pid).comm();
    if (change.kind == TaskChange::kComm) RequireSame(comm, change.comm);
    RequireDisjoint(*tasks.Space(change.pid));
    Require(tasks.processes() <= tasks.threads(), "a process goes with its last thread");
  }
  return accepted;
}

Seeds SideBandSeeds() {
  const auto ids = [](pid_t first, pid_t second) { return Packed<pid_t>({first, second}); };
  const auto mapping = [&](uint64_t start, uint64_t length, std::string path) {
    path.resize(24);
    return Header(PERF_RECORD_MMAP2) + ids(1, 1) +
           Packed<uint64_t>({start, length, 0x500, 8, 42, 0, PROT_READ}) + path + BytesOf(20UL);
  };
  const std::string exec =
      Header(PERF_RECORD_COMM, PERF_RECORD_MISC_COMM_EXEC) + ids(1, 1) + "a name!!" + BytesOf(10UL);
  const std::string fork = Header(PERF_RECORD_FORK) + ids(2, 1) + ids(2, 1) + BytesOf(30UL);
  return {Parts::Join({exec, mapping(0x1000, 0x3000, "/no/such lib (deleted)"),
                       mapping(0x2000, 0x1000, "//anon"), fork}),
          Parts::Join({fork, Header(PERF_RECORD_COMM) + ids(2, 3) + "renamed!" + BytesOf(35UL),
                       Header(PERF_RECORD_EXIT) + ids(2, 1) + ids(2, 1) + BytesOf(40UL),
                       Header(PERF_RECORD_LOST) + Packed<uint64_t>({7, 3, 50})})};
}

bool ReadProcMaps(std::string_view input) {
  const Caller root{.uid = 0, .scope = Scope::kHost};
  MappedFiles files(root);
  AddressSpace space(kFirstPid, nullptr);
  for (const MappingReport& report : ParseProcMaps(input)) {
    RequireInside(report.path, input);
    space.Map(files.Resolve(report, {.pid = kFirstPid}, /*open_now=*/false));
    if (report.start >= report.end) continue;
    const Mapping* mapping = space.Find(report.start);
    Require(mapping != nullptr && mapping->end == report.end &&
                mapping->file_offset == report.file_offset,
            "the last mapping replaces what it overlaps");
  }
  RequireDisjoint(space);
  return space.size() != 0;
}

Seeds ProcMapsSeeds() {
  return {
      "1000-5000 r-xp 00002000 fe:01 42     /bin/app (deleted)\n"
      "2000-3000 rw-p 00000000 00:00 0 \n7000-8000 r-xp 00000000 00:00 0    [vdso]\n"};
}

const Registered<Parser> kSamples(
    {.target = "perf_records", .name = "samples", .seeds = SampleSeeds, .run = ReadSample});
const Registered<Parser> kSideBand(
    {.target = "perf_records", .name = "side_band", .seeds = SideBandSeeds, .run = ReadSideBand});
const Registered<Parser> kProcMaps({.target = "perf_records",
                                    .name = "proc_maps",
                                    .seeds = ProcMapsSeeds,
                                    .words = "[vdso] //anon /dev/zero /SYSV ffffffffffffffff",
                                    .run = ReadProcMaps});

}  // namespace
}  // namespace tracerd::fuzz
