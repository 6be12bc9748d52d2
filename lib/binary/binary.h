// An ELF file with its debug files: names, lines and unwind rules, by ELF address. Each index is
// built on first use. Not thread-safe. The daemon uses it only through its helper: see
// daemon/stacks.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "lib/binary/elf_file.h"
#include "lib/binary/go_functions.h"
#include "lib/binary/names.h"

namespace tracerd::inline binary {

class CallFrameInfo;
class DwarfData;
class RuleInference;
class SourceLines;
class SymbolTable;
struct CodeSite;
struct DebugReference;
struct UnwindRule;

class Binary {
 public:
  explicit Binary(std::unique_ptr<ElfFile> elf);
  ~Binary();

  // Opens a program, library, vmlinux or debug file, and attaches the debug files that it refers
  // to, from beside it and from `debug_directories`.
  static StatusOr<std::unique_ptr<Binary>> Open(const std::string& path,
                                                const std::vector<std::string>& debug_directories);

  const ElfFile& elf() const { return *elf_; }
  // Debug files that Open found and refused, each with the reason.
  const std::vector<std::string>& notes() const { return notes_; }

  // The next file that would add to what is known: the debug file, then its dwz supplement.
  std::optional<DebugReference> WantedDebugFile() const;
  // Refuses a file that is not the wanted one. Call it before any look-up.
  Status AttachDebugFile(std::unique_ptr<ElfFile> file);

  // `with_lines` adds source lines and inlined functions, where there is DWARF.
  AddressName Name(uint64_t address, bool with_lines = true);
  // Goes by what unwinding needs anyway: the index of .eh_frame, or Go's table of functions.
  std::optional<uint64_t> IndexedFunctionStart(uint64_t address);
  // The function, fragment or PLT stub that covers `address`.
  std::optional<FunctionInfo> FunctionAt(uint64_t address);
  // `pattern` is a name or a glob, for the symbol, or its demangled form with or without
  // parameters. A name also finds the compiler's clones of it, such as f.isra.0.
  FunctionMatches FindFunctions(std::string_view pattern);
  // The address of a function or of a plain label, such as the kernel's _stext.
  std::optional<uint64_t> AddressOfSymbol(std::string_view name) const;
  // The unwind rule from the CFI tables, or from a recognised code pattern.
  UnwindRule RuleAt(uint64_t address);
  // Like RuleAt, but infers a rule from the instructions if there is none, and adds the site's
  // traits.
  CodeSite SiteAt(uint64_t address);
  // The address to look up for a frame at `address`. It differs where Go makes up a return address.
  uint64_t FrameAddressFor(uint64_t address);
  RuleInference& inference();

  bool is_go() const { return is_go_; }
  // Whether it is Go's assembly, which takes its arguments on the stack.
  bool IsGoAssembly(const FunctionInfo& function);
  bool has_dwarf() const;
  // Whether its symbols or DWARF are so large that the first name or line takes long to find.
  bool has_slow_names() const;
  // See ElfFile::ReleasePages.
  void ReleasePages() const;
  // An estimate of the memory that the indexes built so far hold.
  size_t memory_bytes() const;

 private:
  void AttachDebugFiles(const std::string& path, const std::vector<std::string>& directories);
  const ElfFile& dwarf_file() const { return debug_ ? *debug_ : *elf_; }
  SymbolTable& symbols();
  DwarfData& dwarf();
  CallFrameInfo& eh_frame();
  const GoFunctions& go_functions();
  std::optional<uint64_t> FunctionStart(uint64_t address);
  std::optional<GoFunctions::Function> GoFunctionAt(uint64_t address);
  bool SwitchesStack(uint64_t address);
  UnwindRule RuleOnOneStack(uint64_t address);
  UnwindRule RuleFromCfi(uint64_t address);
  UnwindRule RuleWithoutCfi(uint64_t address);

  std::unique_ptr<ElfFile> elf_;
  bool is_go_;
  std::unique_ptr<ElfFile> debug_;
  std::unique_ptr<ElfFile> supplement_;
  std::vector<std::string> notes_;
  std::unique_ptr<SymbolTable> symbols_;
  std::unique_ptr<DwarfData> dwarf_;
  std::unique_ptr<SourceLines> lines_;
  std::unique_ptr<DwarfData> frame_dwarf_;
  std::unique_ptr<CallFrameInfo> eh_frame_;
  std::unique_ptr<CallFrameInfo> debug_frame_;
  std::unique_ptr<RuleInference> inference_;
  std::optional<GoFunctions> go_functions_;
};

}  // namespace tracerd::inline binary
