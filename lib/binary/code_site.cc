#include "lib/binary/code_site.h"

#include <elf.h>

#include <algorithm>

#include "lib/binary/bytes.h"
#include "lib/binary/elf_file.h"
#include "lib/binary/stack_effect.h"

namespace tracerd::inline binary {
namespace {

constexpr uint64_t kMaxCallBytes = 7;

// Fewer at the start of a segment.
std::string_view BytesEndingAt(const ElfFile& file, uint64_t end) {
  for (uint64_t size = kMaxCallBytes; size > 0; --size) {
    const std::string_view code = file.BytesAt(end - size, size);
    if (code.size() == size) return code;
  }
  return {};
}

}  // namespace

SiteTraits TraitsOfCode(const ElfFile& file, uint64_t address) {
  SiteTraits traits;
  const std::string_view code = BytesEndingAt(file, address + 1);
  std::optional<int64_t> call;
  if (file.machine() != EM_AARCH64) {
    call = FinalCallX86(code);
    const auto before = LoadAt<uint8_t>(code, code.size() - 2);
    traits.may_follow_trap = before == 0xc3 || (before & 0xf8) == 0x50;
  } else if (address % 4 == 3) {
    call = FinalCallArm64(code);
  }
  if (!call) return traits;
  const std::optional<uint64_t> callee = file.layout().OffsetOf(address + 1 + *call);
  traits.ends_call = callee.has_value() || *call == 0;
  // The daemon knows code by its offset in the file.
  if (callee && *call != 0) {
    traits.callee_distance =
        static_cast<int32_t>(*callee - file.layout().OffsetOf(address).value_or(*callee));
  }
  return traits;
}

bool KeepsFrameRecord(const UnwindRule& rule, const Architecture& architecture) {
  if (rule.kind != UnwindRule::kCall) return false;
  if (architecture.link_register == kNoRegister) {
    return rule.frame_address ==
           RuleValue::Of(architecture.frame_pointer, 2 * architecture.word_size);
  }
  // arm64's tables go by the stack pointer, but code saves the frame pointer only to set it.
  return std::ranges::any_of(rule.saved, [&](const SavedRegister& saved) {
    return saved.number == architecture.frame_pointer && saved.value.load;
  });
}

}  // namespace tracerd::inline binary
