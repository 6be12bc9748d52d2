// Answers daemon/sources/memory/recipe_cache.cc: the data operand behind each of a list of samples.
#include "daemon/stacks/helper/handler.h"
#include "daemon/stacks/operand_messages.h"

namespace tracerd::inline stacks {
namespace {

// On each side of a sample: enough to hold most loops, and for x86 decoding to fall into step.
constexpr uint64_t kReachBytes = 512;

std::optional<OperandRecipe> RecipeAt(Binary& binary, uint64_t offset) {
  const ElfFile& elf = binary.elf();
  for (const LoadSegment& segment : elf.layout().segments) {
    const uint64_t into_segment = offset - segment.offset;
    if (into_segment >= segment.size) continue;
    const uint64_t address = segment.address + into_segment;
    const AddressName name = binary.Name(address, /*with_lines=*/false);
    const bool knows_start = name.function_offset != 0 || !name.locations.empty();
    const uint64_t before =
        std::min({kReachBytes, into_segment, knows_start ? name.function_offset : kReachBytes});
    return FindOperandRecipe(elf.machine(), elf.BytesAt(address - before, before + kReachBytes),
                             before);
  }
  return std::nullopt;
}

Status AnswerOperands(Binary& binary, WireReader& request, WireWriter& reply) {
  for (size_t left = request.Count(); left > 0; --left) {
    WriteRecipe(reply, RecipeAt(binary, request.Number()));
  }
  return request.Finish();
}

const Registered<HelperHandler> kOperands({.name = kOperandsRequest, .handle = AnswerOperands});

}  // namespace
}  // namespace tracerd::inline stacks
