#include "lib/binary/demangle.h"

// Otherwise libiberty declares a basename that clashes with the C library's.
#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>

#include <algorithm>
#include <optional>

#include "lib/base/text.h"

namespace tracerd::inline binary {
namespace {

// Back-references let a short symbol expand without end.
constexpr size_t kMaxNameBytes = 16384;

bool IsMangled(std::string_view symbol) {
  return symbol.starts_with("_Z") || symbol.starts_with("_R");
}

bool IsNumber(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, [](char c) { return c >= '0' && c <= '9'; });
}

bool IsCloneWord(std::string_view word) {
  static constexpr std::string_view kWords[] = {"isra",     "constprop",  "part", "cold",
                                                "lto_priv", "localalias", "llvm", "__uniq",
                                                "clone",    "specialized"};
  return std::ranges::find(kWords, word) != std::end(kWords);
}

std::optional<std::string> Decode(std::string_view symbol, int options) {
  if (!IsMangled(symbol)) return std::nullopt;
  const std::string terminated(symbol);
  std::string name;
  const auto append = [](const char* text, size_t size, void* opaque) {
    auto& out = *static_cast<std::string*>(opaque);
    out.append(text, std::min(size, kMaxNameBytes - out.size()));
  };
  // Rust goes first, since its older symbols are valid C++ ones too.
  if (rust_demangle_callback(terminated.c_str(), options, append, &name) != 0) return name;
  name.clear();
  if (cplus_demangle_v3_callback(terminated.c_str(), options, append, &name) != 0) return name;
  return std::nullopt;
}

}  // namespace

std::string_view WithoutCloneSuffix(std::string_view symbol) {
  // From the end, since Go's and Rust's own names hold dots.
  size_t end = symbol.size();
  for (std::string_view rest = symbol;;) {
    const size_t dot = rest.rfind('.');
    if (dot == std::string_view::npos || dot == 0) break;
    const std::string_view word = rest.substr(dot + 1);
    if (IsCloneWord(word)) {
      end = dot;
    } else if (!IsNumber(word)) {
      break;
    }
    rest = rest.substr(0, dot);
  }
  return symbol.substr(0, end);
}

bool IsFunctionFragment(std::string_view symbol) {
  return symbol.find(".cold", WithoutCloneSuffix(symbol).size()) != std::string_view::npos;
}

std::string Demangle(std::string_view symbol) {
  const std::string_view stem = WithoutCloneSuffix(symbol);
  std::string name = Decode(stem, DMGL_PARAMS | DMGL_ANSI).value_or(std::string(stem));
  if (stem.size() == symbol.size()) return name;
  bool in_build_hash = false;
  for (const std::string_view word : Split(symbol.substr(stem.size() + 1), '.')) {
    if (!IsNumber(word)) in_build_hash = word == "llvm" || word == "__uniq";
    if (!in_build_hash) name.append(".").append(word);
  }
  return name;
}

std::string DemangleBare(std::string_view symbol) {
  const std::string_view stem = WithoutCloneSuffix(symbol);
  return Decode(stem, DMGL_NO_OPTS).value_or(std::string(stem));
}

}  // namespace tracerd::inline binary
