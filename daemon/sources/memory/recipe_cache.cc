#include "daemon/sources/memory/recipe_cache.h"

#include "daemon/stacks/operand_messages.h"

namespace tracerd::sources::memory {
namespace {

constexpr size_t kMaxEntries = 100'000;
constexpr size_t kMaxNotes = 8;
constexpr uint64_t kRetryNs = 2 * kSecond;

}  // namespace

void RecipeCache::Want(const MappedFile& mapped, CodeAddress code) {
  if (code.file == nullptr || mapped.kind() == MappedFile::kAnonymous) return;
  if (const auto retry = retry_ns_.find(mapped.key());
      retry != retry_ns_.end() && NowNs() < retry->second) {
    return;
  }
  if (!recipes_.try_emplace({mapped.key(), code.offset}).second) return;
  Wanted& wanted = wanted_[&mapped];
  wanted.file = code.file;
  wanted.offsets.push_back(code.offset);
}

Status RecipeCache::FetchFile(Symbolizer& symbolizer, uint64_t key, const Wanted& wanted) {
  WireWriter request;
  request.Number(wanted.offsets.size());
  for (const uint64_t offset : wanted.offsets) request.Number(offset);
  ASSIGN_OR_RETURN(const std::string bytes,
                   symbolizer.Ask(*wanted.file, kOperandsRequest, request.bytes()));
  WireReader reply(bytes);
  for (const uint64_t offset : wanted.offsets) recipes_[{key, offset}] = ReadRecipe(reply);
  return reply.Finish();
}

void RecipeCache::Fetch(Symbolizer& symbolizer, BatchBuilder& builder) {
  for (const auto& [mapped, wanted] : std::exchange(wanted_, {})) {
    const Status status = FetchFile(symbolizer, mapped->key(), wanted);
    if (status.ok()) continue;
    for (const uint64_t offset : wanted.offsets) recipes_.erase({mapped->key(), offset});
    // Retry only if the helper died: a file that made it hang would do so again.
    const uint64_t retry_ns = absl::IsUnavailable(status) ? NowNs() + kRetryNs : kNever;
    const bool is_first = retry_ns_.insert_or_assign(mapped->key(), retry_ns).second;
    if (is_first && notes_++ < kMaxNotes) {
      builder.AddNote("undecoded_file",
                      fmt::format("samples in {} give no address: {}", Printable(mapped->path()),
                                  Printable(MessageOf(status))));
    }
  }
}

const OperandRecipe* RecipeCache::Find(const MappedFile& mapped, uint64_t offset) const {
  const auto found = recipes_.find({mapped.key(), offset});
  return found != recipes_.end() && found->second ? &*found->second : nullptr;
}

void RecipeCache::Trim() {
  if (recipes_.size() > kMaxEntries) recipes_.clear();
  if (retry_ns_.size() > kMaxEntries) retry_ns_.clear();
}

}  // namespace tracerd::sources::memory
