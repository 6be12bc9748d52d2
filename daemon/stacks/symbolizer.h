// Names and unwinds user code for one source, through its caller's helper process. Not
// thread-safe. Calls that need the helper block on it, and a round trip costs as much as unwinding
// several samples, so hand over all of a drain's samples at once:
//
//   symbolizer.Resolve(samples);
//   for (StackSample& sample : samples) row[kStack] = symbolizer.AddStack(builder, sample);
//
// Nothing in a file, and no failure of the helper, fails these: a frame says why it has no name.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "daemon/policy/caller.h"
#include "lib/base/fd.h"
#include "lib/binary/architecture.h"
#include "lib/runtimes/decoder.h"
#include "lib/stream/batch_builder.h"

namespace tracerd::inline stacks {

// An ELF file, the vdso or a JIT map. Its fd stays open while a CodeFileRef exists. References may
// be copied and dropped on any thread, but are used only with the Symbolizer that made them.
class CodeFile;
class ManagedFrames;
class ProcessRuntime;
using CodeFileRef = std::shared_ptr<CodeFile>;

// A process's root directory, in which its debug files and JIT map are looked for. May be null.
using RootDirectory = std::shared_ptr<const Fd>;

struct CodeAddress {
  // Null if nothing executable is mapped there.
  CodeFile* file = nullptr;
  // The offset in the file or the vdso. With a JIT map or no file, the address itself.
  uint64_t offset = 0;
};

// What a process had mapped at an address when it was sampled.
using FindCode = std::function<CodeAddress(uint64_t address)>;

// A place in a stack at which a runtime has found frames of its own, to be named later.
struct RuntimeMark {
  // An index into the sample's frames.
  size_t frame = 0;
  RuntimeQuestion question{};
};

// The input and result of unwinding one sample. Everything that it points to, files included, must
// stay valid until AddStack.
struct StackSample {
  // Leaf first, without perf's context markers. For scope `own` it becomes one [kernel] frame.
  std::span<const uint64_t> kernel_chain;
  // The sample was taken in the kernel, whose frames were not asked for: adds one [kernel] frame.
  bool hidden_kernel = false;
  bool in_kernel = false;

  // To unwind: the user registers, and the bytes from the stack pointer up (perf's dyn_size).
  ThreadState thread;
  std::string_view stack;
  // The words right below the stack pointer, if they were copied.
  std::span<const uint64_t> red_zone;
  // The instruction pointer, then the return addresses that the kernel found by frame pointers.
  // With `thread`, they serve only where the stack goes on outside the copy.
  std::span<const uint64_t> user_chain;
  FindCode find_code;
  // Replaces the reason for an incomplete stack, such as with SHED or LEAF_ONLY.
  std::optional<v1::Stack::End> cut_reason;

  // The managed runtime in the sample's process, if it has one, and what it keeps about the sample.
  ProcessRuntime* runtime = nullptr;
  uint64_t time_ns = 0;
  // What its part of bpf/runtime_capture.bpf.c recorded. The target decides what this holds.
  std::span<const uint64_t> capture;
  std::vector<RuntimeMark> marks;
  // With a runtime: the stack pointer in each of the frames, until the runtime has added its own.
  std::vector<uint64_t> stack_pointers;

  // Set by Resolve. Return addresses have 1 subtracted, so that they point into the call.
  std::vector<CodeAddress> frames;
  v1::Stack::End end = v1::Stack::COMPLETE;
  v1::Stack::Method method = v1::Stack::CFI;
  bool lacks_managed_names = false;
  // Names from this frame on have yet to come, and may show that the stack is whole after all.
  std::optional<size_t> first_unjudged_frame;
};

struct SymbolizerOptions {
  // Source lines and inlined frames.
  bool lines = true;
  bool use_frame_pointers = true;
  // Keep the frames by which a managed runtime calls and interprets its functions.
  bool dispatch_frames = false;
};

class Symbolizer {
 public:
  // The helper starts when it is first needed, and ends with its caller's last Symbolizer.
  explicit Symbolizer(const Caller& caller, SymbolizerOptions options = {});
  ~Symbolizer();

  // Registers a file without reading it. `path` is as the process sees it. The same inode and path
  // give the same CodeFile, whose names stay cached for a while after it is dropped. Pass an
  // invalid `fd` for a file that could not be opened: its frames are then shown as path+offset.
  CodeFileRef AddFile(Fd fd, std::string_view path, RootDirectory root = nullptr);
  CodeFileRef Vdso();
  // The page in which the kernel runs probed instructions. Its frames all have this name.
  CodeFileRef ProbePage(std::string_view name);
  // For a process's anonymous executable memory, named from /tmp/perf-PID.map if `owner` or root
  // wrote that. `pid` is the id that the process has in its own namespace.
  CodeFileRef AddJitMap(pid_t pid, uid_t owner, RootDirectory root = nullptr);

  // Where runtimes keep the names of their frames.
  ManagedFrames& managed_frames();

  // Unwinds the samples, and returns a mark for FetchSomeLines. With `continues_batch`, the names
  // of earlier samples stay cached.
  uint64_t Resolve(std::span<StackSample> samples, bool continues_batch = false);
  // Fetches some of the names and source lines for which AddStack would otherwise wait. Returns
  // false once the samples up to `mark` have all of theirs. A large file can take long, and then it
  // keeps calling `meanwhile`, which may Resolve more samples of the batch.
  bool FetchSomeLines(uint64_t mark, const std::function<void()>& meanwhile);
  // The id of a resolved sample's stack. The sample's `end` is final from here on.
  uint32_t AddStack(BatchBuilder& builder, StackSample& sample);

  // Fetches many names at once, so that AddFrame need not ask for each.
  void Prefetch(std::span<const CodeAddress> addresses);
  // Returns the frame's id. For a return address, pass the address minus 1. AddStack and AddFrame
  // also add pending notes to the builder, such as that a debug file is stale.
  uint32_t AddFrame(BatchBuilder& builder, CodeAddress address);
  // The same while resolved samples wait for AddStack, so it evicts nothing from the caches.
  uint32_t AddFrameInBatch(BatchBuilder& builder, CodeAddress address);

  // Names the frames of this JIT map that had no name when they were added, and have one now.
  // Returns (old frame id, new frame id) pairs.
  std::vector<std::pair<uint32_t, uint32_t>> AddLateNames(BatchBuilder& builder, CodeFile& map);

  // Sends a request to the HelperHandler named `handler`. The reply is untrusted input.
  StatusOr<std::string> Ask(CodeFile& file, std::string_view handler, std::string_view request);

 private:
  class Implementation;
  std::unique_ptr<Implementation> implementation_;
};

}  // namespace tracerd::inline stacks
