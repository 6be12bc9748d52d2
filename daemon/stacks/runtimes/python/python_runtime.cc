// CPython. Its frames are captured in the kernel, by bpf/capture/python.h.
#include "daemon/stacks/runtimes/python/code_names.h"
#include "daemon/stacks/runtimes/python/mixed_stack.h"
#include "daemon/stacks/runtimes/runtime.h"
#include "lib/runtimes/python/python_decoder.h"

namespace tracerd::inline stacks::python {
namespace {

constexpr size_t kMaxRoles = 14'000;

Role RoleOfFunction(std::string_view symbol) {
  // The root of a stack, the collector, the wait for the GIL, and regular expressions.
  constexpr std::string_view kNotable[] = {"_start",          "main",         "_PyGC_Collect",
                                           "gc_collect_main", "PyGC_Collect", "collect",
                                           "take_gil",        "sre_search",   "sre_match"};
  // The compiler adds suffixes such as ".cold".
  const std::string_view name = symbol.substr(0, symbol.find('.'));
  if (name == "_PyEval_EvalFrameDefault") return Role::kEvaluator;
  return std::ranges::count(kNotable, name) != 0 ? Role::kNotable : Role::kDispatch;
}

class PythonRuntime final : public ProcessRuntime {
 public:
  using ProcessRuntime::ProcessRuntime;

  void StartBatch() override {
    ProcessRuntime::StartBatch();
    names_.StartBatch();
    if (roles_.size() > kMaxRoles) roles_ = {};
  }

  // Its names are fetched now, since the process may end as soon as the thread wakes.
  std::vector<uint64_t> CaptureBlockedThread(uint64_t stack_pointer) override {
    std::vector<uint64_t> capture =
        decoder().Get({runtimes::python::kBlockedThread, stack_pointer}).words;
    names_.Ask(capture);
    decoder().FetchQueued();
    return capture;
  }

  void AskForNames(StackSample& sample) override { names_.Ask(sample.capture); }

  bool AddFrames(StackSample& sample, const SymbolizerOptions& options,
                 SiteSource& sites) override {
    std::vector<Role> roles;
    roles.reserve(sample.frames.size());
    for (const CodeAddress& code : sample.frames) roles.push_back(RoleOf(code, sites));
    PythonStack python;
    const bool is_named = ReadCapture(sample.capture, python);
    if (python.frames.empty()) {
      return sample.capture.empty() ? std::ranges::count(roles, Role::kEvaluator) == 0 : is_named;
    }
    MixStacks(python, roles, options.dispatch_frames, sample);
    return is_named;
  }

 private:
  std::optional<CaptureRequest> WantedCapture() override {
    const KnownAnswer& layout = decoder().Get({runtimes::python::kLayout});
    if (layout.words.empty()) return std::nullopt;
    return CaptureRequest{CAPTURE_PYTHON, layout.words};
  }

  // Returns whether every frame has a name.
  bool ReadCapture(std::span<const uint64_t> capture, PythonStack& python) {
    bool is_named = true;
    bool run_is_open = false;
    python.end = v1::Stack::TOO_DEEP;
    for (CaptureReader reader(capture); reader.Next();) {
      const python_entry& entry = reader.entry();
      if (entry.kind == PYTHON_FRAME) {
        const std::optional<CodeAddress> frame = names_.Find(entry);
        if (frame && frame->file != nullptr) python.frames.push_back(*frame);
        is_named = is_named && frame;
        run_is_open = true;
      } else if (entry.kind != PYTHON_END_OF_RUN) {
        python.end = entry.kind == PYTHON_WHOLE ? v1::Stack::COMPLETE : v1::Stack::BAD_FRAME;
      } else if (std::exchange(run_is_open, false)) {
        python.runs.push_back({python.frames.size(), entry.address});
      }
    }
    if (run_is_open) python.runs.push_back({python.frames.size()});
    return is_named && python.end != v1::Stack::BAD_FRAME;
  }

  Role RoleOf(CodeAddress code, SiteSource& sites) {
    if (code.file != &file()) return Role::kForeign;
    if (const auto known = roles_.find(code.offset); known != roles_.end()) return known->second;
    const Site* site = sites.GetNamed(code);
    if (site == nullptr) return Role::kDispatch;
    return roles_[code.offset] = RoleOfFunction(file().record().sites.FunctionOf(*site));
  }

  CodeNames names_{decoder()};
  // By offset in the interpreter's file.
  absl::flat_hash_map<uint64_t, Role> roles_;
};

std::unique_ptr<ProcessRuntime> Create(std::unique_ptr<DecoderClient> decoder,
                                       const CodeFile& file) {
  return std::make_unique<PythonRuntime>(std::move(decoder), file);
}

const Registered<RuntimeKind> kPython({.name = kRuntimeName,
                                       .symbol = "_PyRuntime",
                                       .file_prefixes = {"python", "libpython"},
                                       .create = Create,
                                       .versions = "CPython 3.9 to 3.15",
                                       .is_captured = true});

}  // namespace
}  // namespace tracerd::inline stacks::python
