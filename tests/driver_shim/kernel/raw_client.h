// A driver's user that shares no definition with the kernel: every number and offset is written
// out, as the real ABI has it.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace hblsim::test {

using u64 = std::uint64_t;

struct Field {
  unsigned offset;
  unsigned bytes;
  u64 value;
};
using Fields = std::vector<Field>;

class Blob {
 public:
  // `changes` are applied over `fields`.
  explicit Blob(std::size_t size = 0, const Fields& fields = {}, const Fields& changes = {});
  u64 at(unsigned offset, unsigned bytes) const;
  u64 address() const { return reinterpret_cast<u64>(bytes.data()); }

  std::vector<std::uint8_t> bytes;
};

// Linux, or a stand-in. Errors are positive errno values.
class Os {
 public:
  virtual ~Os() = default;
  virtual int open(const std::string& path, int& fd) = 0;
  virtual int ioctl(int fd, std::uint32_t request, u64 argument) = 0;
  virtual int mmap(int fd, u64 offset, u64 bytes, std::uint8_t*& address) = 0;
  virtual void munmap(std::uint8_t* address, u64 bytes) = 0;
  virtual void store(std::uint8_t* address, u64 value, unsigned bytes) = 0;
  virtual void close(int fd) = 0;
};

struct Attr {
  static Attr in(std::uint16_t id, const Blob& value);  // it must outlive the call, past 8 bytes
  static Attr number(std::uint16_t id, u64 value, std::uint16_t bytes = 8) {
    return {id, bytes, 1, 0, value};
  }
  static Attr out(std::uint16_t id, Blob& into);
  static Attr handle(std::uint16_t id, u64 value = 0) { return {id, 0, 1, 0, value}; }

  std::uint16_t id;
  std::uint16_t length;
  std::uint16_t flags;
  std::uint16_t reserved;
  u64 data;
};

struct Reply {
  int error = 0;
  u64 handle = 0;
  Blob core{};
  Blob driver{};
};

enum QpState : unsigned { kReset, kInit, kRtr, kRts, kSqd, kErr = 6 };

// Where a method takes Fields, they are changes to a request that would succeed.
class Client {
 public:
  Client(Os& system, unsigned card) : os(system), card_(card) {}

  int open_nodes();
  void close();

  // A new handle or descriptor comes back in the reply, from the attribute `handle_id`.
  Reply method(unsigned object, unsigned id, const std::vector<Attr>& attrs, int handle_id = -1,
               const Fields& header = {});
  Reply write_command(std::uint32_t number, const Blob& request, unsigned reply_bytes,
                      const Blob& driver = Blob(), unsigned driver_reply_bytes = 0);

  // With the asynchronous event descriptor.
  Reply get_context(const Fields& driver = {});
  Reply query_port(u64 port);
  Reply query_gid(u64 port, u64 index);
  Reply alloc_pd() { return with_handle(write_command(3, Blob(8), 4, Blob(), 8)); }
  Reply set_port(unsigned port, const Fields& changes = {});
  Reply query_port_ex(unsigned port);
  Reply create_cq(unsigned port, u64 entries, const Fields& driver = {});
  Reply create_qp(u64 pd, u64 send_cq, u64 receive_cq, u64 entries, u64 type = 2);
  Reply modify_qp(u64 qp, QpState to, unsigned port, const Fields& core = {},
                  const Fields& driver = {});
  Reply query_qp(u64 qp) { return write_command(25, Blob(16, {{8, 4, qp}}), 128); }
  Reply create_fifo(unsigned port, const Fields& changes = {});
  Reply create_encap(unsigned port, const Fields& changes = {});
  Reply destroy_cq(u64 cq) { return destroy(3, cq, 8); }
  Reply destroy_qp(u64 qp) { return destroy(4, qp, 4); }
  Reply dealloc_pd(u64 pd) { return method(1, 0, {Attr::handle(0, pd)}); }
  Reply destroy_fifo(u64 fifo) { return method(0x1000, 0x1001, {Attr::handle(0x1000, fifo)}); }
  Reply destroy_encap(u64 encap) { return method(0x1004, 0x1001, {Attr::handle(0x1000, encap)}); }

  // The compute node's ioctls. `handle` is the first eight bytes of MEMORY's reply.
  Reply memory(unsigned op, const Fields& fields, std::uint32_t request = 0xC028'6444);
  Reply map_host(const void* pointer, u64 bytes, u64 hint = 0, u64 flags = 0);
  Reply info(unsigned op, unsigned bytes, u64 argument = 0, std::uint32_t request = 0xC018'6440);

  // Null on failure.
  std::uint8_t* map(u64 offset, u64 bytes);
  void unmap_all();

  static constexpr u64 kCqCookie = 0xC0'0000'0001;
  static constexpr u64 kQpCookie = 0xC0'0000'0002;

  Os& os;
  int accel_fd = -1;
  int command_fd = -1;
  int async_fd = -1;

 private:
  static Reply with_handle(Reply reply);
  Reply destroy(unsigned object, u64 handle, unsigned reply_bytes);

  unsigned card_;
  std::map<std::uint8_t*, u64> mappings_;
};

struct EndpointOptions {
  unsigned port = 1;
  bool gaudi3 = false;
  u64 entries = 16;
  u64 cq_entries = 64;
  Fields port_setup{};
  Fields init{};  // driver data
  Fields rtr_core{};
  Fields rts_core{};
  Fields connection{};  // driver data of RTR and RTS
  bool encap = false;
};

// A context with one QP, its CQ, a FIFO and a mapped buffer. Throws if a step fails.
class Endpoint : public Client {
 public:
  static constexpr u64 kBufferBytes = 1 << 16;

  Endpoint(Os& system, unsigned card, EndpointOptions chosen = {});
  ~Endpoint();
  Endpoint(const Endpoint&) = delete;
  Endpoint& operator=(const Endpoint&) = delete;

  void connect(u64 peer_qpn = 1);
  // A linear write from the buffer's start, with a CQE at each end and the tag 0xCAFE0000 + index.
  void post(u64 remote, u64 bytes, const Fields& swqe = {}, const Fields& rwqe = {});
  void ring();
  u64 produced() const;
  Blob cqe(u64 index) const;
  void consume(u64 count);
  // Releases everything in order, as a careful program does.
  void finish();

  EndpointOptions options;
  std::span<std::uint8_t> buffer;
  u64 buffer_address = 0;
  u64 pd = 0;
  u64 qp = 0;
  u64 qpn = 0;
  u64 pi = 0;
  Reply cq;
  Reply fifo;
  Reply encap;
  Reply rts;
  std::uint8_t* cq_ring = nullptr;
  std::uint8_t* cq_index = nullptr;
  std::uint8_t* cq_registers = nullptr;
  std::uint8_t* fifo_registers = nullptr;
  std::uint8_t* send_ring = nullptr;
  std::uint8_t* receive_ring = nullptr;
};

}  // namespace hblsim::test
