// Parses a print format: a string, and the C expressions that it prints.
#pragma once

#include "lib/base/status.h"
#include "lib/tracefmt/expression.h"

namespace tracerd::inline tracefmt {

struct PrintFormat {
  std::string text;
  std::vector<Expression> arguments;
};

// A name that the kernel left unexpanded takes its value from the property "constant.NAME".
StatusOr<PrintFormat> ParsePrintFormat(std::string_view source, const RowSchema& schema);

}  // namespace tracerd::inline tracefmt
