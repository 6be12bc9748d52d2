// The helper's request for operand recipes: a list of file offsets, and an answer for each.
#pragma once

#include "daemon/stacks/wire.h"
#include "lib/binary/operand_recipe.h"

namespace tracerd::inline stacks {

inline constexpr std::string_view kOperandsRequest = "operands";

inline void WriteRecipe(WireWriter& out, const std::optional<OperandRecipe>& recipe) {
  out.Number(recipe.has_value());
  if (!recipe) return;
  out.Number(recipe->base).Number(recipe->index).Number(recipe->extension).Number(recipe->shift);
  out.Signed(recipe->displacement).Number(recipe->address_bits);
  out.Number(recipe->loads).Number(recipe->stores);
}

// Bounds every field, so the recipe is safe to apply even if the helper is compromised.
inline std::optional<OperandRecipe> ReadRecipe(WireReader& in) {
  constexpr uint64_t kLargestShift = 4;
  if (in.Number(1) == 0) return std::nullopt;
  OperandRecipe recipe;
  recipe.base = in.Number(kNoRegister);
  recipe.index = in.Number(kNoRegister);
  recipe.extension = static_cast<OperandRecipe::Extension>(in.Number(OperandRecipe::kSigned32));
  recipe.shift = in.Number(kLargestShift);
  recipe.displacement = in.Signed();
  recipe.address_bits = in.Number(64);
  recipe.loads = in.Number(1);
  recipe.stores = in.Number(1);
  return recipe;
}

}  // namespace tracerd::inline stacks
