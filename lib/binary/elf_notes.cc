#include "lib/binary/elf_notes.h"

#include <elf.h>

#include "lib/binary/bytes.h"

namespace tracerd::inline binary {

void ParseElfNotes(std::string_view bytes, uint64_t alignment, std::vector<ElfNote>& notes) {
  constexpr size_t kMaxNotes = 100'000;
  if (alignment != 8) alignment = 4;
  while (bytes.size() >= sizeof(Elf64_Nhdr) && notes.size() < kMaxNotes) {
    const auto header = LoadAt<Elf64_Nhdr>(bytes, 0);
    const uint64_t start = RoundUp(sizeof(header) + header.n_namesz, alignment);
    const uint64_t end = start + header.n_descsz;
    if (end > bytes.size()) return;
    notes.push_back({.owner = TextAt(bytes.substr(sizeof(header), header.n_namesz), 0),
                     .type = header.n_type,
                     .content = bytes.substr(start, header.n_descsz)});
    bytes.remove_prefix(std::min<uint64_t>(RoundUp(end, alignment), bytes.size()));
  }
}

std::string_view FindBuildId(std::span<const ElfNote> notes) {
  for (const ElfNote& note : notes) {
    if (note.owner == "GNU" && note.type == NT_GNU_BUILD_ID &&
        note.content.size() <= kMaxBuildIdBytes) {
      return note.content;
    }
  }
  return {};
}

}  // namespace tracerd::inline binary
