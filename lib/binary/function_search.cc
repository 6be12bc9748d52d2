#include "lib/binary/function_search.h"

#include <elf.h>

#include "lib/base/text.h"
#include "lib/binary/demangle.h"

namespace tracerd::inline binary {
namespace {

// `f` for `f<int>` and `f[abi:cxx11]`.
std::string_view WithoutTrailingArguments(std::string_view name) {
  if (name.ends_with('>')) {
    int depth = 0;
    for (size_t i = name.size(); i-- > 0;) {
      depth += (name[i] == '>') - (name[i] == '<');
      if (depth > 0) continue;
      name = name.substr(0, i);
      break;
    }
  }
  return name.ends_with(']') ? name.substr(0, name.rfind("[abi:")) : name;
}

class Pattern {
 public:
  Pattern(std::string_view text, bool is_glob) : text_(text), is_glob_(is_glob) {}

  bool Matches(std::string_view symbol) const {
    if (Fits(symbol) || Fits(WithoutCloneSuffix(symbol))) return true;
    if (!symbol.starts_with("_Z") && !symbol.starts_with("_R")) return false;
    const std::string bare = DemangleBare(symbol);
    if (Fits(bare) || Fits(WithoutTrailingArguments(bare))) return true;
    constexpr std::string_view kAnonymous = "(anonymous namespace)::";
    if (const size_t at = bare.find(kAnonymous); at != std::string::npos) {
      if (Fits(std::string(bare).erase(at, kAnonymous.size()))) return true;
    }
    return text_.find('(') != std::string_view::npos &&
           (Fits(Demangle(symbol)) || Fits(Demangle(WithoutCloneSuffix(symbol))));
  }

 private:
  bool Fits(std::string_view name) const {
    return is_glob_ ? GlobMatches(text_, name) : name == text_;
  }

  std::string_view text_;
  bool is_glob_;
};

FunctionMatches Collect(std::span<const Symbol> symbols, const ElfLayout& layout,
                        const Pattern& pattern) {
  FunctionMatches matches;
  std::optional<uint64_t> last_address;
  for (const Symbol& symbol : symbols) {
    if (symbol.address == last_address || !pattern.Matches(symbol.name)) continue;
    FunctionInfo function = DescribeFunction(symbol, layout);
    if (symbol.type == STT_NOTYPE) {
      matches.skipped.push_back({function.name, "a label, which need not start a function"});
    } else if (!layout.OffsetOf(symbol.address)) {
      matches.skipped.push_back({function.name, "its code is not in this file"});
    } else if (IsFunctionFragment(symbol.name)) {
      matches.skipped.push_back({function.name, "a part of a function, which is never called"});
      matches.fragments.push_back(std::move(function));
    } else {
      matches.functions.push_back(std::move(function));
    }
    last_address = symbol.address;
  }
  return matches;
}

std::vector<std::string> Nearest(std::span<const Symbol> symbols, std::string_view name) {
  std::vector<std::string> names;
  std::vector<std::string> qualified;
  const std::string suffix = "::" + std::string(name);
  for (const Symbol& symbol : symbols) {
    std::string bare = DemangleBare(symbol.name);
    (bare.ends_with(suffix) ? qualified : names).push_back(std::move(bare));
  }
  std::vector<std::string>& candidates = qualified.empty() ? names : qualified;
  std::ranges::sort(candidates);
  candidates.erase(std::ranges::unique(candidates).begin(), candidates.end());
  if (qualified.empty()) return NearestNames(name, names);
  qualified.resize(std::min<size_t>(qualified.size(), 3));
  return qualified;
}

}  // namespace

FunctionInfo DescribeFunction(const Symbol& symbol, const ElfLayout& layout) {
  return {.name = Demangle(symbol.name),
          .raw_name = std::string(symbol.name),
          .address = symbol.address,
          .file_offset = layout.OffsetOf(symbol.address).value_or(0),
          .size = symbol.size,
          .is_resolver = symbol.type == STT_GNU_IFUNC};
}

FunctionMatches SearchFunctions(std::span<const Symbol> symbols, const ElfLayout& layout,
                                std::string_view text) {
  // `f(char*)`, `operator[]` and Go's `main.(*T).f` are names, though they look like globs.
  FunctionMatches matches = Collect(symbols, layout, Pattern(text, /*is_glob=*/false));
  if (!matches.functions.empty() || !matches.skipped.empty()) return matches;
  if (!IsGlob(text)) return {.nearest = Nearest(symbols, text)};
  return Collect(symbols, layout, Pattern(text, /*is_glob=*/true));
}

}  // namespace tracerd::inline binary
