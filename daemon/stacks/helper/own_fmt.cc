// The one function of libfmt that the helper calls. Debian has only a shared libfmt, which would
// bring in the shared C++ library. See cmake/parts/symbols.cmake.
#define FMT_HEADER_ONLY
#include <fmt/format.h>

namespace {

[[gnu::used]] std::string (*const kEmitted)(fmt::string_view, fmt::format_args) = &fmt::vformat;

}  // namespace
