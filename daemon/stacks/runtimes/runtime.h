// The daemon's side of a managed runtime: it finds the runtime's frames in samples, and never reads
// the target's memory itself. Each runtime has a folder here, and one for its decoder in
// lib/runtimes/.
#pragma once

#include <optional>
#include <span>

#include "daemon/stacks/runtimes/decoder_client.h"
#include "daemon/stacks/runtimes/runtime_capture.h"
#include "daemon/stacks/site_source.h"
#include "lib/base/registry.h"
#include "lib/binary/unwinder.h"

namespace tracerd::inline stacks {

// What a runtime did with one frame of a walk.
struct RuntimeStep {
  // It has queued a question, and changed nothing. Step is called again once that is answered.
  bool is_pending = false;
  // Set if it has unwound the frame itself. Otherwise the frame is unwound as native code.
  std::optional<UnwindStep> step;
};

// One process's runtime. For each batch of samples, the calls come in the order of these methods.
class ProcessRuntime {
 public:
  // `file` is the ELF file that holds the runtime.
  ProcessRuntime(std::unique_ptr<DecoderClient> decoder, const CodeFile& file)
      : decoder_(std::move(decoder)), file_(file) {}
  virtual ~ProcessRuntime() = default;

  virtual void StartBatch() { decoder_->StartBatch(); }
  // Has the kernel record what WantedCapture asks for in the process's later samples. Once that
  // has been done or refused, it does nothing.
  void StartCapture(RuntimeCapture& capture);
  // What that capture would hold for a thread that is blocked with this stack pointer.
  virtual std::vector<uint64_t> CaptureBlockedThread(uint64_t /*stack_pointer*/) { return {}; }
  // Called for each frame while the copy of a stack is unwound. The frame is sample.frames.back().
  virtual RuntimeStep Step(Unwinder& /*unwinder*/, StackSample& /*sample*/) { return {}; }
  // Called if the walk is cut at `stack_pointer`. Returns the registers of a frame further up in
  // the copy, which is in a call, if the runtime can find one of its own there.
  virtual std::optional<ThreadState> FrameAboveCut(const StackSample& /*sample*/,
                                                   uint64_t /*stack_pointer*/) {
    return std::nullopt;
  }
  // Called after the walk, to queue the questions that AddFrames needs answered.
  virtual void AskForNames(StackSample& sample) {
    for (const RuntimeMark& mark : sample.marks) decoder_->Find(mark.question);
  }
  // Puts the managed frames among the sample's frames, and takes out the runtime's dispatch frames
  // unless the options keep them. Returns false if some managed frames could not be named.
  virtual bool AddFrames(StackSample& sample, const SymbolizerOptions& options,
                         SiteSource& sites) = 0;

  DecoderClient& decoder() { return *decoder_; }
  const CodeFile& file() const { return file_; }

 private:
  // For a runtime with a part in bpf/runtime_capture.bpf.c. While it gives nothing, it is called
  // again.
  virtual std::optional<CaptureRequest> WantedCapture() { return std::nullopt; }

  bool capture_is_settled_ = false;
  const std::unique_ptr<DecoderClient> decoder_;
  const CodeFile& file_;
};

struct RuntimeKind {
  // As in a frame's JSON.
  std::string_view name;
  // A file holds this runtime if it defines this symbol.
  std::string_view symbol;
  // Besides a process's program, the files whose names start like this are searched for the symbol.
  std::vector<std::string_view> file_prefixes;
  std::unique_ptr<ProcessRuntime> (*create)(std::unique_ptr<DecoderClient> decoder,
                                            const CodeFile& file);
  // For `tracerctl doctor`, such as "CPython 3.9 to 3.14".
  std::string_view versions;
  // It has a part in bpf/runtime_capture.bpf.c.
  bool is_captured = false;

  bool MayBeIn(std::string_view path) const;
};

}  // namespace tracerd::inline stacks
