// Source lines and instructions, each with its costs.
#pragma once

#include <string>
#include <vector>

#include "client/reports/annotate/materials.h"
#include "lib/analysis/profile_lines.h"
#include "lib/binary/disassemble.h"

namespace tracerd::inline reports::inline annotate {

struct CostRow {
  // A heading names a file or a line, or stands for lines that were left out.
  enum Kind { kHeading, kLine, kInstruction };
  Kind kind = kHeading;
  std::string text;
  // Empty and 0 if not known.
  std::string file;
  uint32_t line = 0;
  uint64_t address = 0;
  SpotCost cost;
};

struct CostListing {
  std::vector<CostRow> rows;
  // Each once: files that are missing, or that no longer match.
  std::vector<std::string> warnings;
  // False if no text and no code could be found, so that it has only numbers.
  bool has_content = false;

  void Warn(const std::string& warning);
};

// The lines with costs, and a few around them; the function's own file comes first.
CostListing ListSource(const FrameTable& table, const FunctionDetail& function,
                       Materials& materials);
CostListing ListWholeFile(const std::string& path, const FileDetail& file, Materials& materials);
// `with_source` puts each line's text before its instructions.
CostListing ListCode(const FrameTable& table, const FunctionDetail& function, Materials& materials,
                     X86Syntax syntax, bool with_source);

}  // namespace tracerd::inline reports::inline annotate
