// ELF notes, as a file or /sys/kernel/notes holds them.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace tracerd::inline binary {

struct ElfNote {
  std::string_view owner;
  uint32_t type = 0;
  std::string_view content;
};

// Appends the notes in `bytes`, stopping at the first truncated one.
void ParseElfNotes(std::string_view bytes, uint64_t alignment, std::vector<ElfNote>& notes);

// Raw bytes; empty if there is none.
std::string_view FindBuildId(std::span<const ElfNote> notes);

inline constexpr size_t kMaxBuildIdBytes = 64;

}  // namespace tracerd::inline binary
