// The operand recipes of sampled instructions, which the symbol helper decodes.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <vector>

#include "daemon/stacks/symbolizer.h"
#include "daemon/tasks/mapped_file.h"
#include "lib/binary/operand_recipe.h"

namespace tracerd::sources::memory {

// For each batch: call Want for every instruction, then Fetch, then Find for every instruction.
class RecipeCache {
 public:
  // `mapped` and `code.file` must last until Fetch.
  void Want(const MappedFile& mapped, CodeAddress code);
  // Notes any file that could not be decoded.
  void Fetch(Symbolizer& symbolizer, BatchBuilder& builder);
  // Null if the instruction gives no address. Valid until the next Want or Trim.
  const OperandRecipe* Find(const MappedFile& mapped, uint64_t offset) const;
  // Bounds the cache's size. Call between batches.
  void Trim();

 private:
  struct Wanted {
    CodeFile* file = nullptr;
    std::vector<uint64_t> offsets;
  };

  Status FetchFile(Symbolizer& symbolizer, uint64_t key, const Wanted& wanted);

  // By the file's key and the offset in it.
  absl::flat_hash_map<std::pair<uint64_t, uint64_t>, std::optional<OperandRecipe>> recipes_;
  absl::flat_hash_map<const MappedFile*, Wanted> wanted_;
  // By the file's key: when to ask about it again.
  absl::flat_hash_map<uint64_t, uint64_t> retry_ns_;
  size_t notes_ = 0;
};

}  // namespace tracerd::sources::memory
