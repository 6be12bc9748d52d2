// One ELF file: its segments, sections and notes. Files are untrusted, so the daemon leaves parsing
// them to its helper.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lib/base/fd.h"
#include "lib/binary/elf_layout.h"
#include "lib/binary/elf_notes.h"

struct Elf;

namespace tracerd::inline binary {

struct ElfSection {
  size_t index = 0;
  std::string_view name;
  uint32_t type = 0;
  uint32_t link = 0;
  uint64_t flags = 0;
  uint64_t address = 0;
  uint64_t offset = 0;
  uint64_t size = 0;

  bool Holds(uint64_t at) const { return at - address < size; }
};

// Every string_view that it returns is valid for the life of the ElfFile.
class ElfFile {
 public:
  // Maps the file; `fd` is not kept.
  static StatusOr<std::unique_ptr<ElfFile>> Open(int fd);
  // Refuses all but a regular file, and never blocks.
  static StatusOr<std::unique_ptr<ElfFile>> OpenPath(const std::string& path);
  static StatusOr<std::unique_ptr<ElfFile>> FromBytes(std::string bytes);
  ElfFile(const ElfFile&) = delete;
  ElfFile& operator=(const ElfFile&) = delete;
  ~ElfFile();

  // EM_X86_64, EM_AARCH64...
  uint16_t machine() const { return machine_; }
  bool is_64_bit() const { return is_64_bit_; }
  uint64_t entry() const { return entry_; }
  // Raw bytes; empty if it has none.
  std::string_view build_id() const { return build_id_; }
  const ElfLayout& layout() const { return layout_; }
  const std::vector<ElfSection>& sections() const { return sections_; }
  const std::vector<ElfNote>& notes() const { return notes_; }
  std::string_view image() const { return image_; }
  // The PT_GNU_EH_FRAME segment; of size 0 if there is none.
  const LoadSegment& frame_index() const { return frame_index_; }
  // For libelf and libdw.
  Elf* handle() const { return elf_; }

  const ElfSection* FindSection(std::string_view name) const;
  // As stored; empty if the section is missing, or not all in the file.
  std::string_view SectionBytes(std::string_view name) const;
  std::string_view SectionBytes(const ElfSection& section) const;
  // Up to `size` bytes at an ELF address: fewer where the segment or the file ends.
  std::string_view BytesAt(uint64_t address, uint64_t size) const;
  // Unmaps the file's pages that have been read, which stay in the page cache. Views stay valid.
  void ReleasePages() const;

 private:
  ElfFile() = default;
  Status Parse();
  void ReadSegments();
  void ReadSections();
  std::string_view Slice(uint64_t offset, uint64_t size) const;

  std::string owned_bytes_;
  std::string_view image_;
  Elf* elf_ = nullptr;
  uint16_t machine_ = 0;
  bool is_64_bit_ = true;
  uint64_t entry_ = 0;
  std::string_view build_id_;
  ElfLayout layout_;
  LoadSegment frame_index_{};
  std::vector<ElfSection> sections_;
  std::vector<ElfNote> notes_;
};

}  // namespace tracerd::inline binary
