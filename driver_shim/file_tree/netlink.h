// Netlink messages, as the shim and the fake kernel read and write them. Nothing here allocates.
#pragma once

#include <linux/netlink.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <string_view>

namespace hblsim::netlink {

using Raw = std::span<const std::uint8_t>;

// What `bytes` lacks of it is zero.
template <class T>
T read(Raw bytes) {
  T value{};
  std::copy_n(bytes.begin(), std::min(bytes.size(), sizeof value),
              reinterpret_cast<std::uint8_t*>(&value));
  return value;
}

inline Raw after(Raw bytes, std::size_t count) {
  return bytes.subspan(std::min<std::size_t>(NLMSG_ALIGN(count), bytes.size()));
}

inline std::string_view text(Raw bytes) {
  const auto* const start = reinterpret_cast<const char*>(bytes.data());
  return {start, std::find(start, start + bytes.size(), '\0')};
}

// The first message of a datagram.
struct Message {
  explicit Message(Raw datagram)
      : header(read<nlmsghdr>(datagram)),
        is_whole(header.nlmsg_len >= sizeof header && header.nlmsg_len <= datagram.size()),
        body(is_whole ? after(datagram.first(header.nlmsg_len), sizeof header) : Raw{}) {}

  bool is_dump() const { return (header.nlmsg_flags & NLM_F_DUMP) != 0; }

  // The attributes follow `fixed_bytes` of the body.
  std::optional<Raw> attribute(unsigned type, std::size_t fixed_bytes = 0) const {
    for (Raw rest = after(body, fixed_bytes);;) {
      const auto found = read<nlattr>(rest);
      if (found.nla_len < sizeof found || found.nla_len > rest.size()) return {};
      if ((found.nla_type & NLA_TYPE_MASK) == type)
        return after(rest.first(found.nla_len), sizeof found);
      rest = after(rest, found.nla_len);
    }
  }
  std::optional<std::uint32_t> number(unsigned type, std::size_t fixed_bytes = 0) const {
    const auto found = attribute(type, fixed_bytes);
    return found ? std::optional(read<std::uint32_t>(*found)) : std::nullopt;
  }

  nlmsghdr header;
  bool is_whole;
  Raw body;
};

// Writes the answer to a request. Like snprintf, it counts what does not fit.
class Reply {
 public:
  // The request's nlmsg_pid must be its socket's.
  Reply(const Message& request, std::span<std::uint8_t> room) : request_(request), room_(room) {}

  std::size_t bytes() const { return used_; }

  template <class Fill>
  void message(unsigned type, Fill fill) {
    frame(type, request_.is_dump() ? NLM_F_MULTI : 0, fill);
  }
  template <class Fill>
  void nest(unsigned type, Fill fill) {
    const std::size_t start = used_;
    put(nlattr{});
    fill();
    write_at(start, nlattr{narrow(used_ - start), narrow(type)});
  }
  template <class T>
  void put(const T& fixed) {
    put_bytes(&fixed, sizeof fixed);
  }
  template <class T>
  void attribute(unsigned type, const T& value) {
    attribute(type, &value, sizeof value);
  }
  void attribute(unsigned type, const void* value, std::size_t bytes) {
    put(nlattr{narrow(sizeof(nlattr) + bytes), narrow(type)});
    put_bytes(value, bytes);
  }
  void string(unsigned type, const char* value) { attribute(type, value, std::strlen(value) + 1); }

  // Ends a dump, or acknowledges another request if it failed or asked for that.
  void finish(int error = 0) {
    if (request_.is_dump()) return frame(NLMSG_DONE, NLM_F_MULTI, [&] { put(-error); });
    if (error == 0 && (request_.header.nlmsg_flags & NLM_F_ACK) == 0) return;
    frame(NLMSG_ERROR, NLM_F_CAPPED, [&] { put(nlmsgerr{-error, request_.header}); });
  }

 private:
  static std::uint16_t narrow(std::size_t value) { return static_cast<std::uint16_t>(value); }

  template <class Fill>
  void frame(unsigned type, unsigned flags, Fill fill) {
    const std::size_t start = used_;
    put(nlmsghdr{});
    fill();
    write_at(start, nlmsghdr{static_cast<std::uint32_t>(used_ - start), narrow(type), narrow(flags),
                             request_.header.nlmsg_seq, request_.header.nlmsg_pid});
  }
  void put_bytes(const void* from, std::size_t bytes) {
    if (used_ + NLMSG_ALIGN(bytes) <= room_.size()) {
      std::memset(&room_[used_], 0, NLMSG_ALIGN(bytes));
      std::memcpy(&room_[used_], from, bytes);
    }
    used_ += NLMSG_ALIGN(bytes);
  }
  template <class T>
  void write_at(std::size_t offset, const T& header) {
    if (offset + sizeof header <= room_.size()) std::memcpy(&room_[offset], &header, sizeof header);
  }

  const Message& request_;
  std::span<std::uint8_t> room_;
  std::size_t used_ = 0;
};

}  // namespace hblsim::netlink
