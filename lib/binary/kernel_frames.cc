#include "lib/binary/kernel_frames.h"

#include "lib/base/fd.h"
#include "lib/binary/elf_notes.h"

namespace tracerd::inline binary {

v1::Module KernelModule(std::string_view owner, uint64_t text_start) {
  v1::Module module;
  if (owner.empty()) {
    module.set_kind(v1::Module::KERNEL);
    module.set_path("[kernel]");
    module.set_text_start(text_start);
  } else {
    module.set_kind(owner == "bpf" ? v1::Module::BPF : v1::Module::KERNEL_MODULE);
    module.set_path(fmt::format("[{}]", owner));
  }
  return module;
}

std::string RunningKernelBuildId(std::string_view module) {
  const std::string bytes =
      ReadFile(module.empty() ? "/sys/kernel/notes"
                              : fmt::format("/sys/module/{}/notes/.note.gnu.build-id", module))
          .value_or("");
  std::vector<ElfNote> notes;
  ParseElfNotes(bytes, 4, notes);
  return std::string(FindBuildId(notes));
}

void DescribeKernelFrame(BatchBuilder& builder, const v1::Module& module, uint64_t address,
                         const std::optional<KernelSymbol>& symbol, v1::Frame& frame) {
  frame.set_module(builder.Module(module));
  frame.set_address(address);
  if (!symbol) return frame.set_unnamed(v1::Frame::NO_SYMBOL);
  frame.add_locations()->set_function(builder.String(symbol->name));
  frame.set_function_offset(address - symbol->address);
}

}  // namespace tracerd::inline binary
