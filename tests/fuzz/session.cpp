#include "tests/fuzz/session.h"

#include <deque>

#include "driver_shim/kernel/uverbs/methods.h"
#include "sim/card.h"
#include "sim/core/timed_event.h"

namespace hblsim::fuzz {
namespace {

using namespace std::chrono_literals;
using test::Attr;
using test::Blob;

// Any method in the kernel's own table, with attributes of about the right shape.
void call_any_method(test::Client& client, Choices& choices) {
  const kernel::Method& method = kernel::methods()[choices.below(kernel::methods().size())];
  std::deque<Blob> values;
  std::vector<Attr> attrs;
  for (const kernel::AttributeSpec& spec : method.attributes) {
    if (!spec.required && choices.flag()) continue;
    if (spec.kind == kernel::AttributeSpec::Kind::kHandle) {
      attrs.push_back(Attr::handle(spec.id, choices.below(12)));
      continue;
    }
    const unsigned spare = spec.max_bytes > spec.min_bytes ? choices.below(64) * 8 : 0;
    Blob& value =
        values.emplace_back(std::clamp<unsigned>(spec.min_bytes + spare, 4, spec.max_bytes),
                            test::Fields{{0, 1, choices.below(64)}});
    attrs.push_back(spec.kind == kernel::AttributeSpec::Kind::kOut ? Attr::out(spec.id, value)
                                                                   : Attr::in(spec.id, value));
  }
  client.method(method.object, method.method, attrs);
}

// Most commands name their objects in the first few words.
void call_any_command(test::Client& client, Choices& choices) {
  const std::uint32_t number = choices.below(48) | (choices.rarely() ? 0x8000'0000 : 0);
  Blob request(choices.pick({128U, 16U, 64U}));
  for (unsigned left = choices.below(6); left > 0; --left)
    request.bytes[choices.below(request.bytes.size() / 4) * 4] = choices.any<std::uint8_t>() % 32;
  client.write_command(number, request, 320, Blob(choices.pick({0U, 8U, 16U, 40U})), 48);
}

void use_file(Guest& guest, Choices& choices) {
  int fd = static_cast<int>(choices.below(10));
  switch (choices.below(4)) {
    case 0: {
      u64 bytes_read = 0;
      const u64 address = choices.usually(Guest::kSpare);
      if (const auto file = guest.file(fd))
        file->read(guest, address, choices.number(), bytes_read);
      return;
    }
    case 1: {
      const u64 offset =
          choices.usually(guest.mmap_offsets[choices.below(guest.mmap_offsets.size())]);
      const u64 bytes = choices.usually<u64>(4096);
      std::uint8_t* address = nullptr;
      if (guest.mmap(fd, offset, bytes, address) == 0 && choices.flag())
        guest.munmap(address, bytes);
      return;
    }
    case 2: {
      const std::string stem =
          choices.pick({"/dev/accel/accel", "/dev/accel/accel_controlD", "/dev/infiniband/uverbs"});
      return void(guest.open(stem + std::to_string(choices.below(3)), fd));
    }
    default:
      return guest.close(fd);
  }
}

}  // namespace

Session::Session(World& its_world, Choices& choices) : world(its_world), choices_(choices) {
  world.frames.clear();
  const auto make_end = world.chip.chip == Chip::kNext ? make_next_end : make_gaudi_end;
  Choices again = choices;
  ends_ = {make_end(world, 0, choices), make_end(world, 1, again)};
  for (const auto& end : ends_) end->connect(peer_of(*end));
}

void Session::wait(Time span) {
  span = std::min(span, left_);
  left_ -= span;
  if (span == Time{0}) return;
  world.kernel.begin_dma_batch(kNever);
  simulate(span);
  world.kernel.end_dma_batch();
}

void Session::use_queues() {
  End& end = choose_end();
  switch (choices_.below(8)) {
    case 0:
    case 1:
    case 2:
      end.post(choices_, peer_of(end));
      return end.ring(choices_);
    case 3:
      return end.post(choices_, peer_of(end));
    case 4:
      return end.consume(choices_);
    case 5:
      if (choices_.rarely()) {
        const unsigned bytes = choices_.pick({8U, 4U});
        std::uint8_t* const page = end.register_page(choices_);
        const unsigned offset = choices_.below(160) * 4 / bytes * bytes;
        const u64 value = choices_.number();
        for (unsigned left = choices_.pick({1U, 2U, 100U}); left > 0; --left)
          end.guest->store(page + offset, value, bytes);
      }
      return end.ring(choices_);
    default:
      return wait(choices_.pick<Time>({5us, 300ns, 1us, 30us}));
  }
}

void Session::call_driver() {
  End& end = choose_end();
  test::Client& client = end.client();
  const unsigned what = choices_.below(16);
  end.guest->mangler = &choices_;
  if (what < 8) end.request(choices_);
  if (what == 8) call_any_method(client, choices_);
  if (what == 9 || what == 10) call_any_command(client, choices_);
  if (what == 11) use_file(*end.guest, choices_);
  if (what == 12) client.destroy_qp(choices_.below(12));
  if (what == 13) client.destroy_cq(choices_.below(12));
  if (what == 14) choices_.flag() ? client.dealloc_pd(choices_.below(12)) : client.alloc_pd();
  if (what == 15) {
    end.guest->close(client.command_fd);
    end.guest->open(fmt::format("/dev/infiniband/uverbs{}", end.place.card), client.command_fd);
    client.get_context({{12, 1, !choices_.rarely()}});
  }
  end.guest->mangler = nullptr;
}

void Session::finish() {
  simulate(10us);
  for (const auto& end : ends_) world.cluster.card(end->place.card).waiting_qps();
  for (const auto& end : ends_) end->guest->end(end->place.card == 0);
  simulate(2 * world.params.qp_drain);
  if (ends_[0]->guest->closing() || ends_[1]->guest->closing())
    throw std::runtime_error("a close outlasts the drain");
  world.log.flush();
}

}  // namespace hblsim::fuzz
