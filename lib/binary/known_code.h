// Unwind rules for code that is recognised by its instructions, since no table describes it.
#pragma once

#include <absl/functional/function_ref.h>

#include <cstdint>

#include "lib/binary/elf_file.h"
#include "lib/binary/unwind_rule.h"

namespace tracerd::inline binary {

// The rule for the code that a signal handler returns to; kUnknown elsewhere. Its CFI is missing or
// partial in arm64's kernel, and on x86-64 it is missing in musl and wrong in Go.
UnwindRule SignalTrampolineRuleArm64(const ElfFile& file, uint64_t address);
UnwindRule SignalTrampolineRuleX86_64(const ElfFile& file, uint64_t address);

// The rule for the system call in glibc's clone on x86-64; kUnknown elsewhere. The CFI ends just
// before the call, since both threads continue from there.
UnwindRule CloneRule(const ElfFile& file, uint64_t address);

// For _init and _fini on x86-64. Of kind kUnknown anywhere else.
UnwindRule InitRule(const ElfFile& file, uint64_t address);

// For an arm64 function that returns, calls nothing and leaves the stack pointer alone, as the
// vdso's clocks do. Of kind kUnknown for any other.
UnwindRule LeafRule(const ElfFile& file, uint64_t start, uint64_t size);

// The rule that `described` gives, corrected for glibc's lazy binding on arm64, whose CFI leaves
// out the two words that the PLT has pushed.
UnwindRule CorrectedRule(const ElfFile& file, uint64_t address,
                         absl::FunctionRef<UnwindRule(uint64_t address)> described);

// The rule for an address in a PLT. lld and mold write no CFI for a PLT, and on arm64 no linker
// does.
UnwindRule PltRuleX86_64(const ElfFile& file, uint64_t address);
UnwindRule PltRuleArm64(const ElfFile& file, uint64_t address);

}  // namespace tracerd::inline binary
