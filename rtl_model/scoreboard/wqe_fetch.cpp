#include "rtl_model/scoreboard/wqe_fetch.h"

#include <string>

#include "rtl_model/scoreboard/expect.h"

namespace hblsim::rtl {
namespace {

template <class T>
void expect_value(std::string_view field, T expected, T actual) {
  expect(field, static_cast<std::uint64_t>(expected), static_cast<std::uint64_t>(actual));
}

// Returns whether both are there.
template <class T>
bool expect_presence(std::string_view flag, const std::optional<T>& expected,
                     const std::optional<T>& actual) {
  expect_value(flag, expected.has_value(), actual.has_value());
  return expected.has_value();
}

void expect_shape(const std::string& port, const StrideShape& expected, const StrideShape& actual) {
  for (std::size_t k = 0; k < expected.strides.size(); ++k) {
    const std::string number = std::to_string(k + 1) + ")";
    expect((port + " (stride ").append(number), expected.strides[k], actual.strides[k]);
    expect((port + " (count ").append(number), expected.counts[k], actual.counts[k]);
  }
  expect(port + " (stride size)", expected.run_bytes, actual.run_bytes);
}

}  // namespace

void expect_work(Checks checks, const SendWork& expected, const SendWork& actual,
                 std::uint32_t actual_syndrome) {
  const bool good = expected.error == QpError::kNone;
  expect("work_index_o", expected.index, actual.index);
  expect_bytes("work_entry_o", expected.raw, actual.raw);
  expect("work_syndrome_o", good ? 0 : checks.syndrome(expected.error) % 256, actual_syndrome);
  const auto on_port = [](Verb verb) { return verb == Verb::kFetchAdd ? Verb::kWrite : verb; };
  expect_value("work_verb_o", on_port(expected.verb), on_port(actual.verb));
  if (!good || expected.verb == Verb::kNop) return;

  expect_value("work_fetch_add_o", expected.verb == Verb::kFetchAdd,
               actual.verb == Verb::kFetchAdd);
  expect("work_signal_tag_o", expected.operand, actual.operand);
  expect_value("work_down_convert_o", expected.down_convert, actual.down_convert);
  expect("work_peer_entry_o", expected.peer_entry.value_or(0), actual.peer_entry.value_or(0));
  expect_value("work_ack_request_o", expected.ack_request, actual.ack_request);
  expect("work_bytes_o", expected.wire_bytes, actual.wire_bytes);
  expect("work_local_address_o", expected.local_address, actual.local_address);
  expect("work_remote_address_o", expected.remote_address, actual.remote_address);
  if (expect_presence("work_inline_o", expected.inline_offset, actual.inline_offset)) {
    expect("work_inline_offset_o", *expected.inline_offset, *actual.inline_offset);
  }
  if (expect_presence("work_local_strided_o", expected.local_stride, actual.local_stride)) {
    expect_shape("work_local_shape_o", *expected.local_stride, *actual.local_stride);
  }
  if (expect_presence("work_remote_strided_o", expected.remote_stride, actual.remote_stride)) {
    expect_shape("work_remote_shape_o", *expected.remote_stride, *actual.remote_stride);
  }
  if (expect_presence("work_reduce_o", expected.reduction, actual.reduction)) {
    const Reduction& wanted = *expected.reduction;
    expect_value("work_reduction_o (type)", wanted.type, actual.reduction->type);
    expect_value("work_reduction_o (operation)", wanted.operation, actual.reduction->operation);
    expect_value("work_reduction_o (rounding)", wanted.rounding, actual.reduction->rounding);
  }
  if (expect_presence("work_signal_o", expected.signal, actual.signal)) {
    expect("work_signal_word_o", expected.signal->word, actual.signal->word);
    expect("work_signal_tag_o", expected.signal->tag, actual.signal->tag);
  }
}

}  // namespace hblsim::rtl
