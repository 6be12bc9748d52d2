// Names kernel addresses by asking the kernel for each, which takes microseconds where reading
// /proc/kallsyms takes some 70 ms. It needs Linux 5.16. Not thread-safe.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "daemon/stacks/kernel_symbols.h"

struct kernel_lookup_bpf;

namespace tracerd::inline stacks {

// Parses the output of printk's %pS, such as "ext4_read+0x10/0x50 [ext4]". The result points into
// `text`.
std::optional<KernelSymbol> ParsePrintedSymbol(std::string_view text, uint64_t address);

// Whether `name` is the name of one of KernelLookup's BPF programs.
bool IsKernelLookupName(std::string_view name);

class KernelLookup {
 public:
  // Fails where the kernel is too old, or hides its addresses from the daemon.
  static StatusOr<std::unique_ptr<KernelLookup>> Create();
  KernelLookup(const KernelLookup&) = delete;
  KernelLookup& operator=(const KernelLookup&) = delete;
  ~KernelLookup();

  // The symbol that covers `address`. Its views last until ForgetLoadedCode.
  std::optional<KernelSymbol> Find(uint64_t address);
  // Clears the cache. Call it when modules or BPF programs have changed.
  void ForgetLoadedCode();
  KernelText text() const;

 private:
  struct Known {
    uint64_t size = 0;
    std::string name;
    std::string module;
  };

  explicit KernelLookup(kernel_lookup_bpf* programs) : programs_(programs) {}
  std::optional<KernelSymbol> AskKernel(uint64_t address);

  kernel_lookup_bpf* const programs_;
  // Keyed by a symbol's start address, so it has at most one entry per kernel symbol.
  std::map<uint64_t, Known> known_;
};

}  // namespace tracerd::inline stacks
