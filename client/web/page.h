// The page, its script and its style, which are compiled in from page/.
#pragma once

#include <string>
#include <string_view>

namespace tracerd::inline web {

// It fetches the other two with `token`.
std::string PageHtml(std::string_view token);
std::string PageScript();
std::string PageStyle();

}  // namespace tracerd::inline web
