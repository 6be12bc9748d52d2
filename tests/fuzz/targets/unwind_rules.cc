// Where unwind rules come from, which is any part of a user's ELF file, and the unwinder that
// follows them.
#include <dwarf.h>
#include <elf.h>

#include "daemon/kernel/tracefs/probe_architecture.h"
#include "daemon/stacks/messages.h"
#include "lib/binary/binary.h"
#include "lib/binary/bytes.h"
#include "lib/binary/operand_recipe.h"
#include "lib/binary/probe_points.h"
#include "lib/binary/rule_inference.h"
#include "lib/binary/unwinder.h"
#include "lib/binary/usdt.h"
#include "tests/fuzz/checks.h"
#include "tests/fuzz/input.h"
#include "tests/fuzz/parser.h"
#include "tests/rig/files.h"

namespace tracerd::fuzz {
namespace {

constexpr uint64_t kStackStart = 0x7000;
constexpr uint64_t kCodeStart = 0x100;

// A reply that the daemon refuses would cost every name in the file.
void RequireDaemonAccepts(const UnwindRule& rule) {
  WireWriter out;
  Write(out, rule);
  WireReader in(out.bytes());
  UnwindRule received;
  Read(in, received);
  Require(in.Finish().ok() && received == rule, "a rule reaches the daemon unchanged");
}

void Follow(const UnwindRule& rule, const Architecture& cpu) {
  static const std::string stack = Packed<uint64_t>({0x7010, 0x101, 0x7020, 0x102, 0, 0x103, 0, 0});
  RequireDaemonAccepts(rule);
  ThreadState thread{.architecture = &cpu};
  for (uint8_t number = 0; number <= cpu.program_counter; ++number) {
    thread.registers.Set(number, kStackStart);
  }
  Unwinder unwinder(thread, stack);
  for (int depth = 0; depth < 4 && unwinder.Step(rule) == UnwindStep::kMoved; ++depth) {
  }
}

void ReadFunction(Binary& binary, const FunctionInfo& function) {
  const ElfFile& elf = binary.elf();
  const CodeView code{
      .machine = elf.machine(),
      .bytes_at = [&](uint64_t address, uint64_t size) { return elf.BytesAt(address, size); },
      .function_at = [&](uint64_t address) { return binary.FunctionAt(address); },
      .address_of = [&](std::string_view symbol) { return binary.AddressOfSymbol(symbol); }};
  if (const StatusOr<ProbePoints> found = FindProbePoints(code, function, true); found.ok()) {
    Require(found->points.at(0).role == ProbePoint::kEntry, "a function's entry comes first");
  }
  const std::string_view bytes = elf.BytesAt(function.address, 32);
  RequireInside(bytes, elf.image());
  FindOperandRecipe(elf.machine(), bytes, bytes.size() / 2);
}

size_t ReadUsdtProbes(const ElfFile& elf) {
  const std::vector<UsdtProbe> probes = FindUsdtProbes(elf);
  for (const UsdtProbe& probe : probes) {
    for (const ProbeArchitecture* cpu : {&kX86_64Probes, &kArm64Probes}) {
      for (const std::optional<ProbeFetch>& fetch : ParseUsdtArguments(*cpu, probe.arguments)) {
        Require(!fetch || std::ranges::all_of(fetch->register_name + fetch->type, isalnum),
                "only plain words of a note reach a probe's definition");
      }
    }
  }
  return probes.size();
}

// Asks all that the helper does, and counts the rules and probes that it found.
size_t ReadElf(std::string bytes) {
  auto elf = ElfFile::FromBytes(std::move(bytes));
  if (!elf.ok()) return 0;
  Binary binary(*std::move(elf));
  binary.WantedDebugFile();

  std::vector<uint64_t> addresses = {binary.elf().entry()};
  for (const ElfSection& section : binary.elf().sections()) {
    if ((section.flags & SHF_EXECINSTR) == 0 || addresses.size() > 16) continue;
    addresses.insert(addresses.end(), {section.address + 1, section.address + section.size / 2});
  }
  const std::vector<FunctionInfo> functions = binary.FindFunctions("*").functions;
  for (size_t i = functions.size(); i > 0 && addresses.size() < 24; i /= 2) {
    ReadFunction(binary, functions[i - 1]);
    addresses.push_back(functions[i - 1].address + functions[i - 1].size / 2);
  }

  size_t found = ReadUsdtProbes(binary.elf());
  for (const uint64_t address : addresses) {
    const CodeSite site = binary.SiteAt(address);
    if (const Architecture* cpu = ArchitectureOf(binary.elf().machine())) {
      Follow(site.rule, *cpu);
      Follow(binary.inference().RuleBefore(address), *cpu);
      Follow(binary.inference().RuleInCall(address), *cpu);
    }
    found += site.rule.kind != UnwindRule::kUnknown;
    WireWriter name;
    Write(name, binary.Name(address));
    NameReader reader(name.bytes());
    while (reader.Next()) {
    }
    RequireOk(reader.Finish());
  }
  return found;
}

bool ReadElfFile(std::string_view input) { return ReadElf(std::string(input)) != 0; }

Seeds ElfFileSeeds() {
  Seeds seeds;
  for (const char* name :
       {"stack_library_lld", "stack_library_mold", "arm64_library", "probe_targets"}) {
    seeds.push_back(rig::Contents(rig::Workload(name)));
  }
  return seeds;
}

// Within one section, or the headers, and in place, since every offset after it would be wrong.
void MutateFile(std::string& input, Mutator& mutator) {
  size_t start = 0;
  size_t size = input.size();
  if (const auto elf = ElfFile::FromBytes(input); elf.ok() && !(*elf)->sections().empty()) {
    const ElfSection& section = (*elf)->sections()[mutator.Below((*elf)->sections().size())];
    const auto header = LoadAt<Elf64_Ehdr>(input, 0);
    std::tie(start, size) =
        mutator.OneIn(10) ? std::pair<size_t, size_t>(0, 512)
        : mutator.OneIn(4)
            ? std::pair(header.e_shoff + section.index * sizeof(Elf64_Shdr), sizeof(Elf64_Shdr))
            : std::pair(section.offset, section.size);
  }
  if (start >= input.size()) start = 0;
  std::string piece = input.substr(start, size);
  size = piece.size();
  mutator.MutateBytes(piece);
  piece.resize(size);
  input.replace(start, size, piece);
}

// A file with 64 bytes of code and one more section, which ends it. The first byte of `input`
// picks the machine, and the rest is the section.
std::string ElfAround(const std::string& name, uint32_t type, std::string_view input) {
  const std::string names = std::string("\0.text\0", 7) + name + '\0';
  const uint64_t table = kCodeStart + 128;
  const uint64_t content = table + 4 * sizeof(Elf64_Shdr);
  const uint16_t machine = LoadAt<uint8_t>(input, 0) % 2 == 0 ? EM_X86_64 : EM_AARCH64;
  input.remove_prefix(std::min<size_t>(input.size(), 1));
  std::string file = BytesOf(Elf64_Ehdr{{0x7f, 'E', 'L', 'F', ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
                                        ET_DYN,
                                        machine,
                                        EV_CURRENT,
                                        0,
                                        sizeof(Elf64_Ehdr),
                                        table,
                                        0,
                                        sizeof(Elf64_Ehdr),
                                        sizeof(Elf64_Phdr),
                                        1,
                                        sizeof(Elf64_Shdr),
                                        4,
                                        1});
  file += BytesOf(Elf64_Phdr{.p_type = PT_LOAD, .p_filesz = content + input.size()});
  file.resize(kCodeStart + 64);
  file.append(names).resize(table + sizeof(Elf64_Shdr));
  file += BytesOf(Elf64_Shdr{0, SHT_STRTAB, 0, 0, kCodeStart + 64, names.size()});
  file += BytesOf(Elf64_Shdr{1, SHT_PROGBITS, SHF_EXECINSTR, kCodeStart, kCodeStart, 64});
  file += BytesOf(Elf64_Shdr{7, type, SHF_ALLOC, content, content, input.size()});
  return file.append(input);
}

// The parts are the machine, a CIE after its id, and an FDE's instructions.
bool ReadCallFrames(std::string_view input) {
  const Parts parts(input);
  const std::string cie = Packed<uint32_t>({uint32_t(parts[1].size() + 4), 0}).append(parts[1]);
  const std::string fde =
      Packed<uint32_t>({uint32_t(parts[2].size() + 13), uint32_t(cie.size() + 4), kCodeStart, 64}) +
      '\0' + std::string(parts[2]);
  return ReadElf(ElfAround(".eh_frame", SHT_PROGBITS, LoadAt<char>(parts[0], 0) + cie + fde)) != 0;
}

Seeds CallFrameSeeds() {
  const auto bytes = Packed<uint8_t>;
  const std::string x86 = bytes({1, 'z', 'R', 0, 1, 0x78, 16, 1, DW_EH_PE_udata4, DW_CFA_def_cfa, 7,
                                 8, DW_CFA_offset | 16, 1});
  const std::string arm64_signal =
      bytes({1, 'z', 'R', 'S', 0, 4, 0x78, 30, 1, DW_EH_PE_udata4, DW_CFA_def_cfa, 31, 0});
  const std::string prologue = bytes({DW_CFA_advance_loc | 1, DW_CFA_def_cfa_offset, 16,
                                      DW_CFA_offset | 6, 2, DW_CFA_register, 3, 1});
  const std::string plt =
      bytes({DW_CFA_def_cfa_expression, 11, DW_OP_breg7, 8, DW_OP_breg16, 0, DW_OP_lit15, DW_OP_and,
             DW_OP_lit11, DW_OP_ge, DW_OP_lit3, DW_OP_shl, DW_OP_plus});
  const std::string realigned =
      bytes({DW_CFA_def_cfa_expression, 5, DW_OP_breg6, 0x78, DW_OP_deref, DW_OP_plus_uconst, 8,
             DW_CFA_expression, 6, 2, DW_OP_breg6, 0, DW_CFA_val_expression, 3, 3, DW_OP_const1s, 8,
             DW_OP_minus});
  return {Parts::Join({"0", x86, prologue}), Parts::Join({"0", x86, plt}),
          Parts::Join({"0", x86, realigned}), Parts::Join({"1", arm64_signal, prologue})};
}

bool ReadGoTable(std::string_view input) {
  return ReadElf(ElfAround(".gopclntab", SHT_PROGBITS, input)) != 0;
}

// One function: the header, its name at 72, its frame sizes at 88, and the index at 96.
Seeds GoTableSeeds() {
  const std::string table = Packed<uint32_t>({0xfffffff1, 0x08010000}) +
                            Packed<uint64_t>({1, 0, kCodeStart, 72, 0, 0, 88, 96}) +
                            "main.main.func1" + Packed<uint8_t>({0, 0, 2, 4, 32, 60, 0, 0, 0}) +
                            Packed<uint32_t>({0, 16, 64, 0, 0, 0, 0, 0, 1});
  return {"0" + table, "1" + table};
}

bool ReadNotes(std::string_view input) { return ReadElf(ElfAround(".note", SHT_NOTE, input)) != 0; }

Seeds NoteSeeds() {
  Seeds seeds;
  for (const char* arguments : {"-4@%edi 8@-16(%r12) 1@$5", "8@[sp, #16] -2@x3 4@0x10"}) {
    const std::string content = Packed<uint64_t>({kCodeStart, 0, kCodeStart + 8}) + "app" + '\0' +
                                "start" + '\0' + arguments + '\0';
    seeds.push_back("0" + Packed<uint32_t>({4, 4, NT_GNU_BUILD_ID}) + "GNU" + '\0' + "abcd" +
                    Packed<uint32_t>({8, uint32_t(content.size()), 3}) + "stapsdt" + '\0' +
                    content);
  }
  return seeds;
}

const Registered<Parser> kElfFiles(
    {.target = "unwind_rules",
     .name = "elf_files",
     .seeds = ElfFileSeeds,
     .words = ".cold .isra.0 _Z1fi _RNvC1a1f .gnu_debuglink .plt.sec",
     .run = ReadElfFile,
     .mutate = MutateFile});
const Registered<Parser> kCallFrames({.target = "unwind_rules",
                                      .name = "call_frames",
                                      .seeds = CallFrameSeeds,
                                      .run = ReadCallFrames});
const Registered<Parser> kGoTables({.target = "unwind_rules",
                                    .name = "go_tables",
                                    .seeds = GoTableSeeds,
                                    .words = "runtime.goexit runtime.systemstack .abi0",
                                    .run = ReadGoTable});
const Registered<Parser> kNotes({.target = "unwind_rules",
                                 .name = "usdt_notes",
                                 .seeds = NoteSeeds,
                                 .words = "%rax %sil %r8d ( ) [ ] w30 $-0x8000000000000000 -128@",
                                 .run = ReadNotes});

}  // namespace
}  // namespace tracerd::fuzz
