// Invariants. A broken one is a GoogleTest failure, on which the fuzzer aborts.
#pragma once

#include <source_location>
#include <string_view>

#include "lib/base/status.h"

namespace tracerd::fuzz {

using Place = std::source_location;

void Require(bool holds, std::string_view invariant, Place place = Place::current());
void RequireOk(const Status& status, Place place = Place::current());
void RequireSame(std::string_view first, std::string_view second, Place place = Place::current());
// `part` is empty, or a view into `whole`.
void RequireInside(std::string_view part, std::string_view whole, Place place = Place::current());
// UTF-8 with no control character but line ends and tabs, so it cannot command a terminal.
void RequirePrintable(std::string_view text, Place place = Place::current());
// Each line is an object, to a parser that is not ours.
void RequireJsonLines(std::string_view text);

}  // namespace tracerd::fuzz
