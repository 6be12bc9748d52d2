// Stops real programs with ptrace, and gives each stop's registers and stack both to the Symbolizer
// and to libdwfl's unwinder.
#include <elf.h>
#include <elfutils/libdwfl.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>

#include "daemon/stacks/symbolizer.h"
#include "daemon/tasks/mapped_files.h"
#include "lib/binary/bytes.h"
#include "tests/rig/rig.h"

namespace tracerd::rig {
namespace {

constexpr size_t kStackBytes = 256 * 1024;
constexpr size_t kMaxFrames = 1024;
using Addresses = std::vector<uint64_t>;

struct Stop {
  ThreadState thread;
  std::string stack;
};

// Pages past the end of the stack cut the read short.
Stop ReadStop(pid_t pid) {
  user_regs_struct r{};
  iovec registers{&r, sizeof(r)};
  EXPECT_EQ(ptrace(PTRACE_GETREGSET, pid, NT_PRSTATUS, &registers), 0);
#if defined(__x86_64__)
  const Addresses values = {r.rax, r.rdx, r.rcx, r.rbx, r.rsi, r.rdi, r.rbp, r.rsp, r.r8,
                            r.r9,  r.r10, r.r11, r.r12, r.r13, r.r14, r.r15, r.rip};
#else
  Addresses values(std::begin(r.regs), std::end(r.regs));
  values.insert(values.end(), {r.sp, r.pc});
#endif
  Stop stop{.thread = {.architecture = &HostArchitecture()}, .stack = std::string(kStackBytes, 0)};
  for (size_t i = 0; i < values.size(); ++i) stop.thread.registers.Set(i, values[i]);
  const iovec local{stop.stack.data(), kStackBytes};
  const iovec remote{reinterpret_cast<void*>(values[HostArchitecture().stack_pointer]),
                     kStackBytes};
  stop.stack.resize(std::max<ssize_t>(process_vm_readv(pid, &local, 1, &remote, 1, 0), 0));
  return stop;
}

class LibdwUnwinder {
 public:
  explicit LibdwUnwinder(pid_t pid) : pid_(pid), dwfl_(dwfl_begin(&kFiles), dwfl_end) {
    EXPECT_EQ(dwfl_linux_proc_report(dwfl_.get(), pid), 0);
    dwfl_report_end(dwfl_.get(), nullptr, nullptr);
    EXPECT_TRUE(dwfl_attach_state(dwfl_.get(), nullptr, pid, &kThread, this));
  }

  // Empty unless it reached the outermost frame.
  Addresses Unwind(const Stop& stop) {
    stop_ = &stop;
    Addresses addresses;
    if (dwfl_getthread_frames(dwfl_.get(), pid_, AddFrame, &addresses) != 0) addresses.clear();
    return addresses;
  }

 private:
  static int AddFrame(Dwfl_Frame* frame, void* out) {
    Dwarf_Addr pc = 0;
    bool interrupted = false;
    auto& addresses = *static_cast<Addresses*>(out);
    if (!dwfl_frame_pc(frame, &pc, &interrupted)) return DWARF_CB_ABORT;
    addresses.push_back(pc);
    return addresses.size() < kMaxFrames ? DWARF_CB_OK : DWARF_CB_ABORT;
  }
  static pid_t NextThread(Dwfl* /*dwfl*/, void* self, void** thread) {
    return std::exchange(*thread, self) == nullptr ? static_cast<LibdwUnwinder*>(self)->pid_ : 0;
  }
  static bool ReadWord(Dwfl* /*dwfl*/, Dwarf_Addr address, Dwarf_Word* word, void* self) {
    const Stop& stop = *static_cast<LibdwUnwinder*>(self)->stop_;
    const uint64_t offset = address - stop.thread.registers.get(HostArchitecture().stack_pointer);
    *word = LoadAt<uint64_t>(stop.stack, offset);
    return offset < stop.stack.size();
  }
  static bool SetRegisters(Dwfl_Thread* thread, void* self) {
    const Registers& registers = static_cast<LibdwUnwinder*>(self)->stop_->thread.registers;
    for (Dwarf_Word value, i = 0; i < 32 && registers.has(i); ++i) {
      dwfl_thread_state_registers(thread, static_cast<int>(i), 1, &(value = registers.get(i)));
    }
    dwfl_thread_state_register_pc(thread, registers.get(HostArchitecture().program_counter));
    return true;
  }
  static int NoDebugFile(Dwfl_Module*, void**, const char*, Dwarf_Addr, const char*, const char*,
                         GElf_Word, char**) {
    return -1;
  }

