#include "tests/driver_shim/kernel/raw_client.h"

#include <sys/mman.h>

#include <cstring>
#include <stdexcept>

namespace hblsim::test {
namespace {

Reply must(Reply reply, const char* step) {
  if (reply.error == 0) return reply;
  throw std::runtime_error(std::string(step) + " failed: " + std::strerror(reply.error));
}

Fields joined(Fields first, const Fields& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

}  // namespace

Blob::Blob(std::size_t size, const Fields& fields, const Fields& changes) : bytes(size) {
  for (const Field& field : joined(fields, changes)) {
    std::memcpy(&bytes.at(field.offset), &field.value, field.bytes);
  }
}

u64 Blob::at(unsigned offset, unsigned count) const {
  u64 value = 0;
  std::memcpy(&value, &bytes.at(offset), count);
  return value;
}

Attr Attr::in(std::uint16_t id, const Blob& value) {
  const auto size = static_cast<std::uint16_t>(value.bytes.size());
  return number(id, size <= 8 ? value.at(0, size) : value.address(), size);
}

Attr Attr::out(std::uint16_t id, Blob& into) {
  // So that a byte which the kernel leaves alone does not pass for a zero.
  into.bytes.assign(into.bytes.size(), 0xEE);
  return number(id, into.address(), static_cast<std::uint16_t>(into.bytes.size()));
}

int Client::open_nodes() {
  const int error = os.open("/dev/accel/accel" + std::to_string(card_), accel_fd);
  return error != 0 ? error : os.open("/dev/infiniband/uverbs" + std::to_string(card_), command_fd);
}

void Client::close() {
  for (int* fd : {&command_fd, &async_fd, &accel_fd}) {
    if (*fd >= 0) os.close(*fd);
    *fd = -1;
  }
}

Reply Client::method(unsigned object, unsigned id, const std::vector<Attr>& attrs, int handle_id,
                     const Fields& header) {
  const u64 length = 24 + 16 * attrs.size();
  Blob request(length,
               {{0, 2, length}, {2, 2, object}, {4, 2, id}, {6, 2, attrs.size()}, {16, 4, 21}},
               header);
  if (!attrs.empty()) std::memcpy(&request.bytes[24], attrs.data(), 16 * attrs.size());
  Reply reply{os.ioctl(command_fd, 0xC018'1B01, request.address())};
  for (unsigned i = 0; i < attrs.size(); ++i) {
    if (attrs[i].id == handle_id) reply.handle = request.at(24 + 16 * i + 8, 8);
  }
  return reply;
}

Reply Client::write_command(std::uint32_t number, const Blob& request, unsigned reply_bytes,
                            const Blob& driver, unsigned driver_reply_bytes) {
  Reply reply{.core = Blob(reply_bytes), .driver = Blob(driver_reply_bytes)};
  std::vector attrs{Attr::number(2, number)};
  if (!request.bytes.empty()) attrs.push_back(Attr::in(0, request));
  if (reply_bytes != 0) attrs.push_back(Attr::out(1, reply.core));
  if (!driver.bytes.empty()) attrs.push_back(Attr::in(0x1000, driver));
  if (driver_reply_bytes != 0) attrs.push_back(Attr::out(0x1001, reply.driver));
  reply.error = method(0, 0, attrs).error;
  return reply;
}

Reply Client::with_handle(Reply reply) {
  reply.handle = reply.core.at(0, 4);
  return reply;
}

Reply Client::get_context(const Fields& driver) {
  const Blob request(16, {{8, 4, static_cast<u64>(accel_fd)}, {12, 1, 1}}, driver);
  Reply reply{.core = Blob(4), .driver = Blob(16)};
  Blob support(8);
  reply.error = method(0, 3,
                       {Attr::out(0, reply.core), Attr::out(1, support), Attr::in(0x1000, request),
                        Attr::out(0x1001, reply.driver)})
                    .error;
  if (reply.error != 0) return reply;
  const Reply events = method(0x10, 0, {Attr::handle(0)}, 0);
  reply.error = events.error;
  if (events.error == 0) async_fd = static_cast<int>(events.handle);
  return reply;
}

Reply Client::query_port(u64 port) {
  Reply reply{.core = Blob(48)};
  reply.error = method(0, 2, {Attr::number(0, port), Attr::out(1, reply.core)}).error;
  return reply;
}

Reply Client::query_gid(u64 port, u64 index) {
  Reply reply{.core = Blob(32)};
  reply.error = method(0, 6,
                       {Attr::number(0, port), Attr::number(1, index), Attr::number(2, 0, 4),
                        Attr::out(3, reply.core)})
                    .error;
  return reply;
}

Reply Client::set_port(unsigned port, const Fields& changes) {
  const Blob offsets(64);
  const Blob request(192,
                     {{0, 4, 4},
                      {4, 4, 128},
                      {8, 1, 1},
                      {160, 8, offsets.address()},
                      {168, 4, 16},
                      {172, 4, port},
                      {189, 1, 1}},
                     changes);
  return method(0x1001, 0x1000, {Attr::in(0x1000, request)});
}

Reply Client::query_port_ex(unsigned port) {
  Reply reply{.driver = Blob(48)};
  reply.error =
      method(0x1002, 0x1001, {Attr::number(0x1000, port), Attr::out(0x1001, reply.driver)}).error;
  return reply;
}

Reply Client::create_cq(unsigned port, u64 entries, const Fields& driver) {
  const Blob request(8, {{0, 4, port}}, driver);
  Blob granted(4);
  Blob records(request.at(5, 1) != 0 ? 1040 : 40);
  Attr events = Attr::handle(7, async_fd);
  events.flags = 0;
  Reply reply = method(3, 0,
                       {Attr::handle(0), Attr::number(1, entries, 4), Attr::number(2, kCqCookie),
                        Attr::number(4, 0, 4), events, Attr::out(6, granted),
                        Attr::in(0x1000, request), Attr::out(0x1001, records)},
                       0);
  return {reply.error, reply.handle, granted, records};
}

Reply Client::create_qp(u64 pd, u64 send_cq, u64 receive_cq, u64 entries, u64 type) {
  const Blob capacities(20, {{0, 4, entries}, {4, 4, 7}, {8, 4, 1}, {12, 4, 1}});
  Blob granted(20);
  Blob number(4);
  Reply reply = method(
      4, 0,
      {Attr::handle(0), Attr::handle(2, pd), Attr::handle(4, send_cq), Attr::handle(5, receive_cq),
       Attr::number(7, kQpCookie), Attr::in(8, capacities), Attr::number(9, type),
       Attr::handle(12, async_fd), Attr::out(13, granted), Attr::out(14, number)},
      0);
  return {reply.error, reply.handle, number, granted};
}

Reply Client::modify_qp(u64 qp, QpState to, unsigned port, const Fields& core,
                        const Fields& driver) {
  const u64 mask = to == kInit ? 0x39 : to == kRtr ? 0x12'9181 : to == kRts ? 0x1'2E01 : 1;
  const Blob request(120,
                     {{31, 1, port},
                      {64, 4, qp},
                      {68, 4, mask},
                      {84, 4, 1},
                      {96, 1, to},
                      {98, 1, 6},
                      {104, 1, port},
                      {105, 1, 13}},
                     core);
  return write_command(0x8000'001A, request, 8, Blob(40, {{20, 1, 1}, {21, 1, 1}}, driver), 32);
}

Reply Client::create_fifo(unsigned port, const Fields& changes) {
  const Blob request(24, {{0, 4, port}}, changes);
  Blob out(32);
  const Reply reply =
      method(0x1000, 0x1000,
             {Attr::in(0x1000, request), Attr::out(0x1001, out), Attr::handle(0x1002)}, 0x1002);
  return {reply.error, reply.handle, Blob(), out};
}

Reply Client::create_encap(unsigned port, const Fields& changes) {
  const Blob header(32, {{0, 8, 0x0807'0605'0403'0201}});
  const Blob request(
      32, {{0, 8, header.address()}, {8, 4, 32}, {12, 4, port}, {20, 2, 4789}, {24, 1, 2}},
      changes);
  Blob out(8);
  const Reply reply =
      method(0x1004, 0x1000,
             {Attr::in(0x1000, request), Attr::out(0x1001, out), Attr::handle(0x1002)}, 0x1002);
  return {reply.error, reply.handle, Blob(), out};
}

Reply Client::destroy(unsigned object, u64 handle, unsigned reply_bytes) {
  Reply reply{.core = Blob(reply_bytes)};
  reply.error = method(object, 1, {Attr::handle(0, handle), Attr::out(1, reply.core)}).error;
  return reply;
}

Reply Client::memory(unsigned op, const Fields& fields, std::uint32_t request) {
  Reply reply{.core = Blob(40, {{24, 4, op}}, fields)};
  reply.error = os.ioctl(accel_fd, request, reply.core.address());
  reply.handle = reply.core.at(0, 8);
  return reply;
}

Reply Client::map_host(const void* pointer, u64 bytes, u64 hint, u64 flags) {
  return memory(
      2,
      {{0, 8, reinterpret_cast<u64>(pointer)}, {8, 8, hint}, {16, 8, bytes}, {28, 4, flags | 4}});
}

Reply Client::info(unsigned op, unsigned bytes, u64 argument, std::uint32_t request) {
  Reply reply{.core = Blob(bytes)};
  reply.driver =
      Blob(24, {{0, 8, reply.core.address()}, {8, 4, bytes}, {12, 4, op}, {16, 4, argument}});
  reply.error = os.ioctl(accel_fd, request, reply.driver.address());
  return reply;
}

std::uint8_t* Client::map(u64 offset, u64 bytes) {
  std::uint8_t* address = nullptr;
  if (os.mmap(command_fd, offset, bytes, address) != 0) return nullptr;
  mappings_[address] = bytes;
  return address;
}

void Client::unmap_all() {
  for (const auto& [address, bytes] : mappings_) os.munmap(address, bytes);
  mappings_.clear();
}

Endpoint::Endpoint(Os& system, unsigned card, EndpointOptions chosen)
    : Client(system, card), options(std::move(chosen)) {
  must({open_nodes()}, "open");
  must(get_context(), "get_context");
  must(set_port(options.port, options.port_setup), "set_port_ex");
  pd = must(alloc_pd(), "alloc_pd").handle;
  cq = must(create_cq(options.port, options.cq_entries), "create_cq");
  cq_ring = map(cq.driver.at(0, 8), cq.driver.at(32, 4));
  cq_index = map(cq.driver.at(8, 8), 4096);
  cq_registers = map(cq.driver.at(16, 8), 4096) + cq.driver.at(24, 4);
  fifo = must(create_fifo(options.port), "create_usr_fifo");
  fifo_registers = map(fifo.driver.at(8, 8), 4096) + fifo.driver.at(20, 4);
  if (options.encap) encap = must(create_encap(options.port), "create_encap");
  qp = must(create_qp(pd, cq.handle, cq.handle, options.entries), "create_qp").handle;
  qpn = must(modify_qp(qp, kInit, options.port, {}, options.init), "INIT").driver.at(24, 4);

  void* pages =
      ::mmap(nullptr, kBufferBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  buffer = {static_cast<std::uint8_t*>(pages), kBufferBytes};
  buffer_address = must(map_host(pages, kBufferBytes), "MAP").handle;
}

Endpoint::~Endpoint() {
  close();
  if (!buffer.empty()) ::munmap(buffer.data(), buffer.size());
}

void Endpoint::connect(u64 peer_qpn) {
  Fields driver = options.connection;
  if (options.encap) driver = joined(driver, {{28, 1, 1}, {29, 1, encap.driver.at(0, 4)}});
  must(modify_qp(qp, kRtr, options.port, joined({{84, 4, peer_qpn}}, options.rtr_core), driver),
       "RTR");
  rts = must(modify_qp(qp, kRts, options.port, options.rts_core, driver), "RTS");
  if (rts.driver.at(0, 8) == 0) return;
  send_ring = map(rts.driver.at(0, 8), rts.driver.at(16, 4));
  receive_ring = map(rts.driver.at(8, 8), rts.driver.at(20, 4));
}

void Endpoint::post(u64 remote, u64 bytes, const Fields& swqe, const Fields& rwqe) {
  const u64 slot = pi % options.entries;
  const Blob send(32,
                  {{0, 1, 2},
                   {1, 1, options.gaudi3 ? 0 : slot},
                   {3, 1, 0x80},
                   {4, 4, bytes},
                   {8, 8, buffer_address},
                   {16, 8, remote},
                   {24, 4, 0xCAFE'0000 + pi},
                   {31, 1, 0x80}},
                  swqe);
  const Blob receive(16, {{0, 1, 2}, {1, 1, slot}, {7, 1, 0x80}, {8, 4, bytes}}, rwqe);
  std::memcpy(send_ring + 32 * slot, send.bytes.data(), 32);
  std::memcpy(receive_ring + 16 * slot, receive.bytes.data(), 16);
  ++pi;
}

void Endpoint::ring() {
  os.store(fifo_registers,
           u64{options.port - 1} << 56 | qpn << 32 | (options.gaudi3 ? pi : pi % options.entries),
           8);
}

u64 Endpoint::produced() const { return *reinterpret_cast<volatile std::uint32_t*>(cq_index); }

Blob Endpoint::cqe(u64 index) const {
  Blob entry(16);
  std::memcpy(entry.bytes.data(), cq_ring + 16 * (index % options.cq_entries), 16);
  return entry;
}

void Endpoint::consume(u64 count) {
  if (options.gaudi3) return os.store(cq_registers, count, 4);
  os.store(cq_registers, count << 32 | cq.driver.at(28, 4), 8);
}

void Endpoint::finish() {
  std::memset(cq_ring, 0, cq.driver.at(32, 4));
  must(destroy_qp(qp), "destroy_qp");
  if (options.encap) must(destroy_encap(encap.handle), "destroy_encap");
  must(destroy_fifo(fifo.handle), "destroy_usr_fifo");
  must(destroy_cq(cq.handle), "destroy_cq");
  must(dealloc_pd(pd), "dealloc_pd");
  unmap_all();
  must(memory(3, {{0, 8, buffer_address}}), "UNMAP");
  close();
}

}  // namespace hblsim::test
