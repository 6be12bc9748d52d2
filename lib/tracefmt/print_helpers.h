// The functions and macros that print formats call, such as __print_hex and __get_str.
#pragma once

#include "lib/base/status.h"
#include "lib/tracefmt/expression.h"

namespace tracerd::inline tracefmt {

// `hz` is the kernel's tick rate, or 0 if it is not known.
StatusOr<Expression> CallHelper(std::string_view name, std::vector<Expression> arguments,
                                uint64_t hz);

}  // namespace tracerd::inline tracefmt