  static constexpr Dwfl_Callbacks kFiles = {.find_elf = dwfl_linux_proc_find_elf,
                                            .find_debuginfo = NoDebugFile};
  static constexpr Dwfl_Thread_Callbacks kThread = {
      .next_thread = NextThread, .memory_read = ReadWord, .set_initial_registers = SetRegisters};

  pid_t pid_;
  std::unique_ptr<Dwfl, void (*)(Dwfl*)> dwfl_;
  const Stop* stop_ = nullptr;
};

struct Tally {
  int stops = 0;
  int complete = 0;
  // Of the stops that libdw unwinds to the same outermost frame.
  int compared = 0;
  int equal = 0;
  size_t deepest = 0;
  // Where the other stacks ended, and how many.
  std::map<std::string, int> dead_ends;
};

class Tracee {
 public:
  explicit Tracee(pid_t pid) : pid_(pid) {
    EXPECT_EQ(ptrace(PTRACE_SEIZE, pid, 0, PTRACE_O_TRACEEXIT), 0);
  }
  ~Tracee() {
    // Only a stopped process can be let go.
    while (ptrace(PTRACE_DETACH, pid_, 0, 0) != 0 && ptrace(PTRACE_INTERRUPT, pid_, 0, 0) == 0)
      Wait();
  }

  // Each is false once the process is about to exit.
  bool Interrupt() { return ptrace(PTRACE_INTERRUPT, pid_, 0, 0) == 0 && Wait(); }
  bool Step() { return ptrace(PTRACE_SINGLESTEP, pid_, 0, signal_) == 0 && Wait(); }
  void Continue() const { ptrace(PTRACE_CONT, pid_, 0, signal_); }

  void ReadMappings() {
    std::string maps = Contents(fmt::format("/proc/{}/maps", pid_));
    std::vector<MappingReport> reports = ParseProcMaps(maps);
    std::erase_if(reports, [](const auto& report) { return (report.protection & PROT_EXEC) == 0; });
    if (reports.size() == code_.size()) return;
    code_.clear();
    for (const MappingReport& report : reports) {
      const std::string path(report.path);
      code_.push_back({report.start, report.end, report.file_offset, path,
                       path == "[vdso]" ? symbolizer_.Vdso()
                                        : symbolizer_.AddFile(Open(path).value_or(Fd()), path)});
    }
    libdw_.emplace(pid_);
  }

  void Compare(Tally& tally) {
    const Stop stop = ReadStop(pid_);
    Addresses ours;
    StackSample sample{
        .thread = stop.thread, .stack = stop.stack, .find_code = [&](uint64_t address) {
          ours.push_back(address);
          return FindCode(address);
        }};
    symbolizer_.Resolve({&sample, 1});
    ++tally.stops;
    tally.deepest = std::max(tally.deepest, ours.size());
    if (sample.end != v1::Stack::COMPLETE) {
      ++tally.dead_ends[fmt::format("{} at {}", v1::Stack::End_Name(sample.end),
                                    Place(ours.back()))];
      return;
    }
    ++tally.complete;
    // Ours are less one for a call, and libdw's are not.
    const auto same = [](uint64_t mine, uint64_t theirs) { return theirs - mine <= 1; };
    const Addresses theirs = libdw_->Unwind(stop);
    if (theirs.empty() || !same(ours.back(), theirs.back())) return;
    ++tally.compared;
    tally.equal += std::ranges::equal(ours, theirs, same);
  }

 private:
  struct Code {
    uint64_t start, end, offset;
    std::string path;
    CodeFileRef file;
  };

  const Code* CodeAt(uint64_t address) const {
    const auto found = std::ranges::find_if(
        code_, [address](const Code& code) { return address >= code.start && address < code.end; });
    return found == code_.end() ? nullptr : &*found;
  }

  std::string Place(uint64_t address) const {
    const Code* code = CodeAt(address);
    if (code == nullptr) return fmt::format("{:#x}", address);
    return fmt::format("{}+{:#x}", code->path, FindCode(address).offset);
  }

  CodeAddress FindCode(uint64_t address) const {
    const Code* code = CodeAt(address);
    if (code == nullptr) return {};
    return {code->file.get(), address - code->start + code->offset};
  }

  bool Wait() {
    int status = 0;
    if (waitpid(pid_, &status, __WALL) != pid_ || !WIFSTOPPED(status)) return false;
    signal_ = WSTOPSIG(status) == SIGTRAP ? 0 : WSTOPSIG(status);
    return status >> 16 != PTRACE_EVENT_EXIT;
  }

