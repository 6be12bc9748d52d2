// Unwind rules for code that is recognised by its instructions, since no table describes it.
#pragma once

#include <absl/functional/function_ref.h>

#include <cstdint>

#include "lib/binary/elf_file.h"
#include "lib/binary/unwind_rule.h"

namespace tracerd::inline binary {

// For the code that a signal handler returns to. On arm64 the kernel leaves its description out or
// gives only a part, and on x86-64 musl has none and Go a wrong one. Of kind kUnknown anywhere
// else.
UnwindRule SignalTrampolineRuleArm64(const ElfFile& file, uint64_t address);
UnwindRule SignalTrampolineRuleX86_64(const ElfFile& file, uint64_t address);

// For the system call in glibc's clone on x86-64. Its description ends just before it, since both
// threads go on from there. Of kind kUnknown anywhere else.
UnwindRule CloneRule(const ElfFile& file, uint64_t address);

// For _init and _fini on x86-64. Of kind kUnknown anywhere else.
UnwindRule InitRule(const ElfFile& file, uint64_t address);

// For an arm64 function that returns, calls nothing and leaves the stack pointer alone, as the
// vdso's clocks do. Of kind kUnknown for any other.
UnwindRule LeafRule(const ElfFile& file, uint64_t start, uint64_t size);

// The rule that `described` gives, corrected in glibc's lazy binding on arm64, whose description
// leaves out the two words that the PLT has pushed.
UnwindRule CorrectedRule(const ElfFile& file, uint64_t address,
                         absl::FunctionRef<UnwindRule(uint64_t address)> described);

// For an address in a PLT, which lld and mold do not describe, nor any linker on arm64.
UnwindRule PltRuleX86_64(const ElfFile& file, uint64_t address);
UnwindRule PltRuleArm64(const ElfFile& file, uint64_t address);

}  // namespace tracerd::inline binary
