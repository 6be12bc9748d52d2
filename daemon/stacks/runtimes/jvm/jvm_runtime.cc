// Puts HotSpot's Java frames into stacks. lib/runtimes/jvm/questions.h describes those frames.
#include "daemon/stacks/runtimes/jvm/dispatch_frames.h"
#include "daemon/stacks/runtimes/jvm/stack_scan.h"
#include "daemon/stacks/runtimes/runtime.h"
#include "daemon/stacks/walk.h"
#include "lib/base/units.h"

namespace tracerd::inline stacks {
namespace {

using jvm::CodeFacts;

constexpr uint64_t kReadAheadBytes = 4 * kKiB;
// Each pass of a scan learns of the frames that the one before it could reach.
constexpr int kMaxScanPasses = 16;

bool IsGenerated(CodeAddress code) {
  return code.file != nullptr && code.file->record().kind == v1::Module::JIT;
}

class JvmRuntime final : public ProcessRuntime {
 public:
  using ProcessRuntime::ProcessRuntime;

  void StartBatch() override {
    ProcessRuntime::StartBatch();
    code_.StartBatch();
  }

  RuntimeStep Step(Unwinder& unwinder, StackSample& sample) override {
    if (!IsInCodeCache(sample.frames.back())) return {};
    const Registers& registers = unwinder.registers();
    const JavaFrame frame{registers.get(sample.thread.architecture->program_counter),
                          unwinder.stack_pointer(), unwinder.frame_pointer().value_or(0)};
    JavaFrameWalker walker(code_, sample);
    JavaStep step = walker.Step(frame, &registers, unwinder.interrupted());
    // Native code that keeps no frame pointer still has that of some older Java frame.
    const CodeFacts* reached = unwinder.came_by_frame_pointer() ? walker.CodeAt(frame.pc) : nullptr;
    if (reached != nullptr && !CallsNativeCode(*reached)) step = {.result = UnwindStep::kNoRule};
    if (walker.is_pending()) {
      if (!unwinder.interrupted()) ReadAhead(walker, frame.sp);
      return {.is_pending = true};
    }
    if (step.name) {
      sample.marks.push_back({.frame = sample.frames.size() - 1, .question = *step.name});
    }
    if (step.result == UnwindStep::kMoved) {
      unwinder.MoveToCaller(step.caller.pc, step.caller.sp, step.caller.fp);
    }
    return {.step = step.result};
  }

  std::optional<ThreadState> FrameAboveCut(const StackSample& sample,
                                           uint64_t stack_pointer) override {
    if (sample.end == v1::Stack::COPY_EXHAUSTED) return std::nullopt;
    JavaCut cut = JavaCut::kInNativeCode;
    if (IsInCodeCache(sample.frames.back())) {
      const bool is_named =
          !sample.marks.empty() && sample.marks.back().frame + 1 == sample.frames.size();
      if (sample.end != v1::Stack::NO_UNWIND_RULE) {
        cut = JavaCut::kInGeneratedCode;
      } else if (is_named) {
        cut = JavaCut::kAtReturnBarrier;
      } else if (sample.stack_pointers.size() > 1) {
        // Step has refused a frame that a frame pointer led to.
        stack_pointer = sample.stack_pointers.end()[-2];
      }
    }
    for (int pass = 0; pass < kMaxScanPasses; ++pass, decoder().FetchQueued()) {
      JavaFrameWalker walker(code_, sample);
      const std::optional<JavaFrame> frame = FindJavaFrameAbove(walker, stack_pointer, cut);
      if (walker.is_pending()) continue;
      if (!frame) break;
      const Architecture& cpu = *sample.thread.architecture;
      ThreadState thread{.architecture = &cpu};
      thread.registers.Set(cpu.program_counter, frame->pc);
      thread.registers.Set(cpu.stack_pointer, frame->sp);
      thread.registers.Set(cpu.frame_pointer, frame->fp);
      return thread;
    }
    return std::nullopt;
  }

  void AskForNames(StackSample& sample) override {
    code_.NoteSample(sample.time_ns);
    for (const RuntimeMark& mark : sample.marks) {
      if (mark.question[0] == jvm::kBytecode) code_.Want(mark.question);
    }
  }

  bool AddFrames(StackSample& sample, const SymbolizerOptions& options,
                 SiteSource& sites) override {
    code_.Check();
    if (code_.found_stale_entry() && sample.thread.architecture != nullptr) {
      for (Walk walk(sample, options); !walk.Advance(sites);) FetchQueued(sample, sites);
      if (sample.cut_reason && sample.end != v1::Stack::COMPLETE) sample.end = *sample.cut_reason;
      AskForNames(sample);
      code_.Check();
    }
    merged_.clear();
    bool named_all = true;
    auto mark = sample.marks.begin();
    for (size_t i = 0; i < sample.frames.size(); ++i) {
      while (mark != sample.marks.end() && mark->frame < i) ++mark;
      const bool is_marked = mark != sample.marks.end() && mark->frame == i;
      const KnownJavaCode::Entry* entry =
          is_marked ? code_.NameAt(mark->question, sample.time_ns) : nullptr;
      if (entry == nullptr) {
        named_all = named_all && !IsGenerated(sample.frames[i]);
        merged_.push_back(sample.frames[i]);
      } else if (entry->facts.kind == CodeFacts::kCallStub && !options.dispatch_frames) {
        i += CountJavaDispatchFrames(std::span(sample.frames).subspan(i + 1), file(), sites);
      } else {
        const std::vector<CodeAddress>& frames = entry->frames;
        merged_.insert(merged_.end(), options.lines ? frames.begin() : frames.end() - 1,
                       frames.end());
      }
    }
    if (merged_.size() > kDeepestStack) {
      merged_.resize(kDeepestStack);
      sample.end = v1::Stack::TOO_DEEP;
    }
    if (!merged_.empty()) sample.frames.swap(merged_);
    return named_all;
  }

 private:
  bool IsInCodeCache(CodeAddress code) {
    return IsGenerated(code) && code_.IsInCodeCache(code.offset);
  }

  // Asks about whatever looks like a return address, which saves a round trip for each new frame.
  static void ReadAhead(JavaFrameWalker& walker, uint64_t stack_pointer) {
    for (uint64_t at = 0; at < kReadAheadBytes && walker.Peek(stack_pointer + at); at += 8) {
      walker.CodeAt(walker.ReturnAddressAt(stack_pointer + at));
    }
  }

  KnownJavaCode code_{decoder()};
  std::vector<CodeAddress> merged_;
};

std::unique_ptr<ProcessRuntime> Create(std::unique_ptr<DecoderClient> decoder,
                                       const CodeFile& file) {
  return std::make_unique<JvmRuntime>(std::move(decoder), file);
}

const Registered<RuntimeKind> kJvm({.name = "jvm",
                                    .symbol = "gHotSpotVMStructs",
                                    .file_prefixes = {"libjvm.so"},
                                    .create = Create,
                                    .versions = "HotSpot 11 to 25"});

}  // namespace
}  // namespace tracerd::inline stacks
