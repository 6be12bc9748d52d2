// Node in the daemon: unwinds V8's frames, and puts the names of functions in their place.
#include <algorithm>

#include "daemon/stacks/runtimes/v8/frames.h"
#include "daemon/stacks/walk.h"

namespace tracerd::inline stacks {
namespace {

// The C++ functions that only pass a call into JavaScript or out of it.
constexpr std::string_view kDispatchers[] = {
    "v8::internal::(anonymous namespace)::Invoke",
    "v8::internal::Execution::",
    "v8::internal::Builtin_HandleApi",
    "v8::internal::(anonymous namespace)::HandleApiCallHelper",
    "v8::internal::FunctionCallbackArguments::Call",
};

bool IsDispatcher(std::string_view function) {
  // A template's name starts with its return type.
  if (function.starts_with("v8::internal::MaybeHandle<")) {
    function.remove_prefix(function.find(' ') + 1);
  }
  return std::ranges::any_of(
      kDispatchers, [function](std::string_view start) { return function.starts_with(start); });
}

V8Evidence EvidenceOf(const KnownAnswer& answer) {
  return answer.words.empty() ? V8Evidence::kNone : static_cast<V8Evidence>(answer.words[0]);
}

class V8Runtime final : public ProcessRuntime {
 public:
  using ProcessRuntime::ProcessRuntime;

  void StartBatch() override {
    ProcessRuntime::StartBatch();
    ReadFacts();
  }

  RuntimeStep Step(Unwinder& unwinder, StackSample& sample) override {
    if (!frames_ || !frames_->IsV8Code(sample.frames.back())) return {};
    frames_->Mark(unwinder, sample);
    return {.step = unwinder.StepByFramePointer()};
  }

  std::optional<ThreadState> FrameAboveCut(const StackSample& sample,
                                           uint64_t stack_pointer) override {
    return frames_ ? frames_->FindExitFrame(sample, stack_pointer) : std::nullopt;
  }

  void AskForNames(StackSample& sample) override {
    if (!frames_) return;
    if (sample.thread.architecture == nullptr) {
      frames_->MarkChain(sample);
    } else if (sample.end == v1::Stack::COPY_EXHAUSTED) {
      frames_->AddBeyondCopy(sample);
    }
    ProcessRuntime::AskForNames(sample);
  }

  bool AddFrames(StackSample& sample, const SymbolizerOptions& options,
                 SiteSource& sites) override {
    if (!frames_) return false;
    if (sample.marks.empty()) return true;
    native_.swap(sample.frames);
    sample.frames.clear();
    FindDispatchFrames(sites);
    bool has_all_names = true;
    std::span<const RuntimeMark> marks = sample.marks;
    for (size_t i = 0; i < native_.size(); ++i) {
      size_t count = 0;
      while (count < marks.size() && marks[count].frame == i) ++count;
      const Names names = NamesOf(marks.first(count));
      marks = marks.subspan(count);
      has_all_names = has_all_names && !names.is_missing;
      // A function without a name keeps its native frame, so that the gap shows.
      const bool is_replaced = V8Frames::IsGenerated(native_[i])
                                   ? count > 0 && !HasBetterName(native_[i], names, sites)
                                   : is_dispatch_[i] && !options.dispatch_frames;
      if (!is_replaced || names.is_missing) sample.frames.push_back(native_[i]);
      if (V8Frames::IsGenerated(native_[i]) && !is_replaced) continue;
      sample.frames.insert(sample.frames.end(), names.inner.begin(), names.inner.end());
      sample.frames.insert(sample.frames.end(), names.outer.begin(), names.outer.end());
    }
    if (sample.frames.size() > kDeepestStack) {
      sample.frames.resize(kDeepestStack);
      sample.end = v1::Stack::TOO_DEEP;
    }
    return has_all_names;
  }

