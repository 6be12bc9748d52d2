// The README and the docs, as text. manual_commands_test.cc runs their commands.
#include "tests/support/manual.h"

#include <filesystem>
#include <map>
#include <set>

#include "lib/base/text.h"
#include "tests/rig/rig.h"

namespace tracerd::rig {
namespace {

namespace fs = std::filesystem;
using testing::Contains;
using testing::HasSubstr;

std::vector<Page> Pages() {
  std::vector<Page> pages;
  for (const std::string& path : PagePaths()) pages.push_back(ReadPage(path));
  return pages;
}

// The words that look like options, wherever they stand: "[--all]", "-p," or "--by=comm".
std::set<std::string> OptionsIn(std::string text) {
  std::ranges::replace_if(
      text, [](unsigned char letter) { return std::isalnum(letter) == 0 && letter != '-'; }, ' ');
  std::set<std::string> options;
  for (const std::string_view word : Words(text)) {
    if (HasMatch(std::string(word), "^(--[a-z][a-z0-9-]+|-[a-zA-Z])$")) options.emplace(word);
  }
  return options;
}

// The options of each verb, program and script, by the word that a command starts with.
std::map<std::string, std::set<std::string>> OurOptions() {
  std::map<std::string, std::set<std::string>> options;
  const std::string help = RunProgram({Binary("tracerctl"), "--help"}).out;
  for (const std::string_view line : Lines(help)) {
    if (!HasMatch(std::string(line), "^  [a-z]")) continue;
    const std::string verb(Words(line).front());
    options[verb] = OptionsIn(RunProgram({Binary("tracerctl"), verb, "--help"}).out);
  }
  options["tracerctl"] = OptionsIn(help);
  options["tracerd"] = OptionsIn(RunProgram({Binary("tracerd"), "--help"}).out);
  for (const char* folder : {"scripts", "tests/guest"}) {
    for (const auto& entry : fs::directory_iterator(SourcePath(folder))) {
      if (!entry.is_regular_file()) continue;
      options[fs::path(folder) / entry.path().filename()] = OptionsIn(Contents(entry.path()));
    }
  }
  return options;
}

TEST(HostManual, EveryCommandIsRunOrExcusedAndNoExpectationIsStale) {
  std::set<const Expectation*> used;
  std::set<std::string> to_run;
  for (const Page& page : Pages()) {
    for (const Step& step : StepsOf(page)) {
      const Expectation* expectation = ExpectationFor(step);
      EXPECT_NE(expectation, nullptr)
          << step.place << ": tests/manual/expectations.txt has nothing for " << step.command;
      used.insert(expectation);
      if (expectation != nullptr && expectation->excuse.empty()) to_run.insert(page.path);
    }
  }
  EXPECT_THAT(to_run, testing::UnorderedElementsAreArray(kPagesToRun));
  for (const Expectation& expectation : Expectations()) {
    EXPECT_TRUE(used.contains(&expectation)) << "no command is left for " << expectation.match;
  }
}

TEST(HostManual, EveryLinkLeadsSomewhere) {
  for (const Page& page : Pages()) {
    for (const std::string& link : page.links) {
      if (link.starts_with("https://")) continue;
      SCOPED_TRACE(page.path + " links to " + link);
      const std::vector<std::string_view> parts = Split(link, '#');
      const std::string path =
          parts[0].empty() ? page.path : (fs::path(page.path).parent_path() / parts[0]).string();
      EXPECT_TRUE(fs::exists(SourcePath(path)));
      if (parts.size() > 1) EXPECT_THAT(ReadPage(path).anchors, Contains(parts[1]));
    }
  }
}

TEST(HostManual, TheReadmeLinksToEveryPage) {
  const Page readme = ReadPage("README.md");
  for (const std::string& path : PagePaths()) {
    if (path != readme.path) EXPECT_THAT(readme.links, Contains(path));
  }
}

TEST(HostManual, EveryOptionThatIsNamedExists) {
  const auto options = OurOptions();
  std::set<std::string> of_anything;
  for (const auto& [program, names] : options) of_anything.insert(names.begin(), names.end());
  const auto check = [&](const std::string& place, std::string text) {
    text = text.substr(0, std::min(text.find(" -- "), text.find(" #")));
    std::vector<std::string_view> words = Words(text);
    if (words.size() > 1 && words[0] == "tracerctl") words.erase(words.begin());
    if (words.empty()) return;
    const std::string program(words[0]);
    EXPECT_TRUE(!program.starts_with("scripts/") || fs::exists(SourcePath(program)) ||
                IsGlob(program))
        << place << ": " << program;
    if (!program.starts_with("--") && !options.contains(program)) return;
    const auto& known = program.starts_with("--") ? of_anything : options.at(program);
    // What follows these is another program's command line.
    if (program == "tests/guest/run") return;
    for (const std::string& option : OptionsIn(text)) {
      EXPECT_TRUE(known.contains(option) || option.starts_with("--gtest"))
          << place << ": " << option << " in " << text;
    }
  };
  for (const Page& page : Pages()) {
    for (const Step& step : StepsOf(page)) check(step.place, step.command);
    for (const CodeSpan& span : page.spans) {
      const bool of_another_tool = page.path == "docs/from-other-tools.md" && span.column == 1;
      if (!of_another_tool) check(fmt::format("{}:{}", page.path, span.line), span.text);
    }
  }
}

TEST(HostManual, EachCommandOfPerfAndEachOptionOfGprofHasARow) {
  SKIP_WITHOUT_PROGRAM("perf");
  std::string rows;
  for (const CodeSpan& span : ReadPage("docs/from-other-tools.md").spans) {
    if (span.column == 1) rows += span.text + "\n";
  }
  const std::string commands = RunProgram({"perf", "--list-cmds"}).out;
  EXPECT_THAT(commands, HasSubstr("record"));
  for (const std::string_view command : Words(commands)) {
    EXPECT_TRUE(HasMatch(rows, fmt::format("^perf {}( |$)", command))) << command;
  }
  const std::set<std::string> options = OptionsIn(RunProgram({"gprof", "--help"}).out);
  EXPECT_THAT(options, Contains("--sum"));
  for (const std::string& option : options) {
    // What is left of "--[no-]graph" is no option.
    if (option.size() > 2) EXPECT_TRUE(HasMatch(rows, "^" + option + "$")) << option;
  }
}

TEST(HostManual, TheFlightRecorderIsTheOneThatIsInstalled) {
  const std::string example = Contents(SourcePath("examples/slow-fsync.toml"));
  EXPECT_THAT(Contents(SourcePath("docs/sessions.md")),
              HasSubstr(example.substr(example.find("[[sessions]]")) + "```"));
}

TEST(HostManual, TheDemoEndsInItsFinding) {
  SKIP_UNLESS(fs::equivalent(ProgramDirectory(), SourcePath("build")), "the demo uses build/");
  const Outcome outcome = RunProgram({SourcePath("scripts/demo"), "--no-build"});
  EXPECT_EQ(outcome.status, 0) << outcome;
  for (const char* shown : {"waits for a mutex in update_cache", "ms +task-clock",
                            "checksum +hash_block", "sys_read\\(fd: "}) {
    EXPECT_TRUE(HasMatch(outcome.out, shown)) << shown << "\n" << outcome;
  }
  EXPECT_TRUE(HasMatch(outcome.out, "^checksum reads [0-9]+ bytes at a time: [0-9]{4,} system"))
      << outcome;
}

}  // namespace
}  // namespace tracerd::rig
