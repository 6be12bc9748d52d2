#include "tests/support/markdown.h"

#include <algorithm>
#include <filesystem>
#include <utility>

#include "lib/base/text.h"
#include "tests/rig/files.h"

namespace tracerd::rig {
namespace {

std::string AnchorOf(std::string_view heading) {
  std::string anchor;
  for (const char letter : Lowercase(Trim(heading.substr(heading.find(' '))))) {
    if (letter == ' ') anchor += '-';
    if (std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '-' || letter == '_') {
      anchor += letter;
    }
  }
  return anchor;
}

// `text` is a paragraph or a table's row, since a span may cross the end of a line.
void AddSpansAndLinks(std::string_view text, int line, const std::string& lead_in, Page& page) {
  const bool is_row = text.starts_with('|');
  int column = 0;
  for (bool is_code = true; const std::string_view piece : Split(text, '`')) {
    is_code = !is_code;
    if (is_code) {
      page.spans.push_back(
          {line, std::string(piece), column, is_row ? std::string(text) + lead_in : ""});
      continue;
    }
    if (is_row) column += static_cast<int>(std::count(piece.begin(), piece.end(), '|'));
    for (size_t at = 0; (at = piece.find("](", at)) != std::string_view::npos;) {
      at += 2;
      page.links.emplace_back(piece.substr(at, piece.find(')', at) - at));
    }
  }
}

}  // namespace

Page ReadPage(const std::string& path) {
  Page page{.path = path};
  const std::string text = Contents(SourcePath(path)) + "\n";
  std::string paragraph;
  std::string lead_in;
  bool in_block = false;
  for (int number = 0; const std::string_view line : Split(text, '\n')) {
    ++number;
    const bool is_fence = Trim(line).starts_with("```");
    if (in_block) {
      in_block = !is_fence;
      if (in_block) page.blocks.back().lines.emplace_back(line);
      continue;
    }
    if (!is_fence && !line.empty() && line[0] != '#' && line[0] != '|') {
      paragraph.append(line).append(" ");
      continue;
    }
    if (!paragraph.empty()) {
      AddSpansAndLinks(paragraph, number - 1, "", page);
      lead_in = std::exchange(paragraph, "");
    }
    if (is_fence) {
      page.blocks.push_back(
          {number, std::string(Trim(line).substr(3)), {}, std::exchange(lead_in, "")});
      in_block = true;
    } else if (line.starts_with('#')) {
      page.anchors.push_back(AnchorOf(line));
      lead_in.clear();
    } else {
      AddSpansAndLinks(line, number, lead_in, page);
    }
  }
  return page;
}

std::vector<std::string> PagePaths() {
  std::vector<std::string> paths = {"README.md"};
  std::error_code no_checkout;
  for (const auto& entry : std::filesystem::directory_iterator(SourcePath("docs"), no_checkout)) {
    if (entry.path().extension() == ".md") {
      paths.push_back("docs/" + entry.path().filename().string());
    }
  }
  std::sort(paths.begin(), paths.end());
  return paths;
}

}  // namespace tracerd::rig
