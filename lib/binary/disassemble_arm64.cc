#include <algorithm>
#include <span>

#include "lib/base/text.h"
#include "lib/binary/decoder_arm64.h"
#include "lib/binary/disassemble.h"

namespace tracerd::inline binary {
namespace {

std::optional<uint64_t> BranchTarget(const cs_insn& instruction) {
  const cs_arm64& detail = instruction.detail->arm64;
  const std::span<const uint8_t> groups(instruction.detail->groups,
                                        instruction.detail->groups_count);
  const bool branches =
      instruction.id == ARM64_INS_BL || std::ranges::any_of(groups, [](uint8_t group) {
        return group == CS_GRP_JUMP || group == CS_GRP_CALL;
      });
  if (!branches || detail.op_count == 0) return std::nullopt;
  const cs_arm64_op& last = detail.operands[detail.op_count - 1];
  if (last.type != ARM64_OP_IMM) return std::nullopt;
  return last.imm;
}

}  // namespace

StatusOr<Disassembly> DisassembleArm64(std::string_view code, uint64_t address) {
  ASSIGN_OR_RETURN(const auto decoder, Arm64Decoder::Create());
  Disassembly listing;
  for (size_t at = 0; at < code.size(); at += kArm64InstructionBytes) {
    DisassembledInstruction& line = listing.emplace_back();
    line.address = address + at;
    line.size = std::min(kArm64InstructionBytes, code.size() - at);
    const cs_insn* instruction = decoder->Decode(code.substr(at), line.address);
    if (instruction == nullptr) {
      line.text = "(bad)";
      continue;
    }
    line.text = Trim(fmt::format("{} {}", instruction->mnemonic, instruction->op_str));
    line.target = BranchTarget(*instruction);
  }
  return listing;
}

}  // namespace tracerd::inline binary
