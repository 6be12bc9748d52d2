// What a binary says about its code. Plain values, which also pass from the helper to the daemon.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace tracerd::inline binary {

struct SourceLocation {
  // Demangled.
  std::string function;
  // The symbol as the file has it; empty if it equals `function`.
  std::string raw_name;
  // Empty and 0 if not known.
  std::string file;
  uint32_t line = 0;
};

struct AddressName {
  // The inline chain, innermost first; the last holds the code. Empty: no symbol covers it.
  std::vector<SourceLocation> locations;
  // Also set without a symbol, where the unwind tables say where the function starts.
  uint32_t function_offset = 0;
};

struct FunctionInfo {
  // `name` is demangled; `raw_name` is as the file has it.
  std::string name;
  std::string raw_name;
  uint64_t address = 0;
  uint64_t file_offset = 0;
  uint64_t size = 0;
  // An IFUNC: this code only chooses the implementation, once, when the file is loaded.
  bool is_resolver = false;
};

// A symbol that a pattern matches, but which no call enters.
struct SkippedFunction {
  std::string name;
  std::string reason;
};

struct FunctionMatches {
  // One for each address, in order of address.
  std::vector<FunctionInfo> functions;
  // Parts split from a matching function, such as f.cold.
  std::vector<FunctionInfo> fragments;
  std::vector<SkippedFunction> skipped;
  // If nothing matches, the names that may have been meant.
  std::vector<std::string> nearest;
};

struct UsdtProbe {
  std::string provider;
  std::string name;
  // As the note has them, such as "-4@%edi 8@-16(%rbp)".
  std::string arguments;
  uint64_t file_offset = 0;
  // 0 if it has no semaphore.
  uint64_t semaphore_offset = 0;

  // Set only if two writable segments map the semaphore's page of the file, as lld and mold lay it
  // out. While the file is being loaded, the kernel raises the copy in the wrong one.
  struct SharedPage {
    // The file offset of an instruction that runs after loading; 0 if none is known.
    uint64_t startup_offset = 0;
    // From that instruction to the semaphore, in memory.
    uint64_t distance = 0;
    // How many read-only segments map the probe's instruction. Each gets a breakpoint, and the
    // kernel lowers the semaphore once for each that it removes.
    uint64_t breakpoints = 0;
  };
  std::optional<SharedPage> shared_page;
};

}  // namespace tracerd::inline binary
