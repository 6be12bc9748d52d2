// Builds a stream of events for a test, one sentence at a time, and plays it to a consumer.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include "lib/stream/batch_builder.h"
#include "lib/stream/consumer.h"
#include "lib/tracefmt/event_format.h"

namespace tracerd {

// The schema that the daemon would send, without its constants.
v1::Schema EventSchema(std::string_view name, const EventFormat& format);

class EventStory {
 public:
  using Event = BatchBuilder::TableId;
  struct Value {
    template <std::integral Integer>
    Value(Integer value) : number(value) {}
    Value(std::string text) : bytes(std::move(text)) {}
    Value(const char* text) : bytes(text) {}
    uint64_t number = 0;
    std::optional<std::string> bytes;
  };
  using Cells = std::map<std::string, Value>;
  struct Context {
    uint64_t time_ns = kSecond;
    uint32_t cpu = 0;
    uint32_t tid = 7;
    std::string comm = "cat";
    uint8_t flags = 0;
    uint8_t preempt_count = 0;
    uint32_t stack = 0;
  };

  EventStory();

  // `fields` is as in C: "int fd; char comm[16]; __data_loc char[] name".
  Event Declare(std::string_view name, std::string_view fields, std::string_view print_format,
                const std::function<void(v1::Schema&)>& adjust = nullptr);
  void Add(Event event, const Context& context, const std::vector<Value>& values);
  // A row that is no trace event, at the first second. Fields that are not given are 0.
  void AddRow(const v1::Schema& schema, const Cells& cells);
  uint32_t UserFrame(const std::string& function);
  uint32_t KernelStack(const std::vector<std::string>& functions,
                       const std::string& user_caller = "");

  v1::Header& header() { return header_; }
  BatchBuilder& builder() { return builder_; }

  // With several stories, each is a host. Results that refer to a stream last until `then` returns.
  static void Play(const std::vector<EventStory*>& stories, Consumer& consumer,
                   const std::function<void()>& then = nullptr);
  void Play(Consumer& consumer) { Play({this}, consumer); }

 private:
  v1::Header header_;
  std::vector<v1::StreamMessage> batches_;
  BatchBuilder builder_;
  std::vector<bool> has_stack_;
  std::map<std::string, BatchBuilder::TableId> tables_;
};

}  // namespace tracerd
