#include <Zydis/Zydis.h>

#include "lib/binary/disassemble.h"

namespace tracerd::inline binary {
namespace {

// As objdump writes numbers: in lower case and without leading zeros.
ZydisFormatter MakeFormatter(X86Syntax syntax) {
  ZydisFormatter formatter;
  ZydisFormatterInit(&formatter, syntax == X86Syntax::kIntel ? ZYDIS_FORMATTER_STYLE_INTEL
                                                             : ZYDIS_FORMATTER_STYLE_ATT);
  ZydisFormatterSetProperty(&formatter, ZYDIS_FORMATTER_PROP_HEX_UPPERCASE, ZYAN_FALSE);
  for (const ZydisFormatterProperty padding :
       {ZYDIS_FORMATTER_PROP_ADDR_PADDING_ABSOLUTE, ZYDIS_FORMATTER_PROP_DISP_PADDING,
        ZYDIS_FORMATTER_PROP_IMM_PADDING}) {
    ZydisFormatterSetProperty(&formatter, padding, ZYDIS_PADDING_DISABLED);
  }
  return formatter;
}

}  // namespace

Disassembly DisassembleX86(bool is_64_bit, std::string_view code, uint64_t address,
                           X86Syntax syntax) {
  ZydisDecoder decoder;
  ZydisDecoderInit(&decoder, is_64_bit ? ZYDIS_MACHINE_MODE_LONG_64 : ZYDIS_MACHINE_MODE_LEGACY_32,
                   is_64_bit ? ZYDIS_STACK_WIDTH_64 : ZYDIS_STACK_WIDTH_32);
  const ZydisFormatter formatter = MakeFormatter(syntax);
  Disassembly listing;
  for (size_t at = 0; at < code.size(); at += listing.back().size) {
    DisassembledInstruction& line = listing.emplace_back();
    line = {.address = address + at, .size = 1, .text = "(bad)"};
    ZydisDecodedInstruction instruction;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    char text[256];
    if (ZYAN_FAILED(ZydisDecoderDecodeFull(&decoder, code.data() + at, code.size() - at,
                                           &instruction, operands)) ||
        ZYAN_FAILED(ZydisFormatterFormatInstruction(&formatter, &instruction, operands,
                                                    instruction.operand_count_visible, text,
                                                    sizeof text, line.address, nullptr))) {
      continue;
    }
    line.size = instruction.length;
    line.text = text;
    ZyanU64 target = 0;
    if (instruction.operand_count_visible > 0 && operands[0].type == ZYDIS_OPERAND_TYPE_IMMEDIATE &&
        operands[0].imm.is_relative &&
        ZYAN_SUCCESS(ZydisCalcAbsoluteAddress(&instruction, operands, line.address, &target))) {
      line.target = target;
    }
  }
  return listing;
}

}  // namespace tracerd::inline binary
