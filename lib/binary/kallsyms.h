// The kernel's symbols, with those of modules and BPF programs, from /proc/kallsyms.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lib/base/status.h"
#include "lib/binary/names.h"

namespace tracerd::inline binary {

// The views last as long as the table.
struct KernelSymbol {
  uint64_t address = 0;
  uint64_t size = 0;
  std::string_view name;
  // Empty for the kernel itself; "bpf" for a BPF program.
  std::string_view module;
};

// The kernel's own code, whose symbols never change. Empty if the kernel hides its addresses.
struct KernelText {
  uint64_t start = 0;
  uint64_t end = 0;

  bool Holds(uint64_t address) const { return address >= start && address < end; }
};

struct KernelFunctionMatches {
  // Real function entry points, by address. A name that kallsyms lists twice appears twice.
  std::vector<KernelSymbol> functions;
  std::vector<SkippedFunction> skipped;
};

// A parsed /proc/kallsyms. Immutable, so any thread may use it.
class KernelSymbols {
 public:
  // From the text of /proc/kallsyms and /proc/modules.
  static KernelSymbols Parse(std::string_view kallsyms, std::string_view modules = "");
  // From /proc/kallsyms or a copy of it, and the text of /proc/modules.
  static StatusOr<KernelSymbols> Read(const std::string& path, std::string_view modules);

  // The symbol that covers `address`.
  std::optional<KernelSymbol> Find(uint64_t address) const;
  // `pattern` is a name or a glob; a name also finds clones such as f.isra.0. `module` is a glob,
  // "vmlinux" for the kernel itself, or empty for any.
  KernelFunctionMatches FindFunctions(std::string_view pattern, std::string_view module = "") const;
  // "; did you mean X?", or "".
  std::string Suggest(std::string_view name) const;

  KernelText text() const { return text_; }

 private:
  struct Entry {
    uint64_t address;
    uint32_t name_offset;
    uint16_t module;
    char type;
  };
  struct Module {
    std::string name;
    // 0 if not known.
    uint64_t end = 0;
  };

  void AddLine(std::string_view line);
  void Index(std::string_view modules);
  std::string_view NameOf(const Entry& entry) const { return names_.data() + entry.name_offset; }
  KernelSymbol SymbolAt(size_t index) const;

  std::vector<Entry> entries_;
  // Each ends in a NUL.
  std::string names_;
  std::vector<Module> modules_{1};
  KernelText text_;
};

}  // namespace tracerd::inline binary
