// Turns kernel addresses into the frames and symbols of a stream.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "daemon/stacks/kernel_lookup.h"
#include "daemon/stacks/kernel_symbols.h"
#include "lib/stream/batch_builder.h"

namespace tracerd::inline stacks {

// For one source, which must have scope `host`. It asks the kernel for each new address, or else
// reads the whole table, and notices when modules or BPF programs have changed. Not thread-safe.
class KernelNamer {
 public:
  // The views are valid until the next call.
  std::optional<KernelSymbol> Find(uint64_t address);
  // Loads symbols ahead of time, so that AddFrame does not stall later.
  void PrepareForFrames();
  // Returns the frame's id. For a return address, pass the address minus 1.
  uint32_t AddFrame(BatchBuilder& builder, uint64_t address);
  // Defines the symbol that covers `address`, if one does.
  void AddSymbol(BatchBuilder& builder, uint64_t address);

 private:
  void Refresh(uint64_t address);
  std::optional<KernelSymbol> SymbolAt(uint64_t address);
  void Describe(BatchBuilder& builder, uint64_t address, v1::Frame& frame);
  const std::string& BuildId(std::string_view module);

  // If `lookup_` is available, `table_` is read only for addresses that `lookup_` cannot name.
  std::unique_ptr<KernelLookup> lookup_;
  std::shared_ptr<const KernelSymbols> table_;
  KernelText text_;
  std::optional<size_t> loaded_code_;
  uint64_t next_check_ns_ = 0;
  // The file key of frames outside the kernel's own text, whose names change as code is loaded.
  uint64_t loose_frame_key_ = 0;
  StringMap<std::string> build_ids_;
};

// The one frame that stands for all of the kernel in scope `own`.
uint32_t AddHiddenKernelFrame(BatchBuilder& builder);

}  // namespace tracerd::inline stacks
