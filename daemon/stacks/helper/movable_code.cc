// Answers UserBinary::MovableCodeOffset.
#include <gelf.h>

#include "daemon/stacks/helper/handler.h"

namespace tracerd::inline stacks {
namespace {

// A dynamically linked program needs these calls of the C library to put a copy in its code's
// place.
bool CanMoveItsCode(Binary& binary) {
  const std::string_view names = binary.elf().SectionBytes(".dynstr");
  const auto imports = [&](const std::string& name) {
    return names.find(name + '\0') != std::string_view::npos && !binary.AddressOfSymbol(name);
  };
  return binary.elf().FindSection(".interp") != nullptr &&
         (imports("mremap") || (imports("mprotect") && imports("madvise")));
}

Status AnswerMovableCode(Binary& binary, WireReader& request, WireWriter& reply) {
  GElf_Phdr segment;
  for (int i = 0; gelf_getphdr(binary.elf().handle(), i, &segment) != nullptr; ++i) {
    if (segment.p_type != PT_LOAD || (segment.p_flags & PF_X) == 0) continue;
    if (!CanMoveItsCode(binary)) break;
    reply.Number(true).Number(segment.p_offset);
    return request.Finish();
  }
  reply.Number(false);
  return request.Finish();
}

const Registered<HelperHandler> kMovableCode({.name = "movable_code", .handle = AnswerMovableCode});

}  // namespace
}  // namespace tracerd::inline stacks
