#include "daemon/sources/memory/memory_rows.h"

#include "daemon/policy/permissions.h"
#include "lib/analysis/memory/memory_sample.h"
#include "lib/stream/schema.h"

namespace tracerd::sources::memory {
namespace {

constexpr size_t kMaxPending = 1024;
constexpr uint64_t kReloadPeriodNs = 250 * kMillisecond;

std::string_view NameOf(const Mapping* mapping, uint64_t address) {
  if (mapping != nullptr) {
    return mapping->file->path().empty() ? "[anon]" : std::string_view(mapping->file->path());
  }
  return address == 0 ? "" : IsKernelAddress(address) ? "[kernel]" : "[unknown]";
}

uint64_t DataSourceOf(const OperandRecipe& recipe) {
  return (recipe.loads ? PERF_MEM_S(OP, LOAD) : 0) | (recipe.stores ? PERF_MEM_S(OP, STORE) : 0);
}

}  // namespace

MemoryRows::MemoryRows(const Caller& caller, const MemoryPlan& plan, TaskTable& tasks,
                       BatchBuilder& builder)
    : method_(plan.method),
      sees_physical_(PermissionsOf(caller).see_physical_addresses),
      tasks_(tasks),
      builder_(builder),
      stacks_(caller, {.lines = false}) {
  for (const PerfEventRequest& event : plan.events) {
    tables_.push_back(builder.AddTable(MakeMemorySchema(Printable(event.name))));
  }
}

void MemoryRows::Add(const PerfSample& sample) {
  uint64_t ip = sample.ip;
  if (method_ == MemoryMethod::kTimer) {
    // A 32-bit process is left with no registers, and so gives no addresses.
    Registers& registers = registers_.emplace_back();
    if (sample.user_abi == PERF_SAMPLE_REGS_ABI_64) {
      registers =
          ThreadState::FromPerf(sample.user_abi, register_mask_, sample.user_registers.data())
              .registers;
    }
  } else if (sample.in_kernel) {
    ip = sample.user_registers.empty() ? 0 : sample.user_registers.front();
  }
  pending_.push_back({.time_ns = sample.time_ns,
                      .event = sample.event,
                      .cpu = sample.cpu,
                      .pid = sample.pid,
                      .tid = sample.tid,
                      .late = sample.late,
                      .ip = ip,
                      .address = sample.address,
                      .physical_address = sample.physical_address,
                      .weight = sample.weight,
                      .data_source = sample.data_source,
                      .comm = tasks_.Find(sample.tid, sample.pid).comm(),
                      .space = tasks_.Space(sample.pid)});
  if (pending_.size() == kMaxPending) Write();
}

void MemoryRows::ComputeAddresses() {
  const auto file_of = [](const Pending& sample) {
    return sample.space->Find(sample.ip)->file.get();
  };
  for (size_t i = 0; i < pending_.size(); ++i) {
    if (code_[i].file != nullptr) recipes_.Want(*file_of(pending_[i]), code_[i]);
  }
  recipes_.Fetch(stacks_.symbolizer(), builder_);
  for (size_t i = 0; i < pending_.size(); ++i) {
    if (code_[i].file == nullptr) continue;
    const OperandRecipe* recipe = recipes_.Find(*file_of(pending_[i]), code_[i].offset);
    if (recipe == nullptr) continue;
    pending_[i].address = recipe->Apply(registers_[i]).value_or(0);
    pending_[i].data_source = DataSourceOf(*recipe);
  }
  recipes_.Trim();
}

// The kernel writes no record for mremap, with which realloc moves a large block.
const Mapping* MemoryRows::FindMapping(Pending& sample) {
  if (sample.address == 0 || IsKernelAddress(sample.address)) return nullptr;
  if (const Mapping* mapping = sample.space->Find(sample.address)) return mapping;
  if (sample.time_ns >= next_reload_ns_) {
    // One read of /proc serves every sample taken before it.
    next_reload_ns_ = std::max(NowNs(), sample.time_ns + kReloadPeriodNs);
    tasks_.Load(sample.pid);
  }
  sample.space = tasks_.Space(sample.pid);
  return sample.space->Find(sample.address);
}

void MemoryRows::WriteRow(Pending& sample, CodeAddress code) {
  const Mapping* mapping = FindMapping(sample);
  // A computed address in no mapping was never touched: a masked access, a prefetch, a bad guess.
  if ((method_ == MemoryMethod::kTimer && mapping == nullptr) ||
      (!sees_physical_ && IsKernelAddress(sample.address))) {
    sample.address = 0;
  }
  uint64_t physical = sees_physical_ && sample.address != 0 ? sample.physical_address : 0;
  if (sees_physical_ && physical == 0 && mapping != nullptr) {
    physical = pagemaps_.PhysicalAddress(*sample.space, sample.address);
  }
  const std::optional<uint32_t> node = nodes_.NodeOf(physical);

  uint64_t* row = builder_.AddRow(tables_[sample.event]);
  row[kTimeField] = sample.time_ns;
  row[kCpuField] = sample.cpu;
  row[kPidField] = sample.pid;
  row[kTidField] = sample.tid;
  row[kCommField] = builder_.String(sample.comm);
  row[kMemoryAddress] = sample.address;
  row[kMemoryPhysicalAddress] = physical;
  row[kMemoryWeight] = sample.weight;
  row[kMemoryDataSource] = sample.data_source;
  row[kMemoryNode] = node ? *node : kNoNode;
  row[kMemoryFrame] = sample.ip != 0 ? stacks_.symbolizer().AddFrame(builder_, code) : 0;
  row[kMemoryMapping] = builder_.String(NameOf(mapping, sample.address));
  row[kMemoryMappingStart] = mapping != nullptr ? mapping->start : 0;
  row[kMemoryMappingEnd] = mapping != nullptr ? mapping->end : 0;
  if (sample.late) builder_.CountLateRow();
  builder_.FlushIfFull();
  ++samples_;
  with_address_ += sample.address != 0;
}

void MemoryRows::Write() {
  if (pending_.empty()) return;
  for (const Pending& sample : pending_)
    code_.push_back(stacks_.FindCode(*sample.space, sample.ip));
  stacks_.symbolizer().Prefetch(code_);
  if (method_ == MemoryMethod::kTimer) ComputeAddresses();
  for (size_t i = 0; i < pending_.size(); ++i) WriteRow(pending_[i], code_[i]);
  pending_.clear();
  code_.clear();
  registers_.clear();
  stacks_.Clear();
  pagemaps_.Close();
}

}  // namespace tracerd::sources::memory
