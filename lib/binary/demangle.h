// Symbols as people write them.
#pragma once

#include <string>
#include <string_view>

namespace tracerd::inline binary {

// Demangles C++ with its parameters, and Rust (either scheme) without its hash; anything else is
// unchanged. A compiler's suffix is kept (`f(int).cold`), except `.llvm.N`, which differs in every
// build.
std::string Demangle(std::string_view symbol);

// Like Demangle, but without return type, parameters and suffix: `ns::Type::f`.
std::string DemangleBare(std::string_view symbol);

// `f` for `f.isra.0`, `f.constprop.1.cold` and the like.
std::string_view WithoutCloneSuffix(std::string_view symbol);

// A part such as `f.cold`, which its function jumps to and nobody calls.
bool IsFunctionFragment(std::string_view symbol);

}  // namespace tracerd::inline binary
