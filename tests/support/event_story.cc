#include "tests/support/event_story.h"

#include <gtest/gtest.h>

#include "daemon/kernel/events/event_decoder.h"
#include "lib/stream/reader.h"
#include "lib/tracefmt/c_types.h"

namespace tracerd {
namespace {

std::string FormatText(std::string_view fields, std::string_view print_format) {
  std::string text = "name: event\nID: 1\nformat:\n";
  text += "\tfield:int common_pid;\toffset:4;\tsize:4;\tsigned:1;\n\n";
  size_t offset = 8;
  for (const std::string_view piece : Split(fields, ';')) {
    const std::string_view declaration = Trim(piece);
    const std::string_view type_name = declaration.substr(0, declaration.rfind(' '));
    const IntegerType type = FindIntegerType(type_name).value_or(IntegerType());
    size_t size = type_name.starts_with("__data_loc") ? 4 : type.bytes;
    if (declaration.ends_with(']')) size *= std::atoi(&declaration[declaration.rfind('[') + 1]);
    text += fmt::format("\tfield:{};\toffset:{};\tsize:{};\tsigned:{:d};\n", declaration, offset,
                        size, type.is_signed && type_name != "char");
    offset += size;
  }
  return fmt::format("{}\nprint fmt: {}\n", text, print_format);
}

}  // namespace

v1::Schema EventSchema(std::string_view name, const EventFormat& format) {
  v1::Schema schema = MakeTaskSchema("event", name, {});
  schema.set_format(format.text);
  AddField(schema, {"flags"}, true);
  AddField(schema, {"preempt_count"}, true);
  const PrintUsage usage = FindPrintUsage(format);
  for (size_t i = 0; i < format.fields.size(); ++i) {
    *schema.add_fields() = DescribeField(format.fields[i], usage.fields[i]);
  }
  return schema;
}

EventStory::EventStory()
    : builder_(0, [this](const v1::Batch& batch, uint64_t) {
        *batches_.emplace_back().mutable_batch() = batch;
      }) {
  header_.mutable_spec()->add_sources()->mutable_events();
  header_.mutable_host()->set_name("web1");
  header_.mutable_host()->set_kernel("6.12.0");
  header_.mutable_host()->set_cpus(2);
}

EventStory::Event EventStory::Declare(std::string_view name, std::string_view fields,
                                      std::string_view print_format,
                                      const std::function<void(v1::Schema&)>& adjust) {
  v1::Schema schema = EventSchema(name, ParseEventFormat(FormatText(fields, print_format)).value());
  has_stack_.push_back(header_.spec().sources(0).events().stack());
  if (has_stack_.back()) AddField(schema, {"stack", v1::Field::STACK}, true);
  if (adjust) adjust(schema);
  return builder_.AddTable(std::move(schema));
}

void EventStory::Add(Event event, const Context& context, const std::vector<Value>& values) {
  std::vector<uint64_t> cells = {context.time_ns,
                                 context.cpu,
                                 context.tid,
                                 context.tid,
                                 builder_.String(context.comm),
                                 context.flags,
                                 context.preempt_count};
  for (const Value& value : values) {
    cells.push_back(value.bytes ? builder_.String(*value.bytes) : value.number);
  }
  if (has_stack_.at(event)) cells.push_back(context.stack);
  std::ranges::copy(cells, builder_.AddRow(event));
}

void EventStory::AddRow(const v1::Schema& schema, const Cells& cells) {
  const auto [table, is_new] = tables_.try_emplace(schema.type());
  if (is_new) table->second = builder_.AddTable(schema);
  std::vector<uint64_t> row = {kSecond};
  for (int i = 1; i < schema.fields_size(); ++i) {
    const auto cell = cells.find(schema.fields(i).name());
    row.push_back(cell == cells.end()  ? 0
                  : cell->second.bytes ? builder_.String(*cell->second.bytes)
                                       : cell->second.number);
  }
  std::ranges::copy(row, builder_.AddRow(table->second));
}

uint32_t EventStory::UserFrame(const std::string& function) {
  const uint32_t name = builder_.String(function);
  return builder_.Frame(1, name,
                        [name](v1::Frame& frame) { frame.add_locations()->set_function(name); });
}

uint32_t EventStory::KernelStack(const std::vector<std::string>& functions,
                                 const std::string& user_caller) {
  v1::Module kernel;
  kernel.set_kind(v1::Module::KERNEL);
  std::vector<uint32_t> frames;
  for (const std::string& function : functions) {
    frames.push_back(builder_.Frame(0, builder_.String(function), [&](v1::Frame& frame) {
      frame.set_module(builder_.Module(kernel));
      frame.add_locations()->set_function(builder_.String(function));
    }));
  }
  if (!user_caller.empty()) frames.push_back(UserFrame(user_caller));
  return builder_.Stack(frames, v1::Stack::COMPLETE, v1::Stack::KERNEL);
}

void EventStory::Play(const std::vector<EventStory*>& stories, Consumer& consumer,
                      const std::function<void()>& then) {
  StreamReader reader(consumer, stories.size(), stories.size() > 1);
  for (size_t i = 0; i < stories.size(); ++i) {
    stories[i]->builder_.Flush(0);
    v1::StreamMessage first;
    *first.mutable_header() = stories[i]->header_;
    ASSERT_EQ(reader.Add(i, first), OkStatus());
    for (const v1::StreamMessage& batch : stories[i]->batches_) {
      ASSERT_EQ(reader.Add(i, batch), OkStatus());
    }
  }
  ASSERT_EQ(reader.Finish(), OkStatus());
  if (then) then();
}

}  // namespace tracerd
