// What a caller writes to choose events: lists as for `perf stat -e`, probes, and filters.
#include "daemon/kernel/pmu/event_spec.h"
#include "lib/base/text.h"
#include "lib/spec/event_list.h"
#include "lib/spec/function_name.h"
#include "lib/tracefmt/filter.h"
#include "tests/fuzz/checks.h"
#include "tests/fuzz/input.h"
#include "tests/fuzz/parser.h"
#include "tests/rig/files.h"

namespace tracerd::fuzz {
namespace {

constexpr uint64_t kAnyThreadBit = 1 << 21;

// A hybrid CPU, an uncore PMU, and two tracepoints.
EventNames MakeNames(const rig::TempDir& sysfs) {
  for (const std::string pmu : {"cpu_core", "cpu_atom"}) {
    sysfs.Write(pmu + "/type", pmu == "cpu_core" ? "4\n" : "10\n");
    sysfs.Write(pmu + "/cpus", pmu == "cpu_core" ? "0-3\n" : "4-5\n");
    sysfs.Write(pmu + "/format/event", "config:0-7,32-35\n");
    sysfs.Write(pmu + "/format/umask", "config:8-15\n");
    sysfs.Write(pmu + "/format/any", "config:21\n");
  }
  sysfs.Write("cpu_core/events/loads", "event=0xcd,umask=?\n");
  sysfs.Write("uncore_imc_0/type", "20\n");
  sysfs.Write("uncore_imc_0/cpumask", "0\n");
  sysfs.Write("uncore_imc_0/events/reads", "config=0x04\n");
  sysfs.Write("uprobe/type", "9\n");
  const auto find = [](const Caller&,
                       const std::string& pattern) -> StatusOr<std::vector<NamedTracepoint>> {
    if (!pattern.starts_with("sched:")) return NotFound("no such tracepoint");
    return std::vector<NamedTracepoint>{{"sched:sched_wakeup", 7}, {"sched:sched_waking", 8}};
  };
  return {sysfs.path(), find};
}

void RequireWithinOwnScope(const EventEncoding& encoding) {
  const perf_event_attr& attr = encoding.attr;
  if (attr.type == PERF_TYPE_SOFTWARE || attr.type == PERF_TYPE_TRACEPOINT) return;
  Require(attr.exclude_kernel && attr.exclude_hv && !encoding.host_wide,
          "scope own counts only its tasks, in user mode");
  Require(attr.type < PERF_TYPE_RAW || (attr.config & kAnyThreadBit) == 0,
          "scope own never counts for a whole core");
}

// The first byte picks the scope.
bool ReadEventList(std::string_view input) {
  static const rig::TempDir sysfs;
  static const EventNames names = MakeNames(sysfs);
  if (input.empty()) return false;
  const Caller caller{.scope = input[0] % 2 == 0 ? Scope::kOwn : Scope::kHost};
  const std::string_view list = input.substr(1);
  const auto texts = ParseEventList(list);
  RequirePrintable(MessageOf(texts.status()));
  if (!texts.ok()) return false;
  for (const EventGroupText& group : *texts) {
    for (const EventText& event : group.events) {
      RequireSame(list.substr(event.position, event.text.size()), event.text);
      RequireOk(ParseEventList(event.text).status());
    }
  }

  const auto groups = ResolveEvents(caller, list, names);
  if (!groups.ok()) return false;
  for (const EventGroup& group : *groups) {
    for (const PerfEvent& event : group) {
      Require(event.encodings.empty() != event.unsupported.empty(),
              "an event has an encoding, or a reason for none");
      for (const EventEncoding& encoding : event.encodings) {
        Require(encoding.pmu != "uprobe", "no config is a pointer");
        if (caller.scope == Scope::kOwn) RequireWithinOwnScope(encoding);
      }
    }
  }
  return true;
}

Seeds EventListSeeds() {
  return {"0{cycles:u,instructions:upp},cs",
          "0cpu/event=0x1c2,umask=3,name='a, b'/u",
          "0mem:0x1000/8:w,r1a8",
          "0{cs:k,sched:sched_w*}:u",
          "1imc/reads/,power/energy-pkg/",
          "1cpu_core/loads,umask=2,any/:P,L1-dcache-load-misses:kD"};
}

void RequireSafeForTracefs(const FunctionName& name) {
  if (name.is_user()) return;
  const std::string text = name.function + name.module;
  RequirePrintable(text);
  Require(text.find_first_of(" \t\n:;#=+,/\\") == std::string::npos && text[0] != '!',
          "a kernel name means nothing special in a control file");
}

bool ReadProbe(std::string_view text) {
  const StatusOr<ProbeName> probe = ParseProbeName(text);
  if (!probe.ok()) return false;
  RequireSafeForTracefs(probe->target);
  for (const ProbeValue& value : probe->values) {
    Require(IsKernelName(value.name, false) && value.name.size() <= 32, "a value's name is plain");
  }
  const StatusOr<ProbeName> again = ParseProbeName(probe->EventName() + "()");
  RequireOk(again.status());
  if (again.ok()) RequireSame(again->EventName(), probe->EventName());
  return true;
}

bool ReadFunction(std::string_view text) {
  const StatusOr<FunctionName> name = ParseFunctionName(text);
  if (!name.ok()) return false;
  RequireSafeForTracefs(*name);
  RequireSame(ParseFunctionName(name->ToString()).value_or(FunctionName()).ToString(),
              name->ToString());
  return true;
}

bool ReadNames(std::string_view input) {
  bool accepted = false;
  for (const std::string& name : SplitEventList(input)) {
    accepted |= IsProbeName(name) ? ReadProbe(name) : ReadFunction(name);
  }
  return accepted;
}

Seeds NameSeeds() {
  return {"kprobe:vfs_read(n=count:u64, file->f_inode.i_ino),kretprobe:ext4_*@ext-4($retval)",
          "uprobe:/bin/app:ns::f[abi:cxx11](int)(arg1:ustring)", "usdt:libc:libc:setjmp(arg2)",
          "tcp_[a-c]*,libc:malloc"};
}

const EventFormat& FilteredFormat() {
  static const EventFormat format = ParseEventFormat(R"(name: test
ID: 7
field:int common_pid; offset:4; size:4; signed:1;

field:short level; offset:8; size:2; signed:1;
field:u8 flags; offset:10; size:1; signed:0;
field:u8 ip[4]; offset:12; size:4; signed:0;
field:int fd; offset:16; size:8; signed:0;
field:char name[8]; offset:24; size:8; signed:0;
field:const char * path; offset:32; size:8; signed:0;
field:__data_loc char[] text; offset:40; size:4; signed:0;
field:u32 list[3]; offset:44; size:12; signed:0;
)")
                                        .value();
  return format;
}

// The parts are an expression, a task's name and a record.
bool ReadFilter(std::string_view input) {
  const Parts parts(input);
  const EventFormat& format = FilteredFormat();
  const StatusOr<Filter> filter = Filter::Parse(parts[0], format);
  RequirePrintable(MessageOf(filter.status()));
  if (!filter.ok() || filter->tests().empty()) return false;
  for (int index = 0; const FilterTest& test : filter->tests()) {
    for (const int next : {test.if_true, test.if_false}) {
      Require(next < 0 || (next > index && next < std::ssize(filter->tests())),
              "a filter jumps only forward");
    }
    ++index;
  }

  std::vector<char> record(parts[2].begin(), parts[2].end());
  record.resize(std::max<size_t>(record.size(), format.fixed_size));
  const auto matches = [&](const Filter& one) {
    return one.Matches({record.data(), record.size()}, 3, parts[1]);
  };
  // Either may pass a limit on length or depth.
  const StatusOr<Filter> opposite = Filter::Parse(fmt::format("!({})", parts[0]), format);
  Require(!opposite.ok() || matches(*opposite) != matches(*filter), "! gives the opposite");
  const StatusOr<Filter> kernels = Filter::Parse(FilterForKernel(parts[0], format), format);
  Require(!kernels.ok() || matches(*kernels) == matches(*filter),
          "the kernel's text means the same");
  return true;
}

Seeds FilterSeeds() {
  Seeds seeds;
  for (const char* expression :
       {"(level >= -5 || fd > 0x100) && !(flags & 020)", "comm ~ \"[!a-c]or?e\\r*\" && cpu < 4",
        "name == 'abc' || text ~ \"!*c\" || ip != 1"}) {
    seeds.push_back(Parts::Join({expression, "worker", std::string(24, '\1') + "abc"}));
  }
  return seeds;
}

const Registered<Parser> kLists(
    {.target = "event_specs",
     .name = "event_lists",
     .seeds = EventListSeeds,
     .words =
         "{ } , / : = ' mem: sched: cpu/ cpu_atom/ imc/ uprobe/ event= umask= any name= period= "
         "config= config1= loads reads cycles task-clock r200001 0xffffffffffffffff ukhpPGHIDe",
     .run = ReadEventList});
const Registered<Parser> kNames(
    {.target = "event_specs",
     .name = "probe_names",
     .seeds = NameSeeds,
     .words = "kprobe: kretprobe: uprobe: uretprobe: usdt: :: [abi: @ -> ( ) , = $ :string :s8",
     .run = ReadNames});
const Registered<Parser> kFilters(
    {.target = "event_specs",
     .name = "filters",
     .seeds = FilterSeeds,
     .words = "&& || ! ( ) == != <= >= ~ & \"*\" [a-z] level flags ip fd name path text list cpu "
              "comm common_pid -9223372036854775808 0xffffffffffffffff",
     .run = ReadFilter});

}  // namespace
}  // namespace tracerd::fuzz
