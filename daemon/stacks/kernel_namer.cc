#include "daemon/stacks/kernel_namer.h"

#include "daemon/stacks/code_file.h"
#include "lib/base/fd.h"
#include "lib/binary/elf_notes.h"

namespace tracerd::inline stacks {
namespace {

constexpr std::string_view kKernelPath = "[kernel]";
// Reading the table again takes some 100 ms, so a host that loads BPF programs all the time must
// not bring that on with every sample.
constexpr uint64_t kCheckIntervalNs = 2 * kSecond;

}  // namespace

void KernelNamer::Refresh(uint64_t address) {
  if (text_.Holds(address) || NowNs() < next_check_ns_) return;
  if (!loaded_code_) lookup_ = KernelLookup::Create().value_or(nullptr);
  const size_t state = LoadedCodeState();
  if (std::exchange(loaded_code_, state) != state || (!lookup_ && !table_)) {
    if (lookup_) {
      lookup_->ForgetLoadedCode();
      table_.reset();
    } else {
      table_ = KernelSymbols::Get().value_or(table_);
    }
    text_ = lookup_ ? lookup_->text() : table_ ? table_->text() : KernelText();
    loose_frame_key_ = NewFileKey();
    build_ids_.clear();
  }
  next_check_ns_ = NowNs() + kCheckIntervalNs;
}

std::optional<KernelSymbol> KernelNamer::SymbolAt(uint64_t address) {
  return lookup_ ? lookup_->Find(address) : table_ ? table_->Find(address) : std::nullopt;
}

std::optional<KernelSymbol> KernelNamer::Find(uint64_t address) {
  Refresh(address);
  return SymbolAt(address);
}

void KernelNamer::PrepareForFrames() {
  Refresh(UINT64_MAX);
  if (!table_) table_ = KernelSymbols::Get().value_or(nullptr);
}

uint32_t KernelNamer::AddFrame(BatchBuilder& builder, uint64_t address) {
  Refresh(address);
  return builder.Frame(text_.Holds(address) ? kKernelFrameKey : loose_frame_key_, address,
                       [&](v1::Frame& frame) { Describe(builder, address, frame); });
}

void KernelNamer::Describe(BatchBuilder& builder, uint64_t address, v1::Frame& frame) {
  std::optional<KernelSymbol> symbol = SymbolAt(address);
  // The kernel lists ftrace's trampolines and the pages of kprobes, but will not look them up.
  if (!symbol && lookup_) {
    if (!table_) table_ = KernelSymbols::Get().value_or(nullptr);
    if (table_) symbol = table_->Find(address);
  }
  const std::string_view owner = symbol ? symbol->module : "";
  v1::Module module;
  if (owner.empty()) {
    module.set_kind(v1::Module::KERNEL);
    module.set_path(std::string(kKernelPath));
    module.set_text_start(text_.start);
  } else {
    module.set_kind(owner == "bpf" ? v1::Module::BPF : v1::Module::KERNEL_MODULE);
    module.set_path(fmt::format("[{}]", owner));
  }
  module.set_build_id(BuildId(owner));
  frame.set_module(builder.Module(module));
  frame.set_address(address);
  if (!symbol) return frame.set_unnamed(v1::Frame::NO_SYMBOL);
  frame.add_locations()->set_function(builder.String(symbol->name));
  frame.set_function_offset(address - symbol->address);
}

const std::string& KernelNamer::BuildId(std::string_view module) {
  if (const auto known = build_ids_.find(module); known != build_ids_.end()) return known->second;
  const std::string bytes =
      ReadFile(module.empty() ? "/sys/kernel/notes"
                              : fmt::format("/sys/module/{}/notes/.note.gnu.build-id", module))
          .value_or("");
  std::vector<ElfNote> notes;
  ParseElfNotes(bytes, 4, notes);
  return build_ids_.emplace(module, FindBuildId(notes)).first->second;
}

void KernelNamer::AddSymbol(BatchBuilder& builder, uint64_t address) {
  if (const std::optional<KernelSymbol> symbol = Find(address)) {
    builder.AddKernelSymbol(symbol->address, symbol->size, symbol->name, symbol->module);
  }
}

uint32_t AddHiddenKernelFrame(BatchBuilder& builder) {
  return builder.Frame(kHiddenKernelFrameKey, 0, [&builder](v1::Frame& frame) {
    v1::Module module;
    module.set_kind(v1::Module::KERNEL);
    module.set_path(std::string(kKernelPath));
    frame.set_module(builder.Module(module));
    frame.set_unnamed(v1::Frame::HIDDEN);
  });
}

}  // namespace tracerd::inline stacks
