#include "lib/binary/kallsyms.h"

#include <dlfcn.h>
#include <gnu/lib-names.h>

#include "lib/base/fd.h"
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "lib/binary/demangle.h"

namespace tracerd::inline binary {
namespace {

// kallsyms gives no sizes. This bounds code that belongs to no module, such as a BPF program.
constexpr uint64_t kLargestLooseSymbol = 256 * kKiB;

bool IsFunction(char type) { return type == 't' || type == 'T' || type == 'w' || type == 'W'; }

// Why the symbol is not a function entry that can be probed; empty if it is one.
std::string_view WhyNotAnEntry(std::string_view name, std::string_view module) {
  if (IsFunctionFragment(name)) return "a part of a function, which is never called";
  if (name.starts_with("__pfx_") || name.starts_with("__cfi_")) return "padding before a function";
  if (module == "bpf" || module.starts_with("__builtin__")) return "generated code";
  return "";
}

bool IsInCLibrary(const std::string& function) {
  void* library = dlopen(LIBC_SO, RTLD_LAZY | RTLD_NOLOAD);
  if (library == nullptr) return false;
  const bool is_there = dlsym(library, function.c_str()) != nullptr;
  dlclose(library);
  return is_there;
}

}  // namespace

StatusOr<KernelSymbols> KernelSymbols::Read(const std::string& path, std::string_view modules) {
  // A piece at a time: the text is several times the size of the table.
  ASSIGN_OR_RETURN(const Fd fd, Open(path));
  KernelSymbols table;
  std::string text(64 * kKiB, '\0');
  for (size_t held = 0;;) {
    ASSIGN_OR_RETURN(const size_t got, ReadUpTo(fd.get(), text.data() + held, text.size() - held));
    if (got == 0) break;
    const std::string_view piece(text.data(), held + got);
    const size_t whole = piece.rfind('\n') + 1;
    for (const std::string_view line : Lines(piece.substr(0, whole))) table.AddLine(line);
    held = piece.size() - whole;
    std::memmove(text.data(), text.data() + whole, held);
  }
  table.Index(modules);
  return table;
}

KernelSymbols KernelSymbols::Parse(std::string_view kallsyms, std::string_view modules) {
  KernelSymbols table;
  for (const std::string_view line : Lines(kallsyms)) table.AddLine(line);
  table.Index(modules);
  return table;
}

// "ffffffffc0201000 t name\t[module]"
void KernelSymbols::AddLine(std::string_view line) {
  const size_t space = line.find(' ');
  if (space == std::string_view::npos || line.size() < space + 4) return;
  const std::optional<uint64_t> address = ParseInteger<uint64_t>(line.substr(0, space), 16);
  const char type = line[space + 1];
  std::string_view name = line.substr(space + 3);
  if (!address || type == 'A' || type == 'a' || name.starts_with('$')) return;
  size_t module = 0;
  if (const size_t tab = name.find('\t'); tab != std::string_view::npos) {
    std::string_view owner = name.substr(tab + 1);
    if (owner.size() > 2) owner = owner.substr(1, owner.size() - 2);
    name = name.substr(0, tab);
    if (modules_.back().name != owner && modules_.size() <= UINT16_MAX) {
      modules_.push_back({.name = std::string(owner)});
    }
    module = modules_.size() - 1;
  }
  if (module == 0 && name == "_stext") text_.start = *address;
  if (module == 0 && name == "_etext") text_.end = *address;
  entries_.push_back(
      {*address, static_cast<uint32_t>(names_.size()), static_cast<uint16_t>(module), type});
  names_.append(name).push_back('\0');
}

void KernelSymbols::Index(std::string_view modules) {
  // Of several names for one address, the kernel lists first the one that it would print.
  const auto unsorted = std::ranges::is_sorted_until(entries_, {}, &Entry::address);
  std::ranges::stable_sort(unsorted, entries_.end(), {}, &Entry::address);
  std::ranges::inplace_merge(entries_, unsorted, {}, &Entry::address);
  entries_.shrink_to_fit();
  names_.shrink_to_fit();
  // "name size users dependents state address"
  for (const std::string_view line : Lines(modules)) {
    const std::vector<std::string_view> words = Words(line);
    if (words.size() < 6) continue;
    const auto module = std::ranges::find(modules_, words[0], &Module::name);
    if (module == modules_.end()) continue;
    module->end = ParseInteger<uint64_t>(words[5], 16).value_or(0) +
                  ParseInteger<uint64_t>(words[1]).value_or(0);
  }
}

KernelSymbol KernelSymbols::SymbolAt(size_t index) const {
  const Entry& entry = entries_[index];
  const Module& module = modules_[entry.module];
  const auto next = std::ranges::upper_bound(entries_, entry.address, {}, &Entry::address);
  uint64_t size = next != entries_.end() ? next->address - entry.address : UINT64_MAX;
  if (entry.module != 0) {
    size = std::min(size,
                    module.end > entry.address ? module.end - entry.address : kLargestLooseSymbol);
  } else if (next == entries_.end() || next->module != 0 || entry.address == text_.end) {
    size = 0;
  }
  return {entry.address, size, NameOf(entry), module.name};
}

std::optional<KernelSymbol> KernelSymbols::Find(uint64_t address) const {
  auto at = std::ranges::upper_bound(entries_, address, {}, &Entry::address);
  // With its addresses hidden, the kernel lists every symbol at 0.
  if (at == entries_.begin() || std::prev(at)->address == 0) return std::nullopt;
  const uint64_t start = (--at)->address;
  while (at != entries_.begin() && std::prev(at)->address == start) --at;
  const KernelSymbol symbol = SymbolAt(at - entries_.begin());
  if (address - start >= symbol.size) return std::nullopt;
  return symbol;
}

KernelFunctionMatches KernelSymbols::FindFunctions(std::string_view pattern,
                                                   std::string_view module) const {
  const bool is_glob = IsGlob(pattern);
  const std::string_view prefix = pattern.substr(0, pattern.find_first_of("*?[\\"));
  const auto fits = [&](std::string_view name) {
    return is_glob ? GlobMatches(pattern, name) : name == pattern;
  };
  KernelFunctionMatches matches;
  for (size_t i = 0; i < entries_.size(); ++i) {
    const std::string_view name = NameOf(entries_[i]);
    if (!IsFunction(entries_[i].type) || !name.starts_with(prefix)) continue;
    if (!fits(name) && !fits(WithoutCloneSuffix(name))) continue;
    const KernelSymbol symbol = SymbolAt(i);
    if (!module.empty() &&
        !GlobMatches(module, symbol.module.empty() ? "vmlinux" : symbol.module)) {
      continue;
    }
    if (const std::string_view reason = WhyNotAnEntry(name, symbol.module); !reason.empty()) {
      matches.skipped.push_back({std::string(name), std::string(reason)});
    } else if (matches.functions.empty() || symbol.address == 0 ||
               matches.functions.back().address != symbol.address) {
      matches.functions.push_back(symbol);
    }
  }
  return matches;
}

std::string KernelSymbols::Suggest(std::string_view name) const {
  // Whoever asks for `read` means the system call or its wrapper, and no name that looks like it.
  const std::string bare(name.substr(name.starts_with("sys_") ? 4 : 0));
  std::vector<std::string> meant;
  for (const char* prefix : {"__x64_sys_", "__arm64_sys_", "vfs_"}) {
    if (IsGlob(bare) || FindFunctions(prefix + bare).functions.empty()) continue;
    meant.push_back(prefix + bare + (*prefix == '_' ? " (the system call)" : ""));
  }
  if (IsInCLibrary(bare)) meant.push_back(fmt::format("libc:{} (in the C library)", bare));
  if (!meant.empty()) return fmt::format("; did you mean {}?", fmt::join(meant, " or "));

  constexpr size_t kLengthSlack = 4;
  std::vector<std::string> candidates;
  for (const Entry& entry : entries_) {
    const std::string_view candidate = WithoutCloneSuffix(NameOf(entry));
    if (IsFunction(entry.type) && candidate.size() + kLengthSlack >= name.size() &&
        candidate.size() <= name.size() + kLengthSlack &&
        WhyNotAnEntry(NameOf(entry), "").empty()) {
      candidates.emplace_back(candidate);
    }
  }
  return DidYouMean(name, candidates);
}

}  // namespace tracerd::inline binary
