#include "daemon/sources/latency/bpf_programs.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <unistd.h>

#include <bit>
#include <cstring>

#include "bpf/call_timing.skel.h"
#include "daemon/kernel/bpf/libbpf_calls.h"
#include "daemon/kernel/bpf/libbpf_log.h"
#include "daemon/kernel/probes/cpu_conventions.h"
#include "lib/base/units.h"

namespace tracerd::sources::latency {
namespace {

static_assert(int{CallRequest::kByComm} == CALL_BY_COMM &&
              int{CallRequest::kByPid} == CALL_BY_PID &&
              int{CallRequest::kByCaller} == CALL_BY_CALLER);
static_assert(PlannedSite::kReturn == CALL_SURE_EXIT);

// The maps are allocated whole, since a probe may fire where the kernel cannot allocate.
constexpr uint32_t kFrames = 32768;
constexpr uint32_t kCells = 32768;
constexpr uint64_t kMapEntryBytes = 160;
constexpr uint64_t kMaxRingBytes = kGiB;
constexpr size_t kVerifierLogBytes = 8 * kMiB;

// The reason is on the line before the closing statistics.
std::string VerifierVerdict(std::string_view log) {
  const std::vector<std::string_view> lines = Lines(log);
  return lines.size() < 2 ? "" : fmt::format(" ({})", Printable(lines[lines.size() - 2]));
}

void Configure(const CallSetup& setup, const CallPrograms::Options& options,
               const std::vector<CallPrograms::FentryTarget>& targets, call_settings& settings) {
  const CallRequest& request = setup.request;
  settings.slower_than_ns = request.slower_than_ns;
  settings.user = request.is_user();
  settings.return_probes = !request.is_user() || request.uretprobe;
  settings.count_only = request.count_only;
  settings.totals = request.totals;
  settings.each = request.each;
  settings.stack = request.stack;
  settings.grouping = request.by;
  settings.filters_tasks = options.filters_tasks;
  settings.one_site = settings.return_probes && setup.plan.functions.size() == 1;
  if (options.cost != nullptr) {
    settings.one_site_cost_ns = options.cost->ns(setup.plan.sites.front().emulated);
    settings.return_cost_ns = options.cost->ns(/*emulated=*/true);
  }
  for (const call_test& test : setup.filter.KernelTests()) settings.test[settings.tests++] = test;
  for (const uint32_t cpu : setup.context.target.cpus) {
    settings.some_cpus = true;
    if (cpu < CALL_MAX_CPUS) settings.cpus[cpu / 64] |= uint64_t{1} << cpu % 64;
  }
  for (size_t i = 0; i < setup.plan.functions.size(); ++i) {
    const PlannedFunction& function = setup.plan.functions[i];
    settings.function[i] = {.address = function.address,
                            .slots = targets.empty() ? 0 : targets[i].argument_slots,
                            .hands_over = function.hands_over};
  }
}

bpf_program* ProgramOf(const call_timing_bpf& timing, CallPrograms::Program program) {
  const auto& all = timing.progs;
  return std::array{all.tracerd_hit, all.tracerd_return, all.tracerd_fentry,
                    all.tracerd_fexit}[program];
}

Status Put(const bpf_map* map, const void* key, const void* value) {
  if (bpf_map_update_elem(bpf_map__fd(map), key, value, BPF_ANY) == 0) return OkStatus();
  return ErrnoError(errno, "cannot fill the BPF map `{}`", bpf_map__name(map));
}

}  // namespace

StatusOr<std::unique_ptr<CallPrograms>> CallPrograms::Load(
    const CallSetup& setup, const Options& options, const std::vector<FentryTarget>& targets) {
  RouteLibbpfLog();
  std::unique_ptr<CallPrograms> programs(new CallPrograms);
  // libbpf asks for the log only after a refusal, and untouched pages cost nothing.
  const auto log = std::make_unique_for_overwrite<char[]>(kVerifierLogBytes);
  log[0] = '\0';
  bpf_object_open_opts open_options;
  ClearBpfOptions(open_options);
  open_options.kernel_log_buf = log.get();
  open_options.kernel_log_size = kVerifierLogBytes;
  call_timing_bpf* timing = programs->timing_ = call_timing_bpf__open_opts(&open_options);
  if (timing == nullptr) return ErrnoError(errno, "cannot open the BPF programs");
  RETURN_IF_ERROR(programs->SizeMaps(setup));
  if (options.filters_tasks) {
    ASSIGN_OR_RETURN(programs->filter_, TargetFilter::Create(setup.context));
    RETURN_IF_ERROR(programs->filter_->ShareWith(timing->obj));
  }

  call_settings& settings = timing->rodata->settings;
  Configure(setup, options, targets, settings);
  settings.wake_at_bytes = programs->ring_bytes_ / 4;
  bpf_program__set_autoload(timing->progs.tracerd_hit, !options.use_fentry);
  bpf_program__set_autoload(timing->progs.tracerd_return,
                            !options.use_fentry && settings.return_probes && !settings.count_only);
  bpf_program__set_autoload(timing->progs.tracerd_fentry, options.use_fentry);
  bpf_program__set_autoload(timing->progs.tracerd_fexit, options.use_fentry);
  if (const int error = call_timing_bpf__load(timing); error != 0) {
    return ErrnoError(-error, "the kernel refuses the BPF programs{}", VerifierVerdict(log.get()));
  }
  if (programs->filter_) RETURN_IF_ERROR(programs->filter_->Follow());
  return programs;
}

CallPrograms::~CallPrograms() { call_timing_bpf__destroy(timing_); }

Status CallPrograms::SizeMaps(const CallSetup& setup) {
  const SourceContext& context = setup.context;
  uint64_t wanted_bytes = 0;
  for (const uint32_t cpu : setup.request.each ? context.Cpus() : std::vector<uint32_t>()) {
    wanted_bytes += context.BufferBytes(cpu, 8 * kMiB, 64 * kKiB, 8 * kMiB);
  }
  ring_bytes_ = std::bit_ceil(std::clamp<uint64_t>(wanted_bytes, getpagesize(), kMaxRingBytes));

  const size_t sites = std::max(
      setup.plan.sites.size(), setup.plan.functions.size() * HostConventions().kprobe_skews.size());
  const std::pair<bpf_map*, uint32_t> sizes[] = {
      {timing_->maps.frames, setup.request.count_only ? 1 : kFrames},
      {timing_->maps.cells, kCells},
      {timing_->maps.sites, sites}};
  uint64_t bytes = ring_bytes_;
  for (const auto& [map, entries] : sizes) {
    bpf_map__set_max_entries(map, entries);
    bytes += entries * kMapEntryBytes;
  }
  bpf_map__set_max_entries(timing_->maps.events, ring_bytes_);
  ASSIGN_OR_RETURN(memory_, context.quotas.Acquire(context.caller, Resource::kBuffer, bytes));
  return OkStatus();
}

StatusOr<Fd> CallPrograms::Instance(Program program, uint32_t number,
                                    const FentryTarget& target) const {
  const bpf_program* original = ProgramOf(*timing_, program);
  const bool is_probe = program == kHit || program == kReturn;
  if (is_probe && number == 0) return Duplicate(bpf_program__fd(original));

  const bpf_insn* first = bpf_program__insns(original);
  std::vector<bpf_insn> code(first, first + bpf_program__insn_cnt(original));
  for (size_t i = 0; i + 1 < code.size(); ++i) {
    if (code[i].code == (BPF_LD | BPF_IMM | BPF_DW) && code[i].src_reg == 0 &&
        static_cast<uint32_t>(code[i + 1].imm) == CALL_COPY_MARK >> 32) {
      code[i].imm = static_cast<int32_t>(number);
    }
  }
  bpf_prog_load_opts options;
  ClearBpfOptions(options);
  if (!is_probe) {
    options.expected_attach_type = program == kFentry ? BPF_TRACE_FENTRY : BPF_TRACE_FEXIT;
    options.attach_btf_id = target.btf_id;
    options.attach_btf_obj_fd = target.btf_fd;
  }
  const int fd =
      bpf_prog_load(is_probe ? BPF_PROG_TYPE_KPROBE : BPF_PROG_TYPE_TRACING,
                    bpf_program__name(original), kBpfLicense, code.data(), code.size(), &options);
  if (fd < 0) return ErrnoError(-fd, "the kernel refuses the BPF program");
  return Fd(fd);
}

Status CallPrograms::AddSite(uint64_t key, const call_site& site) const {
  return Put(timing_->maps.sites, &key, &site);
}

volatile call_state& CallPrograms::state() const { return timing_->bss->state; }
int CallPrograms::frames_fd() const { return bpf_map__fd(timing_->maps.frames); }
int CallPrograms::cells_fd() const { return bpf_map__fd(timing_->maps.cells); }
int CallPrograms::events_fd() const { return bpf_map__fd(timing_->maps.events); }
uint64_t CallPrograms::unfollowed() const { return filter_ ? filter_->unfollowed() : 0; }

}  // namespace tracerd::sources::latency
