// What people type out of habit from other tools. Where it means something here it is accepted, and
// otherwise the error gives our spelling. None of it is in --help.
#pragma once

#include "client/cli/verb.h"

namespace tracerd::inline cli {

// `options`, and then those of other tools that the verb knows, unless their names are taken.
std::vector<Option> WithHabits(const Verb& verb, const std::vector<Option>& options);

// Puts the verb's own `options` in the place of those that WithHabits added.
Status TranslateHabits(const Verb& verb, const std::vector<Option>& options, Arguments& arguments);

// What to type for a word that is a command of another tool, or names a task; empty if it is
// neither.
std::string_view CommandMeantBy(std::string_view word);

}  // namespace tracerd::inline cli
