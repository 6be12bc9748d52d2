#include "lib/binary/plt.h"

#include <absl/container/flat_hash_map.h>
#include <elf.h>

#include "lib/binary/bytes.h"
#include "lib/binary/elf_symbols.h"

namespace tracerd::inline binary {
namespace {

// By the address of the GOT slot.
using SlotTargets = absl::flat_hash_map<uint64_t, PltStub>;

bool IsPlt(const ElfSection& section) {
  return section.name.starts_with(".plt") || section.name == ".iplt";
}

SlotTargets ReadSlotTargets(const ElfFile& file) {
  const ElfSymbols symbols(file, SHT_DYNSYM);
  SlotTargets targets;
  for (const ElfSection& section : file.sections()) {
    if (section.type != SHT_RELA || (section.flags & SHF_ALLOC) == 0) continue;
    const std::string_view bytes = file.SectionBytes(section);
    for (size_t at = 0; at < bytes.size(); at += sizeof(Elf64_Rela)) {
      const auto relocation = LoadAt<Elf64_Rela>(bytes, at);
      switch (ELF64_R_TYPE(relocation.r_info)) {
        case R_X86_64_JUMP_SLOT:
        case R_X86_64_GLOB_DAT:
        case R_AARCH64_JUMP_SLOT:
        case R_AARCH64_GLOB_DAT:
          targets[relocation.r_offset].target = symbols[ELF64_R_SYM(relocation.r_info)].name;
          break;
        case R_X86_64_IRELATIVE:
        case R_AARCH64_IRELATIVE:
          targets[relocation.r_offset].resolver = relocation.r_addend;
          break;
        default:
          break;
      }
    }
  }
  return targets;
}

// Each stub holds one `jmp *slot(%rip)`, and is 8 or 16 bytes long.
void FindX86Stubs(std::string_view code, uint64_t base, const SlotTargets& targets,
                  std::vector<PltStub>& stubs) {
  constexpr size_t kJumpSize = 6;
  const size_t first = stubs.size();
  for (size_t at = 0; (at = code.find("\xff\x25", at)) != std::string_view::npos; ++at) {
    const auto target = targets.find(base + at + kJumpSize + LoadAt<int32_t>(code, at + 2));
    if (target == targets.end()) continue;
    stubs.emplace_back(target->second).address = base + at;
  }
  const bool narrow = code.size() == 8 || (stubs.size() - first >= 2 &&
                                           stubs[first + 1].address - stubs[first].address == 8);
  for (size_t i = first; i < stubs.size(); ++i) {
    stubs[i].size = narrow ? 8 : 16;
    stubs[i].address -= (stubs[i].address - base) % stubs[i].size;
  }
}

// Each stub is `adrp x16, page; ldr x17, [x16, #offset]; add; br x17`.
void FindArm64Stubs(std::string_view code, uint64_t base, const SlotTargets& targets,
                    std::vector<PltStub>& stubs) {
  for (size_t at = 0; at < code.size(); at += 4) {
    const auto adrp = LoadAt<uint32_t>(code, at);
    const auto load = LoadAt<uint32_t>(code, at + 4);
    if ((adrp & 0x9f00001f) != 0x90000010 || (load & 0xffc003ff) != 0xf9400211) continue;
    const uint32_t page_bits = (adrp >> 5 & 0x7ffff) << 2 | (adrp >> 29 & 3);
    const int64_t pages = static_cast<int32_t>(page_bits << 11) >> 11;
    const uint64_t page = ((base + at) & ~uint64_t{0xfff}) + pages * 4096;
    const auto target = targets.find(page + (load >> 10 & 0xfff) * 8);
    if (target == targets.end()) continue;
    PltStub& stub = stubs.emplace_back(target->second);
    stub.address = base + at;
    stub.size = 16;
  }
}

}  // namespace

bool IsInPlt(const ElfFile& file, uint64_t address) {
  return std::ranges::any_of(file.sections(), [address](const ElfSection& section) {
    return section.Holds(address) && IsPlt(section);
  });
}

std::vector<PltStub> FindPltStubs(const ElfFile& file) {
  std::vector<PltStub> stubs;
  if (!file.is_64_bit()) return stubs;
  const SlotTargets targets = ReadSlotTargets(file);
  for (const ElfSection& section : file.sections()) {
    if (!IsPlt(section)) continue;
    const std::string_view code = file.SectionBytes(section);
    if (file.machine() == EM_X86_64) FindX86Stubs(code, section.address, targets, stubs);
    if (file.machine() == EM_AARCH64) FindArm64Stubs(code, section.address, targets, stubs);
  }
  return stubs;
}

}  // namespace tracerd::inline binary
