#include "daemon/stacks/kernel_namer.h"

#include "daemon/stacks/code_file.h"
#include "lib/binary/kernel_frames.h"

namespace tracerd::inline stacks {
namespace {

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
      table_ = SharedKernelSymbols().value_or(table_);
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
  if (!table_) table_ = SharedKernelSymbols().value_or(nullptr);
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
    if (!table_) table_ = SharedKernelSymbols().value_or(nullptr);
    if (table_) symbol = table_->Find(address);
  }
  v1::Module module = KernelModule(symbol ? symbol->module : "", text_.start);
  module.set_build_id(BuildId(symbol ? symbol->module : ""));
  DescribeKernelFrame(builder, module, address, symbol, frame);
}

const std::string& KernelNamer::BuildId(std::string_view module) {
  if (const auto known = build_ids_.find(module); known != build_ids_.end()) return known->second;
  return build_ids_.emplace(module, RunningKernelBuildId(module)).first->second;
}

void KernelNamer::AddSymbol(BatchBuilder& builder, uint64_t address) {
  if (const std::optional<KernelSymbol> symbol = Find(address)) {
    builder.AddKernelSymbol(symbol->address, symbol->size, symbol->name, symbol->module);
  }
}

uint32_t AddHiddenKernelFrame(BatchBuilder& builder) {
  return builder.Frame(kHiddenKernelFrameKey, 0, [&builder](v1::Frame& frame) {
    frame.set_module(builder.Module(KernelModule("", 0)));
    frame.set_unnamed(v1::Frame::HIDDEN);
  });
}

}  // namespace tracerd::inline stacks
