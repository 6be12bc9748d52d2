// A system call's event can carry what an argument points to, in a field of its own.
#pragma once

#include <fmt/format.h>

#include <string>
#include <string_view>

namespace tracerd::inline tracefmt {

// As Linux 6.19 names it.
inline std::string UserTextField(std::string_view argument) {
  return fmt::format("__{}_val", argument);
}

}  // namespace tracerd::inline tracefmt