 private:
  std::optional<CaptureRequest> WantedCapture() override {
    ReadFacts();
    if (!frames_) return std::nullopt;
    const auto* words = reinterpret_cast<const uint64_t*>(&frames_->settings());
    return CaptureRequest{CAPTURE_V8, {words, words + sizeof(v8_settings) / sizeof *words}};
  }

  void ReadFacts() {
    if (frames_) return;
    const std::vector<uint64_t>& answer = decoder().Get(kV8FactsQuestion).words;
    V8FactWords words;
    if (answer.size() != words.size()) return;
    std::ranges::copy(answer, words.begin());
    frames_.emplace(std::bit_cast<V8Facts>(words), file());
  }

  // What one native frame stands for.
  struct Names {
    std::span<const CodeAddress> inner;
    // The caller of code that has no frame.
    std::span<const CodeAddress> outer;
    bool is_missing = false;
  };

  Names NamesOf(std::span<const RuntimeMark> marks) {
    if (marks.empty()) return {};
    const auto question = std::bit_cast<V8FrameQuestion>(marks[0].question);
    const KnownAnswer& own = decoder().Get(marks[0].question);
    Names names{.inner = own.frames, .is_missing = EvidenceOf(own) == V8Evidence::kNone};
    if (marks.size() == 1) return names;
    const KnownAnswer& caller = decoder().Get(marks[1].question);
    if (!question.Has(V8FrameQuestion::kMayLackFrame)) {
      return EvidenceOf(caller) > EvidenceOf(own) ? Names{.outer = caller.frames} : names;
    }
    const bool is_callers_frame = EvidenceOf(caller) == V8Evidence::kConfirmed ||
                                  EvidenceOf(caller) == V8Evidence::kFunctionOnly;
    if (EvidenceOf(own) != V8Evidence::kConfirmed && is_callers_frame) names.outer = caller.frames;
    return names;
  }

  // Only a JIT map has the pattern of a regular expression.
  bool HasBetterName(CodeAddress code, const Names& names, SiteSource& sites) {
    return names.inner.size() == 1 &&
           decoder().frames().FrameAt(names.inner[0]).function == kV8RegExpName &&
           !sites.FunctionAt(code).empty();
  }

  void FindDispatchFrames(SiteSource& sites) {
    const size_t count = native_.size();
    is_dispatch_.assign(count, false);
    const auto spread = [&](size_t from, size_t step) {
      for (size_t i = from; i < count && IsV8Cpp(native_[i]); i += step) {
        if (!is_dispatch_[i] && !IsDispatcher(sites.FunctionAt(native_[i]))) break;
        is_dispatch_[i] = true;
      }
    };
    for (size_t i = 0; i < count; ++i) {
      if (!frames_->IsBuiltin(native_[i])) continue;
      is_dispatch_[i] = true;
      // Only Invoke calls a builtin from C++, and a stripped file has no name for it.
      if (i + 1 < count && IsV8Cpp(native_[i + 1]) && sites.FunctionAt(native_[i + 1]).empty()) {
        is_dispatch_[i + 1] = true;
      }
      spread(i + 1, 1);
      spread(i - 1, -1);
    }
  }

  bool IsV8Cpp(CodeAddress code) const {
    return frames_->IsInV8File(code) && !frames_->IsBuiltin(code);
  }

  // Not set if the decoder has failed.
  std::optional<V8Frames> frames_;
  // For AddFrames: the sample's frames as they were unwound.
  std::vector<CodeAddress> native_;
  std::vector<bool> is_dispatch_;
};

const Registered<RuntimeKind> kV8({.name = "v8",
                                   .symbol = "v8dbg_HeapObjectTag",
                                   .file_prefixes = {"node", "libnode"},
                                   .create =
                                       [](std::unique_ptr<DecoderClient> decoder,
                                          const CodeFile& file) -> std::unique_ptr<ProcessRuntime> {
                                     return std::make_unique<V8Runtime>(std::move(decoder), file);
                                   },
                                   .versions = "Node 18, 20, 22 and 24",
                                   .is_captured = true});

}  // namespace
}  // namespace tracerd::inline stacks
