#include "client/cli/parser.h"

#include <getopt.h>

#include "client/cli/habits.h"
#include "lib/base/text.h"
#include "lib/formats/text_table.h"

namespace tracerd::inline cli {
namespace {

constexpr int kFirstLongCode = 256;
constexpr int kOperandCode = 1;
// In the order of Question.
constexpr std::string_view kQuestions[] = {
    "Where does the time go?", "What is it doing, and how often?", "What is in this file?",
    "How do I keep measuring?", "What can I measure here?"};

Status UnknownOption(std::string_view word, const std::vector<Option>& options) {
  std::vector<std::string> names;
  for (const Option& option : options) names.push_back("--" + option.name);
  word = word.substr(0, word.find('='));
  if (std::find(names.begin(), names.end(), word) != names.end()) {
    return Invalid("{} takes no value", word);
  }
  const std::string hint = word.size() > 2 ? DidYouMean(word, names) : "";
  return Invalid("unknown option {}{}", word, hint.empty() ? "; --help lists them" : hint);
}

// `word` is where getopt found it.
StatusOr<const Option*> OptionFor(int code, std::string_view word,
                                  const std::vector<Option>& options) {
  if (code == ':') return Invalid("{} needs a value", word);
  for (int i = 0; const Option& option : options) {
    // getopt accepts abbreviations, which a later release's new options would break.
    const bool spelled_out = word.substr(0, word.find('=')) == "--" + option.name;
    if (code == option.letter || (code == kFirstLongCode + i++ && spelled_out)) return &option;
  }
  return UnknownOption(word, options);
}

// `-p 1 2`, which is what `-p $(pidof x)` becomes.
bool IsFurtherId(const Option& option, const char* word) {
  return (option.name == "pid" || option.name == "tid") && word != nullptr &&
         ParseInteger<uint32_t>(word).has_value();
}

std::string VerbsHelp() {
  const std::vector<const Verb*> verbs = SortedVerbs();
  size_t width = 0;
  for (const Verb* verb : verbs) width = std::max(width, verb->name.size());
  std::string text = "Verbs:\n";
  for (size_t question = 0; question < std::size(kQuestions); ++question) {
    text += fmt::format(" {}\n", kQuestions[question]);
    for (const Verb* verb : verbs) {
      if (verb->question != static_cast<Question>(question)) continue;
      text += fmt::format("  {:{}}  {}\n", verb->name, width, verb->summary);
    }
  }
  return text;
}

std::string OptionsHelp(const std::vector<Option>& options) {
  TextTable table({{}, {}});
  for (const Option& option : options) {
    table.AddRow(
        {fmt::format("  {}--{} {}", option.letter ? fmt::format("-{}, ", option.letter) : "    ",
                     option.name, option.value),
         option.help});
  }
  Output out;
  table.Write(out);
  return fmt::format("Options:\n{}", out.contents());
}

}  // namespace

std::vector<const Verb*> SortedVerbs() {
  std::vector<const Verb*> verbs;
  for (const Verb& verb : Registered<Verb>::All()) verbs.push_back(&verb);
  std::sort(verbs.begin(), verbs.end(), [](auto* a, auto* b) { return a->name < b->name; });
  return verbs;
}

StatusOr<const Verb*> FindVerb(std::string_view name) {
  std::vector<std::string> names;
  for (const Verb* verb : SortedVerbs()) {
    if (verb->name == name) return verb;
    names.push_back(verb->name);
  }
  if (const std::string_view meant = CommandMeantBy(name); !meant.empty()) {
    return Invalid("unknown verb '{}'; here that is `tracerctl {}`", name, meant);
  }
  const std::string hint = DidYouMean(name, names);
  return Invalid("unknown verb '{}'{}", name,
                 hint.empty() ? "; tracerctl --help lists them" : hint);
}

Status ParseWords(const std::vector<std::string>& words, const std::vector<Option>& options,
                  bool stop_at_operand, Arguments& arguments) {
  std::string letters = stop_at_operand ? "+:" : "-:";
  std::vector<option> table;
  for (const Option& option : options) {
    const int has_value = option.value.empty() ? no_argument : required_argument;
    table.push_back(
        {option.name.c_str(), has_value, nullptr, kFirstLongCode + static_cast<int>(table.size())});
    if (option.letter != 0) letters.append(1, option.letter).append(has_value ? ":" : "");
  }
  table.push_back({});
  std::vector<char*> argv = {const_cast<char*>("tracerctl")};
  for (const std::string& word : words) argv.push_back(const_cast<char*>(word.c_str()));
  const int argc = static_cast<int>(argv.size());
  argv.push_back(nullptr);

  optind = 0;
  for (int at = 1, code = 0;
       (code = getopt_long(argc, argv.data(), letters.c_str(), table.data(), nullptr)) != -1;
       at = optind) {
    if (code == kOperandCode) {
      arguments.operands.emplace_back(optarg);
      continue;
    }
    ASSIGN_OR_RETURN(const Option* option, OptionFor(code, argv[at], options));
    arguments.options.push_back({option->name, option->value.empty() ? "" : optarg});
    while (IsFurtherId(*option, argv[optind])) {
      arguments.options.push_back({option->name, argv[optind++]});
    }
  }
  arguments.command.assign(words.begin() + (optind - 1), words.end());
  return OkStatus();
}

std::string ProgramHelp(const std::vector<Option>& options) {
  return fmt::format(
      "Usage: tracerctl [OPTIONS] VERB [OPTIONS] [TARGET]\n"
      "Traces, profiles and counts through tracerd. `tracerctl VERB --help` describes a verb.\n\n"
      "{}\n{}",
      VerbsHelp(), OptionsHelp(options));
}

std::string VerbHelp(const Verb& verb, const std::vector<Option>& options) {
  return fmt::format("Usage: tracerctl {} [OPTIONS]{}{}{}\n{}\n\n{}", verb.name,
                     verb.operands.empty() ? "" : " ", verb.operands,
                     verb.takes_command ? " [-- COMMAND ARG...]" : "", verb.summary,
                     OptionsHelp(options));
}

}  // namespace tracerd::inline cli
