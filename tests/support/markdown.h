// As much of Markdown as the README and the docs use.
#pragma once

#include <string>
#include <vector>

namespace tracerd::rig {

struct CodeBlock {
  int line = 0;
  std::string language;
  std::vector<std::string> lines;
  // The paragraph just before it.
  std::string lead_in;
};

// Text in backquotes, outside a block.
struct CodeSpan {
  int line = 0;
  std::string text;
  // In a table: its column, from 1, and its row followed by the paragraph before the table.
  int column = 0;
  std::string context;
};

struct Page {
  // From the top of the checkout.
  std::string path;
  std::vector<CodeBlock> blocks;
  std::vector<CodeSpan> spans;
  std::vector<std::string> links;
  // One for each heading, as GitHub makes them.
  std::vector<std::string> anchors;
};

Page ReadPage(const std::string& path);

// README.md and docs/*.md.
std::vector<std::string> PagePaths();

}  // namespace tracerd::rig
