#include "lib/binary/elf_file.h"

#include <gelf.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "lib/base/text.h"

namespace tracerd::inline binary {
namespace {

constexpr size_t kMaxSegments = 256;

void StartLibelf() { [[maybe_unused]] static const unsigned kVersion = elf_version(EV_CURRENT); }

}  // namespace

StatusOr<std::unique_ptr<ElfFile>> ElfFile::Open(int fd) {
  StartLibelf();
  std::unique_ptr<ElfFile> file(new ElfFile);
  file->elf_ = elf_begin(fd, ELF_C_READ_MMAP, nullptr);
  RETURN_IF_ERROR(file->Parse());
  elf_cntl(file->elf_, ELF_C_FDDONE);
  // The kernel plants the breakpoints of anyone's uprobes in a private mapping such as libelf's,
  // even one that is not executable (valid_vma). A shared one shows the file's own code.
  const size_t size = file->image_.size();
  if (void* shared = mmap(nullptr, size, PROT_READ, MAP_SHARED, fd, 0); shared != MAP_FAILED) {
    file->image_ = {static_cast<const char*>(shared), size};
  }
  return file;
}

StatusOr<std::unique_ptr<ElfFile>> ElfFile::OpenPath(const std::string& path) {
  struct stat facts;
  if (stat(path.c_str(), &facts) == 0 && !S_ISREG(facts.st_mode)) {
    return Failed("{} is not a regular file", Printable(path));
  }
  ASSIGN_OR_RETURN(const Fd fd, tracerd::Open(path, O_RDONLY | O_NONBLOCK));
  auto file = Open(fd.get());
  if (!file.ok()) return WithContext(file.status(), Printable(path));
  return file;
}

StatusOr<std::unique_ptr<ElfFile>> ElfFile::FromBytes(std::string bytes) {
  StartLibelf();
  std::unique_ptr<ElfFile> file(new ElfFile);
  file->owned_bytes_ = std::move(bytes);
  file->elf_ = elf_memory(file->owned_bytes_.data(), file->owned_bytes_.size());
  RETURN_IF_ERROR(file->Parse());
  return file;
}

ElfFile::~ElfFile() {
  if (!image_.empty() && image_.data() != elf_rawfile(elf_, nullptr)) {
    munmap(const_cast<char*>(image_.data()), image_.size());
  }
  elf_end(elf_);
}

void ElfFile::ReleasePages() const {
  // Only a file that Open could map has two images. Anonymous memory would lose its contents.
  char* const libelfs = elf_rawfile(elf_, nullptr);
  if (image_.data() == libelfs) return;
  // Where libelf could not map the file, it has read it into the heap, at an address that madvise
  // refuses since it is not a page's.
  madvise(libelfs, image_.size(), MADV_DONTNEED);
  madvise(const_cast<char*>(image_.data()), image_.size(), MADV_DONTNEED);
}

Status ElfFile::Parse() {
  GElf_Ehdr header;
  if (elf_kind(elf_) != ELF_K_ELF || gelf_getehdr(elf_, &header) == nullptr) {
    return Corrupt("not an ELF file");
  }
  if (header.e_ident[EI_DATA] != ELFDATA2LSB) return Unsupported("a big-endian ELF file");
  size_t size = 0;
  const char* image = elf_rawfile(elf_, &size);
  if (image == nullptr) return Corrupt("cannot map the file: {}", elf_errmsg(-1));
  image_ = {image, size};
  machine_ = header.e_machine;
  is_64_bit_ = header.e_ident[EI_CLASS] == ELFCLASS64;
  entry_ = header.e_entry;
  ReadSections();
  ReadSegments();
  build_id_ = FindBuildId(notes_);
  return OkStatus();
}

void ElfFile::ReadSections() {
  size_t names = 0;
  if (elf_getshdrstrndx(elf_, &names) != 0) return;
  for (Elf_Scn* section = nullptr; (section = elf_nextscn(elf_, section)) != nullptr;) {
    GElf_Shdr header;
    if (gelf_getshdr(section, &header) == nullptr) return;
    const char* name = elf_strptr(elf_, names, header.sh_name);
    sections_.push_back({.index = elf_ndxscn(section),
                         .name = name != nullptr ? name : "",
                         .type = header.sh_type,
                         .link = header.sh_link,
                         .flags = header.sh_flags,
                         .address = header.sh_addr,
                         .offset = header.sh_offset,
                         .size = header.sh_size});
    if (header.sh_type == SHT_NOTE) {
      ParseElfNotes(SectionBytes(sections_.back()), header.sh_addralign, notes_);
    }
  }
}

void ElfFile::ReadSegments() {
  size_t count = 0;
  if (elf_getphdrnum(elf_, &count) != 0) return;
  const bool wants_notes = notes_.empty();
  for (size_t i = 0; i < std::min(count, kMaxSegments); ++i) {
    GElf_Phdr header;
    if (gelf_getphdr(elf_, static_cast<int>(i), &header) == nullptr) return;
    const LoadSegment segment{header.p_offset, header.p_vaddr, header.p_filesz};
    if (header.p_type == PT_LOAD) layout_.segments.push_back(segment);
    if (header.p_type == PT_GNU_EH_FRAME) frame_index_ = segment;
    if (header.p_type == PT_NOTE && wants_notes) {
      ParseElfNotes(Slice(segment.offset, segment.size), header.p_align, notes_);
    }
  }
}

std::string_view ElfFile::Slice(uint64_t offset, uint64_t size) const {
  return offset < image_.size() ? image_.substr(offset, size) : std::string_view();
}

const ElfSection* ElfFile::FindSection(std::string_view name) const {
  for (const ElfSection& section : sections_) {
    if (section.name == name) return &section;
  }
  return nullptr;
}

std::string_view ElfFile::SectionBytes(std::string_view name) const {
  const ElfSection* section = FindSection(name);
  return section != nullptr ? SectionBytes(*section) : std::string_view();
}

std::string_view ElfFile::SectionBytes(const ElfSection& section) const {
  const std::string_view bytes = Slice(section.offset, section.size);
  return section.type != SHT_NOBITS && bytes.size() == section.size ? bytes : std::string_view();
}

std::string_view ElfFile::BytesAt(uint64_t address, uint64_t size) const {
  for (const LoadSegment& segment : layout_.segments) {
    const uint64_t into = address - segment.address;
    if (into < segment.size)
      return Slice(segment.offset + into, std::min(size, segment.size - into));
  }
  return {};
}

}  // namespace tracerd::inline binary
