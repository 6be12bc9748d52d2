#include "daemon/stacks/runtimes/process_runtimes.h"

#include <sys/mman.h>

namespace tracerd::inline stacks {
namespace {

// Each one with a runtime holds two fds.
constexpr size_t kMaxProcesses = 256;
// A process with more mappings than this is searched at most once in a batch.
constexpr size_t kManyMappings = 256;

bool IsNamedLikeRuntime(std::string_view path) {
  const std::string_view name = path.substr(path.rfind('/') + 1);
  return std::ranges::any_of(Registered<RuntimeKind>::All(), [name](const RuntimeKind& kind) {
    return std::ranges::any_of(kind.file_prefixes,
                               [name](std::string_view start) { return name.starts_with(start); });
  });
}

}  // namespace

ProcessRuntime* ProcessRuntimes::Of(const AddressSpace& space) {
  Process& process = processes_[space.lifetime()];
  const bool is_first_in_batch = std::exchange(process.last_batch, batch_) != batch_;
  if (process.runtime) {
    if (is_first_in_batch) process.runtime->StartBatch();
  } else if (space.size() != process.searched_mappings &&
             (is_first_in_batch || space.size() < kManyMappings)) {
    process.searched_mappings = space.size();
    process.runtime = Search(space);
    if (process.runtime) process.runtime->StartBatch();
  }
  return process.runtime.get();
}

void ProcessRuntimes::EndBatch() {
  symbolizer_.managed_frames().Trim();
  if (processes_.size() > kMaxProcesses) {
    absl::erase_if(processes_,
                   [this](const auto& entry) { return entry.second.last_batch != batch_; });
  }
  ++batch_;
}

std::unique_ptr<ProcessRuntime> ProcessRuntimes::Search(const AddressSpace& space) {
  const std::shared_ptr<const MappedFile> program = space.FirstFile();
  for (const Mapping& mapping : space.List()) {
    if (mapping.file->kind() != MappedFile::kFile || !(mapping.protection & PROT_EXEC)) continue;
    const bool is_named_like_one = IsNamedLikeRuntime(mapping.file->path());
    if (!is_named_like_one && mapping.file != program) continue;
    const CodeFileRef file = open_file_(space, *mapping.file);
    const RuntimeKind* kind = file ? KindOf(*file, is_named_like_one) : nullptr;
    if (kind == nullptr) continue;
    return kind->create(std::make_unique<DecoderClient>(caller_, symbolizer_.managed_frames(),
                                                        kind->name, space.pid(), file, mapping),
                        *file);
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
