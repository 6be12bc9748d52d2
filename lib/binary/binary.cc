#include "lib/binary/binary.h"

#include <elf.h>
#include <libdeflate.h>

#include "lib/base/text.h"
#include "lib/base/units.h"
#include "lib/binary/bytes.h"
#include "lib/binary/call_frame_info.h"
#include "lib/binary/code_site.h"
#include "lib/binary/debug_files.h"
#include "lib/binary/dwarf_data.h"
#include "lib/binary/elf_symbols.h"
#include "lib/binary/function_search.h"
#include "lib/binary/known_code.h"
#include "lib/binary/plt.h"
#include "lib/binary/rule_inference.h"
#include "lib/binary/source_lines.h"
#include "lib/binary/symbol_table.h"

namespace tracerd::inline binary {
namespace {

// How far an entry point without call frame information is taken to run.
constexpr uint64_t kEntryCodeBytes = 96;
// Each of these takes some tens of milliseconds to read.
constexpr size_t kManySymbols = 100'000;
constexpr size_t kLargeMiniDebugBytes = 256 * kKiB;
constexpr uint64_t kLargeDwarfBytes = 16 * kMiB;

}  // namespace

Binary::Binary(std::unique_ptr<ElfFile> elf) : elf_(std::move(elf)), is_go_(IsGoBinary(*elf_)) {}

Binary::~Binary() = default;

StatusOr<std::unique_ptr<Binary>> Binary::Open(const std::string& path,
                                               const std::vector<std::string>& debug_directories) {
  ASSIGN_OR_RETURN(auto elf, ElfFile::OpenPath(path));
  auto binary = std::make_unique<Binary>(std::move(elf));
  binary->AttachDebugFiles(path, debug_directories);
  return binary;
}

void Binary::AttachDebugFiles(const std::string& path,
                              const std::vector<std::string>& directories) {
  const std::optional<DebugReference> reference = WantedDebugFile();
  if (!reference) return;
  for (const std::string& candidate : DebugFileCandidates(*reference, path, directories)) {
    auto file = ElfFile::OpenPath(candidate);
    if (ErrnoOf(file.status()) == ENOENT || ErrnoOf(file.status()) == ENOTDIR) continue;
    const Status status = file.ok()
                              ? WithContext(AttachDebugFile(*std::move(file)), Printable(candidate))
                              : file.status();
    if (status.ok()) return AttachDebugFiles(candidate, directories);
    notes_.push_back("ignored a debug file: " + MessageOf(status));
  }
}

std::optional<DebugReference> Binary::WantedDebugFile() const {
  if (!debug_ && !HasDwarfSection(*elf_, "info")) {
    DebugReference reference{.build_id = std::string(elf_->build_id()),
                             .link = std::string(TextAt(elf_->SectionBytes(".gnu_debuglink"), 0))};
    if (reference.build_id.empty() && reference.link.empty()) return std::nullopt;
    return reference;
  }
  const std::string_view link = dwarf_file().SectionBytes(".gnu_debugaltlink");
  const std::string_view path = TextAt(link, 0);
  if (supplement_ || link.size() <= path.size() + 1) return std::nullopt;
  return DebugReference{.build_id = std::string(link.substr(path.size() + 1, kMaxBuildIdBytes)),
                        .link = std::string(path),
                        .is_supplement = true};
}

Status Binary::AttachDebugFile(std::unique_ptr<ElfFile> file) {
  const std::optional<DebugReference> wanted = WantedDebugFile();
  if (!wanted || symbols_ || dwarf_ || debug_frame_) return Failed("no debug file is wanted");
  if (wanted->build_id.empty()) {
    const std::string_view link = elf_->SectionBytes(".gnu_debuglink");
    const auto checksum = LoadAt<uint32_t>(link, RoundUp(wanted->link.size() + 1, 4));
    if (checksum != libdeflate_crc32(0, file->image().data(), file->image().size())) {
      return Failed("it is stale: its checksum is not the one in the debug link");
    }
  } else if (file->build_id() != wanted->build_id) {
    return Failed("it is stale: its build id is not {}", HexBytes(wanted->build_id));
  }
  (wanted->is_supplement ? supplement_ : debug_) = std::move(file);
  return OkStatus();
}

SymbolTable& Binary::symbols() {
  if (!symbols_) symbols_ = std::make_unique<SymbolTable>(*elf_, debug_.get());
  return *symbols_;
}

DwarfData& Binary::dwarf() {
  if (!dwarf_) dwarf_ = std::make_unique<DwarfData>(dwarf_file(), supplement_.get());
  return *dwarf_;
}

CallFrameInfo& Binary::eh_frame() {
  if (!eh_frame_) eh_frame_ = std::make_unique<CallFrameInfo>(*elf_);
  return *eh_frame_;
}

AddressName Binary::Name(uint64_t address, bool with_lines) {
  AddressName name;
  const Symbol* symbol = symbols().Find(address);
  if (with_lines && dwarf().handle() != nullptr) {
    if (!lines_) lines_ = std::make_unique<SourceLines>(dwarf());
    name.locations = lines_->Locate(address, /*name_outermost=*/symbol == nullptr);
  }
  if (symbol != nullptr) {
    if (name.locations.empty()) name.locations.emplace_back();
    SourceLocation& outermost = name.locations.back();
    outermost.function = symbols().Demangled(*symbol);
    if (outermost.function != symbol->name) outermost.raw_name = symbol->name;
    name.function_offset = address - symbol->address;
    return name;
  }
  if (!name.locations.empty() && name.locations.back().function.empty()) name.locations.clear();
  name.function_offset = address - FunctionStart(address).value_or(address);
  return name;
}

std::optional<uint64_t> Binary::FunctionStart(uint64_t address) {
  if (const Symbol* symbol = symbols().Find(address)) return symbol->address;
  return IndexedFunctionStart(address);
}

std::optional<uint64_t> Binary::IndexedFunctionStart(uint64_t address) {
  if (const auto function = GoFunctionAt(address)) return function->address;
  const std::optional<uint64_t> start = IndexedFunctionBefore(*elf_, address);
  return start && eh_frame().Covers(address) ? start : std::nullopt;
}

std::optional<FunctionInfo> Binary::FunctionAt(uint64_t address) {
  const Symbol* symbol = symbols().Find(address);
  if (symbol == nullptr) return std::nullopt;
  FunctionInfo function = DescribeFunction(*symbol, elf_->layout());
  function.name = symbols().Demangled(*symbol);
  return function;
}

FunctionMatches Binary::FindFunctions(std::string_view pattern) {
  return SearchFunctions(symbols().all(), elf_->layout(), pattern);
}

std::optional<uint64_t> Binary::AddressOfSymbol(std::string_view name) const {
  for (const ElfSymbols& table :
       {ElfSymbols(*elf_, SHT_SYMTAB), ElfSymbols(dwarf_file(), SHT_SYMTAB),
        ElfSymbols(*elf_, SHT_DYNSYM)}) {
    for (size_t i = 1; i < table.size(); ++i) {
      const ElfSymbol symbol = table[i];
      if (symbol.section != nullptr && symbol.name == name) return symbol.address;
    }
  }
  return std::nullopt;
}

RuleInference& Binary::inference() {
  if (!inference_) {
    inference_ = std::make_unique<RuleInference>(
        *elf_, [this](uint64_t address) { return FunctionStart(address); });
  }
  return *inference_;
}

const GoFunctions& Binary::go_functions() {
  if (!go_functions_) go_functions_.emplace(*elf_);
  return *go_functions_;
}

// Go's own table can be searched where it lies, while symbols must first be read and sorted.
std::optional<GoFunctions::Function> Binary::GoFunctionAt(uint64_t address) {
  if (!is_go_) return std::nullopt;
  if (go_functions().size() > 0) return go_functions().Find(address);
  const Symbol* symbol = symbols().Find(address);
  if (symbol == nullptr) return std::nullopt;
  return GoFunctions::Function{
      .name = symbol->name, .address = symbol->address, .size = symbol->size};
}

bool Binary::IsGoAssembly(const FunctionInfo& function) {
  // The names in Go's own table lack this suffix.
  if (!symbols().is_from_go_table()) return function.raw_name.ends_with(".abi0");
  const auto found = go_functions().Find(function.address);
  return found && found->is_assembly;
}

uint64_t Binary::FrameAddressFor(uint64_t address) {
  const auto next = GoFunctionAt(address + 1);
  return next && next->address == address + 1 && MarksGoStackSwitch(next->name) ? address + 1
                                                                                : address;
}

bool Binary::SwitchesStack(uint64_t address) {
  const auto function = GoFunctionAt(address);
  return function && SwitchesGoStack(function->name);
}

CodeSite Binary::SiteAt(uint64_t address) {
  const Architecture* architecture = ArchitectureOf(elf_->machine());
  if (architecture == nullptr) return {};
  CodeSite site{.rule = RuleOnOneStack(address), .traits = TraitsOfCode(*elf_, address)};
  SiteTraits& traits = site.traits;
  // The C code in a Go program has .eh_frame, and Go's own has not.
  if (is_go_ && site.rule.kind == UnwindRule::kCall && !eh_frame().Covers(address)) {
    const bool has_frame = site.rule.frame_address != RuleAtEntry(*architecture).frame_address;
    traits.frame_record = has_frame ? SiteTraits::kOwnRecord : SiteTraits::kCallersRecord;
  }
  traits.switches_stack = SwitchesStack(address);
  if (traits.switches_stack) return {.traits = traits};

  // Go keeps frame pointers, and without names only they show where a goroutine starts.
  const auto is_nameless_go = [&] { return is_go_ && symbols().Find(address) == nullptr; };
  if (site.rule.kind == UnwindRule::kUnknown && !is_nameless_go()) {
    traits.is_inferred = true;
    site.rule = inference().RuleBefore(address);
    if (traits.ends_call) site.rule_in_call = inference().RuleInCall(address + 1);
  }
  if (KeepsFrameRecord(traits.is_inferred && traits.ends_call ? site.rule_in_call : site.rule,
                       *architecture)) {
    traits.frame_record = SiteTraits::kOwnRecord;
  }
  return site;
}

UnwindRule Binary::RuleAt(uint64_t address) {
  return SwitchesStack(address) ? UnwindRule() : RuleOnOneStack(address);
}

UnwindRule Binary::RuleOnOneStack(uint64_t address) {
  if (const auto function = GoFunctionAt(address); function && StartsGoStack(function->name)) {
    return {.kind = UnwindRule::kOutermost};
  }
  UnwindRule rule = SignalTrampolineRuleArm64(*elf_, address);
  if (rule.kind == UnwindRule::kUnknown) rule = SignalTrampolineRuleX86_64(*elf_, address);
  if (rule.kind == UnwindRule::kUnknown) {
    rule = CorrectedRule(*elf_, address, [this](uint64_t at) { return RuleFromCfi(at); });
  }
  if (rule.kind == UnwindRule::kUnknown) rule = CloneRule(*elf_, address);
  if (rule.kind == UnwindRule::kUnknown) rule = InitRule(*elf_, address);
  if (rule.kind == UnwindRule::kUnknown) rule = RuleWithoutCfi(address);
  return rule;
}

UnwindRule Binary::RuleFromCfi(uint64_t address) {
  UnwindRule rule = eh_frame().RuleAt(address);
  if (rule.kind != UnwindRule::kUnknown) return rule;
  if (!debug_frame_) {
    if (HasDwarfSection(dwarf_file(), "frame")) {
      frame_dwarf_ = std::make_unique<DwarfData>(dwarf_file(), DwarfData::FramesOnly());
    }
    Dwarf* tables = frame_dwarf_ ? frame_dwarf_->handle() : nullptr;
    debug_frame_ = std::make_unique<CallFrameInfo>(tables, elf_->machine());
  }
  return debug_frame_->RuleAt(address);
}

UnwindRule Binary::RuleWithoutCfi(uint64_t address) {
  const Architecture* architecture = ArchitectureOf(elf_->machine());
  if (architecture == nullptr) return {};
  if (is_go_) {
    UnwindRule rule = go_functions().RuleAt(address, *architecture);
    if (rule.kind != UnwindRule::kUnknown) return rule;
  }
  // The dynamic loader's entry point is such code.
  if (elf_->entry() != 0 && address - elf_->entry() < kEntryCodeBytes &&
      IndexedFunctionBefore(*elf_, address).value_or(0) < elf_->entry()) {
    return {.kind = UnwindRule::kOutermost};
  }
  if (IsInPlt(*elf_, address)) {
    if (elf_->machine() == EM_X86_64) return PltRuleX86_64(*elf_, address);
    if (elf_->machine() == EM_AARCH64) return PltRuleArm64(*elf_, address);
    return RuleAtEntry(*architecture);
  }
  const Symbol* symbol = symbols().Find(address);
  if (symbol == nullptr || symbol->type != STT_FUNC) return {};
  return symbol->address == address ? RuleAtEntry(*architecture)
                                    : LeafRule(*elf_, symbol->address, symbol->size);
}

bool Binary::has_dwarf() const { return HasDwarfSection(dwarf_file(), "info"); }

bool Binary::has_slow_names() const {
  size_t symbols = 0;
  uint64_t dwarf_bytes = 0;
  for (const ElfFile* file : {elf_.get(), debug_.get(), supplement_.get()}) {
    if (file == nullptr) continue;
    symbols += ElfSymbols(*file, SHT_SYMTAB).size() + ElfSymbols(*file, SHT_DYNSYM).size();
    dwarf_bytes += UsedDwarfBytes(*file);
  }
  return symbols > kManySymbols || dwarf_bytes > kLargeDwarfBytes ||
         elf_->SectionBytes(".gnu_debugdata").size() > kLargeMiniDebugBytes;
}

void Binary::ReleasePages() const {
  for (const ElfFile* file : {elf_.get(), debug_.get(), supplement_.get()}) {
    if (file != nullptr) file->ReleasePages();
  }
}

size_t Binary::memory_bytes() const {
  // What libdw keeps for the functions that it has unwound is reckoned from the size of the index.
  return elf_->sections().size() * 256 +
         (eh_frame_ ? elf_->frame_index().size * 2 + eh_frame_->memory_bytes() : 0) +
         (frame_dwarf_ ? frame_dwarf_->memory_bytes() : 0) +
         (debug_frame_ ? debug_frame_->memory_bytes() : 0) +
         (symbols_ ? symbols_->memory_bytes() : 0) + (dwarf_ ? dwarf_->memory_bytes() : 0) +
         (lines_ ? lines_->memory_bytes() : 0) + (inference_ ? inference_->memory_bytes() : 0);
}

}  // namespace tracerd::inline binary
