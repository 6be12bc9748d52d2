#include "lib/spec/event_list.h"

#include <algorithm>

#include "lib/base/text.h"

namespace tracerd::inline spec {
namespace {

bool IsNameByte(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') ||
         std::string_view("_-.*?[]!@").find(c) != std::string_view::npos;
}

class Parser {
 public:
  explicit Parser(std::string_view list) : list_(list) {}

  StatusOr<std::vector<EventGroupText>> List() {
    std::vector<EventGroupText> groups;
    do {
      ASSIGN_OR_RETURN(groups.emplace_back(), Group());
    } while (Take(','));
    if (at_ < list_.size()) return Expected("','");
    return groups;
  }

 private:
  StatusOr<EventGroupText> Group() {
    EventGroupText group;
    if (!Take('{')) {
      ASSIGN_OR_RETURN(group.events.emplace_back(), Event());
      return group;
    }
    do {
      ASSIGN_OR_RETURN(group.events.emplace_back(), Event());
    } while (Take(','));
    if (!Take('}')) return Expected("',' or '}'");
    if (Take(':')) {
      ASSIGN_OR_RETURN(group.modifiers, Modifiers());
      if (group.modifiers.empty()) return Expected("a modifier");
    }
    return group;
  }

  StatusOr<EventText> Event() {
    SkipSpaces();
    EventText event{.position = at_};
    const bool is_breakpoint = list_.substr(at_).starts_with("mem:");
    event.name = Word(is_breakpoint ? ":/" : ":=");
    if (event.name.empty() || !IsNameByte(event.name.front())) {
      at_ = event.position;
      return Expected("an event");
    }
    if (event.name.back() == ':') return Expected("a modifier or a tracepoint's name");

    if (at_ < list_.size() && list_[at_] == '/') {
      ++at_;
      ASSIGN_OR_RETURN(event.terms, Terms());
      const bool has_colon = at_ < list_.size() && list_[at_] == ':';
      at_ += has_colon;
      ASSIGN_OR_RETURN(event.modifiers, Modifiers());
      if (has_colon && event.modifiers.empty()) return Expected("a modifier");
    } else {
      RETURN_IF_ERROR(SplitModifiers(event));
    }
    event.text = list_.substr(event.position, at_ - event.position);
    return event;
  }

  // A colon also joins the parts of a tracepoint's name, so only its letters mark a modifier.
  Status SplitModifiers(EventText& event) const {
    const size_t colon = event.name.rfind(':');
    if (colon == std::string::npos ||
        event.name.find_first_not_of(kEventModifiers, colon + 1) != std::string::npos) {
      return OkStatus();
    }
    event.modifiers = event.name.substr(colon + 1);
    event.name.resize(colon);
    return CheckEventModifiers(list_, event.position + colon + 1, event.modifiers);
  }

  StatusOr<std::vector<EventTerm>> Terms() {
    std::vector<EventTerm> terms;
    if (Take('/')) return terms;
    do {
      SkipSpaces();
      EventTerm& term = terms.emplace_back(EventTerm{.position = at_});
      term.name = Word("");
      if (term.name.empty()) return Expected("a term, such as event=0x3c");
      if (Take('=')) {
        ASSIGN_OR_RETURN(term.value, Value());
      }
    } while (Take(','));
    if (!Take('/')) return Expected("',' or the closing '/'");
    return terms;
  }

  StatusOr<std::string> Value() {
    if (!Take('\'')) {
      std::string value = Word(":");
      if (value.empty()) return Expected("a value");
      return value;
    }
    const size_t start = at_;
    at_ = std::min(list_.find('\'', start), list_.size());
    if (at_ == start) return Expected("a value");
    if (at_ == list_.size()) return Expected("the closing quote");
    return std::string(list_.substr(start, at_++ - start));
  }

  StatusOr<std::string> Modifiers() {
    const size_t start = at_;
    std::string modifiers = Word("");
    RETURN_IF_ERROR(CheckEventModifiers(list_, start, modifiers));
    return modifiers;
  }

  std::string Word(std::string_view more_bytes) {
    const size_t start = at_;
    while (at_ < list_.size() &&
           (IsNameByte(list_[at_]) || more_bytes.find(list_[at_]) != std::string_view::npos)) {
      ++at_;
    }
    return std::string(list_.substr(start, at_ - start));
  }

  void SkipSpaces() {
    while (at_ < list_.size() && (list_[at_] == ' ' || list_[at_] == '\t')) ++at_;
  }

  bool Take(char c) {
    SkipSpaces();
    if (at_ == list_.size() || list_[at_] != c) return false;
    ++at_;
    return true;
  }

  Status Expected(std::string_view what) const {
    const std::string found =
        at_ < list_.size() ? fmt::format("'{}'", Printable(list_.substr(at_, 1))) : "the end";
    return EventSyntaxError(list_, at_, fmt::format("expected {}, found {}", what, found));
  }

  std::string_view list_;
  size_t at_ = 0;
};

}  // namespace

StatusOr<std::vector<EventGroupText>> ParseEventList(std::string_view list) {
  return Parser(list).List();
}

Status EventSyntaxError(std::string_view list, size_t position, std::string_view problem) {
  // An error travels in a gRPC trailer, which holds 8 KiB.
  constexpr size_t kMaxQuoted = 200;
  return Invalid("event '{}{}', at position {}: {}", Printable(list.substr(0, kMaxQuoted)),
                 list.size() > kMaxQuoted ? "..." : "", position + 1, problem);
}

Status CheckEventModifiers(std::string_view list, size_t position, std::string_view modifiers) {
  for (size_t i = 0; i < modifiers.size(); ++i) {
    const char letter = modifiers[i];
    if (kEventModifiers.find(letter) == std::string_view::npos) {
      return EventSyntaxError(list, position + i,
                              fmt::format("'{}' is not a modifier; use any of {}",
                                          Printable(modifiers.substr(i, 1)), kEventModifiers));
    }
    const size_t earlier = std::count(modifiers.begin(), modifiers.begin() + i, letter);
    if (earlier >= (letter == 'p' ? kMaxPrecise : 1)) {
      return EventSyntaxError(list, position + i, fmt::format("one '{}' too many", letter));
    }
  }
  return OkStatus();
}

std::optional<uint64_t> ParseEventNumber(std::string_view text) {
  return ParseInteger<uint64_t>(text, text.starts_with("0x") || text.starts_with("0X") ? 16 : 10);
}

}  // namespace tracerd::inline spec
