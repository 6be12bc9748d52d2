#include "tests/support/manual.h"

#include <fmt/format.h>
#include <gtest/gtest.h>
#include <regex.h>

#include <map>

#include "lib/base/text.h"
#include "tests/rig/files.h"

namespace tracerd::rig {
namespace {

constexpr char kPageWithCommandsInTables[] = "docs/from-other-tools.md";

bool AsksForScopeHost(const std::string& text) {
  return HasMatch(text, "scope `host`|group `tracer`|\\| `host` \\|");
}

// Each with its continued lines, or its here-document. The key is its index in `lines`.
std::map<int, std::string> CommandsIn(const std::vector<std::string>& lines,
                                      std::string_view prompt) {
  std::map<int, std::string> commands;
  for (size_t i = 0; i < lines.size(); ++i) {
    if (lines[i].empty() || lines[i].starts_with('#') || !lines[i].starts_with(prompt)) continue;
    std::string& command = commands[static_cast<int>(i)] = lines[i].substr(prompt.size());
    const bool has_document = command.ends_with("<<'EOF'");
    while (i + 1 < lines.size() && (has_document ? lines[i] != "EOF" : lines[i].ends_with('\\'))) {
      command += "\n" + lines[++i];
    }
  }
  return commands;
}

std::string CommandToWrite(const CodeBlock& toml) {
  const std::string file = toml.lines.front().substr(2);
  const std::string writer =
      file.starts_with("/etc/")
          ? fmt::format("sudo sh -c 'cat >>{} && tracerd --check-config'", file)
          : "cat >" + file;
  return fmt::format("{} <<'EOF'\n{}\nEOF", writer, fmt::join(toml.lines, "\n"));
}

std::vector<Expectation> ReadExpectations() {
  std::vector<Expectation> all;
  const std::string text = Contents(SourcePath("tests/manual/expectations.txt"));
  for (const std::string_view line : Lines(text)) {
    if (line.empty() || line.starts_with('#')) continue;
    const std::string_view key = line.substr(0, line.find(' '));
    const std::string value(Trim(line.substr(key.size())));
    if (key == "match" || all.empty()) all.emplace_back();
    Expectation& last = all.back();
    const std::map<std::string_view, std::string*> texts = {{"match", &last.match},
                                                            {"excuse", &last.excuse},
                                                            {"given", &last.given},
                                                            {"then", &last.then}};
    if (texts.contains(key)) {
      *texts.at(key) = value;
    } else if (key == "shows") {
      last.shows.push_back(value);
    } else if (key == "status") {
      last.status = std::stoi(value);
    } else {
      ADD_FAILURE() << "expectations.txt has an unknown key: " << line;
    }
  }
  return all;
}

}  // namespace

std::vector<Step> StepsOf(const Page& page) {
  std::multimap<int, Step> by_line;
  const auto add = [&](int line, const std::string& command, const std::string& context) {
    by_line.emplace(
        line, Step{fmt::format("{}:{}", page.path, line), command, AsksForScopeHost(context)});
  };
  for (const CodeBlock& block : page.blocks) {
    if (HasMatch(block.language, "^(sh|console|)$")) {
      for (const auto& [index, command] :
           CommandsIn(block.lines, block.language == "console" ? "$ " : "")) {
        add(block.line + 1 + index, command, block.lead_in);
      }
    } else if (block.language == "toml" && !block.lines.empty() &&
               HasMatch(block.lines.front(), "^# [^ ]+\\.toml$")) {
      add(block.line, CommandToWrite(block), "");
    } else if (!HasMatch(block.language, "^(text|json|c|cpp)$")) {
      ADD_FAILURE() << page.path << ":" << block.line
                    << ": a block is sh, console, text, json, c, cpp, or toml that starts '# FILE'";
    }
  }
  for (const CodeSpan& span : page.spans) {
    if (page.path == kPageWithCommandsInTables && span.column > 0 &&
        span.text.starts_with("tracerctl ")) {
      add(span.line, span.text, span.context);
    }
  }
  std::vector<Step> steps;
  for (const auto& [line, step] : by_line) steps.push_back(step);
  return steps;
}

const std::vector<Expectation>& Expectations() {
  static const std::vector<Expectation> kAll = ReadExpectations();
  return kAll;
}

const Expectation* ExpectationFor(const Step& step) {
  const std::string first_line = step.command.substr(0, step.command.find('\n'));
  for (const Expectation& expectation : Expectations()) {
    if (HasMatch(first_line, expectation.match)) return &expectation;
  }
  return nullptr;
}

bool HasMatch(const std::string& text, const std::string& expression) {
  regex_t compiled;
  if (regcomp(&compiled, expression.c_str(), REG_EXTENDED | REG_NEWLINE | REG_NOSUB) != 0) {
    ADD_FAILURE() << "not a regular expression: " << expression;
    return false;
  }
  const bool found = regexec(&compiled, text.c_str(), 0, nullptr, 0) == 0;
  regfree(&compiled);
  return found;
}

}  // namespace tracerd::rig