  pid_t pid_;
  intptr_t signal_ = 0;
  Symbolizer symbolizer_{Caller{.uid = 0, .gid = 0, .scope = Scope::kHost}, {.lines = false}};
  std::vector<Code> code_;
  std::optional<LibdwUnwinder> libdw_;
};

void Record(const Tally& tally) {
  fmt::print("{} stops, {} complete, {} of {} equal to libdw's, {} frames at most\n", tally.stops,
             tally.complete, tally.equal, tally.compared, tally.deepest);
  for (const auto& [place, count] : tally.dead_ends) fmt::print("{} ended as {}\n", count, place);
}

// Stops it after each millisecond or so of its own running, however loaded the machine is.
void ExpectAgreement(pid_t pid) {
  clockid_t clock = 0;
  ASSERT_EQ(clock_getcpuclockid(pid, &clock), 0);
  Tally tally;
  Tracee tracee(pid);
  // The start runs the dynamic loader and constructors, a few of which nothing describes.
  for (uint64_t next_ns = 50 * kMillisecond; tally.stops < 1000; tracee.Continue()) {
    const uint64_t give_up_ns = NowNs() + 10 * kSecond;
    while (ClockNs(clock) < next_ns && NowNs() < give_up_ns) usleep(200);
    if (!tracee.Interrupt()) break;
    next_ns = ClockNs(clock) + kMillisecond;
    tracee.ReadMappings();
    tracee.Compare(tally);
  }
  Record(tally);
  ASSERT_GE(tally.stops, 100);
  EXPECT_GE(tally.complete, tally.stops * 0.99);
  EXPECT_GE(tally.compared, tally.stops * 0.9);
  // In assembly without tables, such as GMP's, each has its own way to go on.
  EXPECT_GE(tally.equal, tally.compared * 0.99);
}

class HostUnwindEveryInstruction : public testing::TestWithParam<std::string> {};
INSTANTIATE_TEST_SUITE_P(, HostUnwindEveryInstruction,
                         testing::Values("stack_shapes", "stack_shapes_fp", "stack_shapes_lld",
                                         "stack_shapes_mold", "stack_shapes_debug_frame"),
                         [](const auto& info) { return info.param; });

// Through prologues, epilogues, PLT stubs, lazy binding, the vdso, a signal handler and clone.
TEST_P(HostUnwindEveryInstruction, ReachesTheEntryPointAsLibdwDoes) {
  Process program({Workload(GetParam()), "tour", "600000"},
                  {.env = {"WORKLOAD_GATE=1"}, .interactive = true});
  ASSERT_TRUE(program.WaitForOut("ready"));
  Tally tally;
  {
    Tracee tracee(program.pid());
    ASSERT_TRUE(tracee.Interrupt());
    program.CloseInput();
    tracee.ReadMappings();
    while (tally.stops < 12000 && tracee.Step()) tracee.Compare(tally);
  }
  Record(tally);
  EXPECT_EQ(tally.stops, 12000);
  const bool on_arm64 = &HostArchitecture() == &kArm64;
  // There clang, which builds the variant for lld, describes outer's frame three instructions
  // early.
  EXPECT_GE(tally.complete, tally.stops - (on_arm64 && GetParam().ends_with("lld") ? 24 : 0));
  // There libdw loses its way in lazy binding and in the signal handler.
  EXPECT_GT(tally.compared, tally.stops * (on_arm64 ? 0.5 : 0.9));
  EXPECT_EQ(tally.equal, tally.compared);
}

TEST(HostUnwind, DebiansCompilerAgreesWithLibdw) {
  const TempDir temp;
  const std::string source = temp.Path("heavy.ii");
  ASSERT_EQ(RunProgram({"g++", "-E", "-o", source,
                        temp.Write("heavy.cc",
                                   "#include <regex>\n"
                                   "bool f(char* a, wchar_t* b) { return regex_match(a, "
                                   "std::regex(a)) && regex_match(b, std::wregex(b)); }\n")})
                .status,
            0);
  const std::string compiler(Trim(RunProgram({"g++", "-print-prog-name=cc1plus"}).out));
  const Process program({compiler, "-quiet", "-O2", "-fpreprocessed", source, "-o", "/dev/null"});
  ExpectAgreement(program.pid());
}

TEST(HostUnwind, DebiansPythonAgreesWithLibdw) {
  const Process program({"/usr/bin/python3", "-c",
                         "import json, re, zlib\n"
                         "while True:\n"
                         "  text = json.dumps([{str(i): [i] * 9} for i in range(999)], indent=1)\n"
                         "  zlib.compress(re.sub('[0-9]+', lambda m: m[0][::-1], text).encode())\n"
                         "  sorted(json.loads(text), key=repr)\n"});
  ExpectAgreement(program.pid());
}

}  // namespace
}  // namespace tracerd::rig
