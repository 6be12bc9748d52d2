// From argv to a verb and its arguments, and the help that describes them.
#pragma once

#include "client/cli/verb.h"

namespace tracerd::inline cli {

// By name.
std::vector<const Verb*> SortedVerbs();
StatusOr<const Verb*> FindVerb(std::string_view name);

// Adds `words` to `arguments`. With `stop_at_operand`, the first word that is not an option begins
// `arguments.command`; otherwise only "--" does.
Status ParseWords(const std::vector<std::string>& words, const std::vector<Option>& options,
                  bool stop_at_operand, Arguments& arguments);

std::string ProgramHelp(const std::vector<Option>& options);
std::string VerbHelp(const Verb& verb, const std::vector<Option>& options);

}  // namespace tracerd::inline cli
