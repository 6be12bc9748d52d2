#include "daemon/sources/attachments/attachment_names.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>

#include "daemon/host/cgroups.h"
#include "daemon/kernel/bpf/libbpf_calls.h"
#include "daemon/policy/permissions.h"
#include "daemon/stacks/user_binary.h"

namespace tracerd::sources::attachments {
namespace {

std::string WithOffset(std::string_view function, uint64_t offset) {
  return offset == 0 ? std::string(function) : fmt::format("{}+{:#x}", function, offset);
}

bool IsUprobe(const AttachPoint& point) {
  return point.kind.starts_with("uprobe") || point.kind.starts_with("uretprobe");
}

}  // namespace

void AttachmentNamer::Name(Link& link, const LoadedPrograms& programs) {
  Attachment& attachment = link.attachment;
  AttachPoint& point = attachment.point;
  const auto program = programs.find(attachment.program.id);
  if (program != programs.end() && program->second.type == BPF_PROG_TYPE_EXT && link.target_type) {
    point.kind = "freplace";
  }

  const Key key{attachment.link_id, attachment.program.id, point};
  const auto known = earlier_.find(key);
  const Names& names = current_[key] =
      known == earlier_.end() ? Look(link, programs) : known->second;
  if (point.target.empty()) point.target = names.target;
  attachment.functions = names.functions;
  if (user_functions_ && IsUprobe(point) && !point.target.empty() && names.functions.empty()) {
    attachment.unavailable.emplace_back("function");
  }
}

void AttachmentNamer::Rest() {
  earlier_ = std::exchange(current_, {});
  kernel_types_.reset();
  kernel_symbols_.reset();
  symbolizer_.reset();
  cgroups_.reset();
}

AttachmentNamer::Names AttachmentNamer::Look(const Link& link, const LoadedPrograms& programs) {
  const AttachPoint& point = link.attachment.point;
  if (link.target_type != 0) return {TracedFunction(link, programs)};
  if (link.cgroup_id != 0) {
    if (!cgroups_) cgroups_ = ListCgroups();
    return {(*cgroups_)[link.cgroup_id]};
  }
  if (IsUprobe(point)) return {.functions = UserFunctions(link)};

  Names names;
  for (const uint64_t address : point.address ? std::vector{point.address} : link.sites) {
    std::string function = KernelFunction(address);
    if (!function.empty()) names.functions.push_back(std::move(function));
  }
  if (!names.functions.empty()) names.target = names.functions.front();
  return names;
}

std::string AttachmentNamer::TracedFunction(const Link& link, const LoadedPrograms& programs) {
  // The link's object is a BTF object or a program, and only its own program tells which.
  const auto own = programs.find(link.attachment.program.id);
  const auto traced = programs.find(link.target_object);
  if (own != programs.end() && traced != programs.end() &&
      (own->second.type == BPF_PROG_TYPE_EXT ||
       (own->second.attach_btf_type != 0 && own->second.attach_btf_object != link.target_object))) {
    const Btf types(btf__load_from_kernel_by_id(traced->second.btf_id), btf__free);
    return fmt::format("{} in program {}", BtfTypeName(types.get(), link.target_type),
                       traced->first);
  }

  if (!kernel_types_) kernel_types_ = Btf(btf__load_vmlinux_btf(), btf__free);
  if (!kernel_types_) return "";
  // A module's types are numbered on from the kernel's.
  const Btf types =
      link.target_type < btf__type_cnt(kernel_types_.get())
          ? kernel_types_
          : Btf(btf__load_from_kernel_by_id_split(link.target_object, kernel_types_.get()),
                btf__free);
  return BtfTypeName(types.get(), link.target_type);
}

std::string AttachmentNamer::KernelFunction(uint64_t address) {
  if (!PermissionsOf(caller_).see_kernel_addresses) return "";
  if (!kernel_symbols_) kernel_symbols_ = SharedKernelSymbols().value_or(nullptr);
  const auto symbol = kernel_symbols_ ? kernel_symbols_->Find(address) : std::nullopt;
  return symbol ? WithOffset(symbol->name, address - symbol->address) : "";
}

std::vector<std::string> AttachmentNamer::UserFunctions(const Link& link) {
  const Attachment& attachment = link.attachment;
  std::string path = attachment.point.target;
  if (!user_functions_ || path.empty()) return {};
  if (!symbolizer_) symbolizer_.emplace(caller_, SymbolizerOptions{.lines = false});
  // The kernel keeps the path as its owner gave it: perhaps relative, perhaps in a container.
  const pid_t owner = attachment.holders.empty() ? 0 : pid_t(attachment.holders.front().pid);
  if (path.find('/') == std::string::npos) path = "./" + path;
  const auto binary = UserBinary::Open(*symbolizer_, caller_, owner, path);
  if (!binary.ok()) return {};

  std::vector<std::string> functions;
  for (const uint64_t offset :
       attachment.sites ? link.sites : std::vector{attachment.point.offset}) {
    const auto function = binary->FunctionAtOffset(offset);
    if (function.ok())
      functions.push_back(WithOffset(function->name, offset - function->file_offset));
  }
  return functions;
}

}  // namespace tracerd::sources::attachments
