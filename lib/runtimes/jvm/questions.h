// What the daemon asks the decoder about a HotSpot process, and what the answers mean.
//
// HotSpot keeps Java frames on the thread's ordinary stack, so a copy of the stack holds them all.
// Everything that it generates lies in "blobs" in one range of addresses, the code cache:
//
// - A compiled method (an "nmethod") has a frame of fixed size. For each call and safepoint in it,
//   a table gives the methods that were inlined there, and the bytecode index in each.
// - The interpreter's frames are linked by frame pointers. Each holds a pointer to its method, and
//   one to the bytecode that it runs.
// - Stubs and adapters join these to each other and to native code.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "lib/binary/unwind_rule.h"
#include "lib/runtimes/decoder.h"

namespace tracerd::inline runtimes::jvm {

// The first word of a question. The fourth is free for the asker, except for kBytecode.
// An answer without words means that the memory made no sense.
enum Topic : uint8_t {
  // Gives the start and the end of the code cache, once the VM has made it.
  kCodeCache,
  // Gives a FreeCounts.
  kFreeCounts,
  // For a program counter, and whether it was interrupted there: a CodeFacts, and the frames.
  kCode,
  // For a Method*, a bytecode pointer, and whether that may be some other value: the method's
  // identity, and its frame.
  kBytecode,
  // For a blob, and whether it was a compiled method: its identity, or 0 if it has been freed.
  kBlobIdentity,
  // The same for a Method*.
  kMethodIdentity,
};

// Where a frame keeps the way back to its caller.
struct WayBack {
  RuleValue stack_pointer;
  RuleValue return_address;
  RuleValue frame_pointer;

  bool operator==(const WayBack&) const = default;
};

struct CodeFacts {
  enum Kind : uint8_t {
    kCompiled,
    kInterpreter,
    // The part of the interpreter that builds a frame, and calls native methods.
    kMethodEntry,
    // The place from which native code calls Java.
    kCallStub,
    // Moves arguments between interpreted and compiled code.
    kAdapter,
    // Stands for the frames of a virtual thread that are still in the Java heap.
    kReturnBarrier,
    kStub,
  };

  Kind kind = kStub;
  uint64_t blob = 0;
  // Changes when the blob's memory is used for something else. Never 0.
  uint64_t identity = 0;
  // Compiled methods are numbered in order. 0 for other blobs.
  uint64_t compile_id = 0;
  // 0 if the frame has no fixed size.
  uint32_t frame_bytes = 0;
  bool follows_call = false;
  // The compiler has recorded this very address, as it does for each call of a Java method.
  bool is_safepoint = false;
  // Set where a deoptimised frame returns to: the place in the frame of its real return address.
  std::optional<uint32_t> original_pc_offset;
  // Found by following the machine code.
  std::optional<WayBack> way_back;

  bool operator==(const CodeFacts&) const = default;
};

// Memory that held a method or its code can have been reused only if these have changed.
struct FreeCounts {
  // False under -XX:-UsePerfData.
  bool are_kept = false;
  uint64_t methods = 0;
  uint64_t code = 0;
  // When the last collection that could have freed either ended, in Unix time.
  uint64_t last_collection_ms = 0;
};

std::vector<uint64_t> ToWords(const CodeFacts& facts);
std::vector<uint64_t> ToWords(const FreeCounts& counts);
// The words are untrusted.
std::optional<CodeFacts> CodeFactsFrom(std::span<const uint64_t> words);
std::optional<FreeCounts> FreeCountsFrom(std::span<const uint64_t> words);

}  // namespace tracerd::inline runtimes::jvm
