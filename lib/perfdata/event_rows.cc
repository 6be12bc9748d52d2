#include "lib/perfdata/event_rows.h"

#include "lib/perf/perf_attr.h"
#include "lib/stream/sample_schema.h"
#include "lib/tracefmt/event_schema.h"

namespace tracerd::inline perfdata {

EventRows::EventRows(BatchBuilder& builder, const PerfRun& run, const RecordedEvent& event,
                     const RecordedTracepoint* tracepoint)
    : builder_(builder),
      run_(run),
      has_cpu_((event.attr.sample_type & PERF_SAMPLE_CPU) != 0),
      stack_parts_(RecordedStacks::PartsOf(event.attr)) {
  v1::Schema schema;
  if (tracepoint != nullptr) {
    format_ = tracepoint->format;
    usage_ = FindPrintUsage(*format_);
    schema = MakeEventSchema(tracepoint->name, *format_, usage_,
                             (stack_parts_ & RecordedStacks::kKernelPart) != 0,
                             (stack_parts_ & RecordedStacks::kUserPart) != 0);
    for (size_t i = 0; i < format_->fields.size(); ++i) {
      format_->fields[i].is_text &= !usage_.fields[i].is_binary;
    }
  } else {
    schema = MakeSampleSchema(run.NameOf(event), IsClock(event.attr) ? "ns" : "events", false);
  }
  if (!has_cpu_) schema.mutable_fields()->DeleteSubrange(kCpuField, 1);
  table_ = builder.AddTable(std::move(schema));
}

// Returns the first cell after the task's.
uint64_t* EventRows::AddRow(const PerfSample& sample, std::string_view comm) {
  uint64_t* cell = builder_.AddRow(table_);
  *cell++ = sample.time_ns;
  if (has_cpu_) *cell++ = sample.cpu;
  // A reaped task has the id -1. A row has neither an id nor a name for it.
  *cell++ = std::max(sample.pid, 0);
  *cell++ = std::max(sample.tid, 0);
  *cell++ = sample.tid < 0 ? 0 : builder_.String(comm);
  return cell;
}

uint64_t EventRows::ValueOf(size_t field, std::string_view record, RecordedKernel& kernel) {
  const EventField& layout = format_->fields[field];
  if (layout.layout != EventField::kInteger) return builder_.String(layout.Bytes(record));
  const uint64_t value = layout.Integer(record.data());
  const FieldUsage& usage = usage_.fields[field];
  if (!usage.needs_string && !usage.needs_symbol) return value;
  if (const auto text = run_.kernel_strings.find(value); text != run_.kernel_strings.end()) {
    builder_.AddKernelString(value, text->second);
  } else if (const auto symbol = usage.needs_symbol ? kernel.Find(builder_, value) : std::nullopt) {
    builder_.AddKernelSymbol(symbol->address, symbol->size, symbol->name, symbol->module);
  }
  return value;
}

bool EventRows::Add(const RecordedSample& sample, std::string_view comm, RecordedStacks& stacks) {
  const std::string_view record = sample.fields.raw;
  if (format_ && record.size() < std::max<size_t>(format_->fixed_size, kRecordHeaderSize)) {
    return false;
  }
  uint64_t* cell = AddRow(sample.fields, comm);
  if (format_) {
    *cell++ = RecordFlags(record.data());
    *cell++ = RecordPreemptCount(record.data());
    for (const auto part : {RecordedStacks::kKernelPart, RecordedStacks::kUserPart}) {
      if (stack_parts_ & part) *cell++ = stacks.Add(builder_, sample, part);
    }
    for (size_t i = 0; i < format_->fields.size(); ++i) {
      *cell++ = ValueOf(i, record, stacks.kernel());
    }
  } else {
    *cell++ = sample.fields.period;
    *cell = stacks.Add(builder_, sample, RecordedStacks::kWholeStack);
  }
  builder_.FlushIfFull();
  return true;
}

}  // namespace tracerd::inline perfdata
