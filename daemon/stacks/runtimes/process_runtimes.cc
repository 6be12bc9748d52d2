#include "daemon/stacks/runtimes/process_runtimes.h"

#include <sys/mman.h>

#include "daemon/host/proc.h"
#include "daemon/host/spare_fds.h"
#include "lib/base/units.h"

namespace tracerd::inline stacks {
namespace {

// Each holds its runtime's file open, and its memory while it has new frames.
constexpr size_t kMaxRuntimes = 256;
constexpr size_t kMaxScarceFds = 4;
constexpr size_t kMaxRuntimeStateBytes = 48 * kMiB;
constexpr uint64_t kSweepPeriodNs = 1 * kSecond;
constexpr uint64_t kMaxIdleSweeps = 60;
// A process with more mappings than this is searched at most once in a batch.
constexpr size_t kManyMappings = 256;

}  // namespace

bool IsNamedLikeRuntime(std::string_view path) {
  return std::ranges::any_of(Registered<RuntimeKind>::All(),
                             [path](const RuntimeKind& kind) { return kind.MayBeIn(path); });
}

ProcessRuntime* ProcessRuntimes::Of(const AddressSpace& space, uint64_t time_ns) {
  Process& process = processes_[space.lifetime()];
  const bool is_first_in_batch = std::exchange(process.last_batch, batch_) != batch_;
  if (process.runtime) {
    if (is_first_in_batch) process.runtime->StartBatch();
  } else if (space.size() != process.searched_mappings &&
             (is_first_in_batch || space.size() < kManyMappings)) {
    process.searched_mappings = space.size();
    process.runtime = Search(space, time_ns);
    if (process.runtime) process.runtime->StartBatch();
  }
  process.last_sweep = sweeps_;
  batch_has_runtime_ = batch_has_runtime_ || process.runtime != nullptr;
  return process.runtime.get();
}

void ProcessRuntimes::EndBatch() {
  symbolizer_.managed_frames().Trim();
  if (NowNs() >= next_sweep_ns_) Sweep();
  if (std::exchange(batch_has_runtime_, false)) KeepWithinBounds();
  ++batch_;
}

void ProcessRuntimes::Sweep() {
  next_sweep_ns_ = NowNs() + kSweepPeriodNs;
  ++sweeps_;
  for (auto& [lifetime, process] : processes_) {
    if (process.runtime) process.runtime->decoder().Recheck();
  }
  absl::erase_if(processes_, [this](const auto& entry) {
    const Process& process = entry.second;
    const bool lives = process.runtime && TaskExists(process.runtime->decoder().pid());
    return sweeps_ - process.last_sweep > (lives ? kMaxIdleSweeps : 2);
  });
}

void ProcessRuntimes::KeepWithinBounds() {
  // As (last batch, lifetime).
  std::vector<std::pair<uint64_t, uint64_t>> newest_first;
  for (const auto& [lifetime, process] : processes_) {
    if (process.runtime) newest_first.emplace_back(process.last_batch, lifetime);
  }
  std::ranges::sort(newest_first, std::greater<>());
  size_t count = 0;
  size_t bytes = 0;
  absl::flat_hash_set<int> scarce_fds;
  for (const auto& [batch, lifetime] : newest_first) {
    ProcessRuntime& runtime = *processes_[lifetime].runtime;
    bytes += runtime.decoder().bytes();
    if (!MayKeepOpen(runtime.file().fd())) scarce_fds.insert(runtime.file().fd());
    if (++count > kMaxRuntimes || bytes > kMaxRuntimeStateBytes ||
        scarce_fds.size() > kMaxScarceFds) {
      processes_.erase(lifetime);
    }
  }
}

std::unique_ptr<ProcessRuntime> ProcessRuntimes::Search(const AddressSpace& space,
                                                        uint64_t time_ns) {
  const std::shared_ptr<const MappedFile> program = space.FirstFile();
  for (const Mapping& mapping : space.List()) {
    if (mapping.file->kind() != MappedFile::kFile || !(mapping.protection & PROT_EXEC)) continue;
    const bool is_named_like_one = IsNamedLikeRuntime(mapping.file->path());
    if (!is_named_like_one && mapping.file != program) continue;
    const CodeFileRef file = open_file_(space, *mapping.file);
    const RuntimeKind* kind = file ? KindOf(*file, is_named_like_one) : nullptr;
    if (kind == nullptr) continue;
    const SampledProcess process(space, std::max(time_ns, mapping.time_ns));
    return kind->create(
        std::make_unique<DecoderClient>(context_, kind->name, process, file, mapping), *file);
  }
  return nullptr;
}

const RuntimeKind* ProcessRuntimes::KindOf(CodeFile& file, bool is_named_like_one) {
  std::optional<const RuntimeKind*>& known = file.record().runtime;
  if (known) return *known;
  const std::vector<RuntimeKind>& kinds = Registered<RuntimeKind>::All();
  WireWriter request;
  request.Number(is_named_like_one).Number(kinds.size());
  for (const RuntimeKind& kind : kinds) request.Text(kind.symbol);
  const std::string reply = symbolizer_.Ask(file, kDefinesRequest, request.bytes()).value_or("");
  WireReader in(reply);
  const auto found = std::ranges::find_if(kinds, [&in](const auto&) { return in.Number(1) != 0; });
  return known.emplace(found != kinds.end() ? &*found : nullptr);
}

}  // namespace tracerd::inline stacks
