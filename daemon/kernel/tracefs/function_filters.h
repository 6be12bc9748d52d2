// The lists that choose which kernel functions a tracer follows.
#pragma once

#include <string>
#include <vector>

#include "lib/spec/function_name.h"

namespace tracerd::inline tracefs {

// Whether the text of available_tracers has `tracer`.
bool ListsTracer(const StatusOr<std::string>& available, std::string_view tracer);
// OK if this kernel has "function" or "function_graph", and lets it be used.
Status CheckTracer(std::string_view tracer);

// What ftrace can hook, sorted and without repeats. A module's function has its module.
StatusOr<std::vector<FunctionName>> TraceableFunctions();

// Adds a name or a glob to a list such as set_ftrace_filter. One that matches nothing is an error,
// since an empty list means every function.
Status AddToFunctionList(int directory, const std::string& file, const FunctionName& name);

}  // namespace tracerd::inline tracefs
