#include "lib/binary/usdt.h"

#include <gelf.h>
#include <unistd.h>

#include "lib/binary/bytes.h"

namespace tracerd::inline binary {
namespace {

// The segments whose pages map this offset of the file, in order of address.
std::vector<GElf_Phdr> SegmentsMapping(const ElfFile& file, uint64_t offset) {
  const uint64_t page = getpagesize();
  std::vector<GElf_Phdr> segments;
  GElf_Phdr segment;
  for (int i = 0; gelf_getphdr(file.handle(), i, &segment) != nullptr; ++i) {
    if (segment.p_type == PT_LOAD && segment.p_filesz != 0 &&
        segment.p_offset / page <= offset / page &&
        offset / page <= (segment.p_offset + segment.p_filesz - 1) / page) {
      segments.push_back(segment);
    }
  }
  return segments;
}

bool IsWritable(const GElf_Phdr& segment) { return (segment.p_flags & PF_W) != 0; }

std::optional<UsdtProbe::SharedPage> FindSharedPage(const ElfFile& file, const UsdtProbe& probe,
                                                    uint64_t semaphore_address) {
  const std::vector<GElf_Phdr> holders = SegmentsMapping(file, probe.semaphore_offset);
  const auto raised = std::ranges::find_if(holders, IsWritable);
  if (raised == holders.end() || semaphore_address - raised->p_vaddr < raised->p_filesz) {
    return std::nullopt;
  }
  const ElfSection* init = file.FindSection(".init");
  const uint64_t startup = init != nullptr ? init->address : file.entry();
  const std::vector<GElf_Phdr> probed = SegmentsMapping(file, probe.file_offset);
  return UsdtProbe::SharedPage{
      .startup_offset = startup == 0 ? 0 : file.layout().OffsetOf(startup).value_or(0),
      .distance = semaphore_address - startup,
      .breakpoints = probed.size() - std::ranges::count_if(probed, IsWritable)};
}

}  // namespace

std::vector<UsdtProbe> FindUsdtProbes(const ElfFile& file) {
  constexpr uint32_t kProbeNote = 3;
  const size_t word = file.is_64_bit() ? 8 : 4;
  const ElfSection* base = file.FindSection(".stapsdt.base");
  std::vector<UsdtProbe> probes;
  for (const ElfNote& note : file.notes()) {
    if (note.owner != "stapsdt" || note.type != kProbeNote) continue;
    // Three addresses (the probe, the base section, the semaphore), then three strings.
    const auto address = [&](size_t index) -> uint64_t {
      return word == 8 ? LoadAt<uint64_t>(note.content, index * word)
                       : LoadAt<uint32_t>(note.content, index * word);
    };
    size_t at = 3 * word;
    const auto next_text = [&] {
      const std::string_view text = TextAt(note.content, at);
      at += text.size() + 1;
      return std::string(text);
    };
    UsdtProbe probe{.provider = next_text(), .name = next_text(), .arguments = next_text()};
    // Prelinking moves the sections, and leaves the notes as they were.
    const uint64_t shift = base != nullptr && address(1) != 0 ? base->address - address(1) : 0;
    const std::optional<uint64_t> offset = file.layout().OffsetOf(address(0) + shift);
    if (!offset || address(0) == 0 || probe.name.empty()) continue;
    probe.file_offset = *offset;
    if (address(2) != 0) {
      probe.semaphore_offset = file.layout().OffsetOf(address(2) + shift).value_or(0);
    }
    if (probe.semaphore_offset != 0) {
      probe.shared_page = FindSharedPage(file, probe, address(2) + shift);
    }
    probes.push_back(std::move(probe));
  }
  return probes;
}

}  // namespace tracerd::inline binary
