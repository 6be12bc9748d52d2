#include "lib/perfdata/recorded_kernel.h"

#include "lib/binary/kernel_frames.h"
#include "lib/perfdata/notes.h"

namespace tracerd::inline perfdata {
namespace {

// From "[nf_tables]" or "/lib/modules/.../snd-pcm.ko.xz", the name that kallsyms has.
std::string ModuleNameOf(std::string_view path) {
  path.remove_prefix(path.find_last_of("/[") + 1);
  std::string name(path.substr(0, path.find_first_of(".]")));
  std::ranges::replace(name, '-', '_');
  return name;
}

}  // namespace

std::string RecordedKernel::BuildId() const {
  const FileIdentity* file = tasks_.kernel().file;
  return file != nullptr && !file->build_id.empty() ? file->build_id
                                                    : run_.BuildIdOf(kKernelMappingName);
}

uint64_t RecordedKernel::TextStart() const {
  if (local_) return local_->symbols.text().start - local_->shift;
  const RecordedMapping& kernel = tasks_.kernel();
  // On x86-64, _text is _stext.
  const bool is_known = kernel.file != nullptr &&
                        (kernel.file->path.ends_with("]_stext") || run_.architecture == "x86_64");
  return is_known ? kernel.file_offset : 0;
}

void RecordedKernel::Load(BatchBuilder& builder) {
  if (std::exchange(is_loaded_, true)) return;
  StatusOr<LocalKernel> found = tasks_.kernel().file_offset == 0
                                    ? NotFound("the recording does not say where it was loaded")
                                    : code_.FindKernel(run_, tasks_.kernel(), BuildId());
  if (found.ok()) {
    local_ = *std::move(found);
  } else {
    builder.AddNote(kNoNamesNote, "no names for the kernel: " + MessageOf(found.status()));
  }
}

std::optional<KernelSymbol> RecordedKernel::Find(BatchBuilder& builder, uint64_t address) {
  if (const RecordedMapping* made = FindMapping(tasks_.kernel_symbols(), address)) {
    const std::string& name = made->file->path;
    return KernelSymbol{made->start, made->end - made->start, name,
                        name.starts_with("bpf_") ? "bpf" : ""};
  }
  Load(builder);
  if (!local_) return std::nullopt;
  const RecordedMapping* module = FindMapping(tasks_.modules(), address);
  // Modules do not move with the kernel, and one is the same only where it still starts.
  const uint64_t shift = module != nullptr ? 0 : local_->shift;
  std::optional<KernelSymbol> symbol = local_->symbols.Find(address + shift);
  if (!symbol || symbol->module != (module != nullptr ? ModuleNameOf(module->file->path) : "")) {
    return std::nullopt;
  }
  if (module != nullptr && !symbol->module.empty()) {
    const std::optional<KernelSymbol> first = local_->symbols.Find(module->start);
    const std::optional<KernelSymbol> before = local_->symbols.Find(module->start - 1);
    if (!first || first->address != module->start || (before && before->module == symbol->module)) {
      return std::nullopt;
    }
  }
  symbol->address -= shift;
  return symbol;
}

uint32_t RecordedKernel::AddFrame(BatchBuilder& builder, uint64_t address) {
  // One BPF program may take the place of another.
  const RecordedMapping* made = FindMapping(tasks_.kernel_symbols(), address);
  const void* key = made != nullptr ? static_cast<const void*>(made->file) : this;
  return builder.Frame(reinterpret_cast<uintptr_t>(key), address, [&](v1::Frame& frame) {
    const std::optional<KernelSymbol> symbol = Find(builder, address);
    const RecordedMapping* loaded = FindMapping(tasks_.modules(), address);
    const std::string owner = symbol              ? std::string(symbol->module)
                              : loaded != nullptr ? ModuleNameOf(loaded->file->path)
                                                  : "";
    v1::Module module = KernelModule(owner, TextStart());
    if (owner.empty()) module.set_build_id(BuildId());
    DescribeKernelFrame(builder, module, address, symbol, frame);
  });
}

}  // namespace tracerd::inline perfdata
