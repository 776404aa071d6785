// The verb being served, and the parts of the RDMA core that every driver uses to serve it.
#pragma once

#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_verbs.h>

#include "driver_shim/kernel/base/board.h"
#include "driver_shim/kernel/uverbs/attributes.h"
#include "driver_shim/kernel/uverbs/event_file.h"
#include "driver_shim/kernel/uverbs/objects.h"

namespace hblsim::kernel {

struct CoreRequest {
  Call& call;
  const Attributes& attributes;

  // The parts of a command that came by INVOKE_WRITE, and any command's driver data.
  template <class T>
  T command() const {
    return attributes.read<T>(UVERBS_ATTR_CORE_IN);
  }
  template <class T>
  void reply(const T& value) const {
    attributes.write(UVERBS_ATTR_CORE_OUT, value);
  }
  template <class T>
  T driver_data() const {
    return attributes.read<T>(UVERBS_ATTR_UHW_IN);
  }
  template <class T>
  void driver_reply(const T& value) const {
    attributes.write(UVERBS_ATTR_UHW_OUT, value);
  }
  void require_no_driver_data() const;
  // Of the extended QUERY_DEVICE, whose request has only reserved fields.
  void require_empty_command() const;

  // Refuses a descriptor that is not an event file of that kind.
  std::shared_ptr<EventFile> event_file(std::string_view field, std::uint64_t fd,
                                        EventFile::Kind kind) const;
};

template <class Pointer>
auto& require_context(const Pointer& context) {
  if (!context) refuse(EINVAL, "the descriptor has no context; send GET_CONTEXT first");
  return *context;
}

template <class Device, class ContextPointer>
struct RequestTo : CoreRequest {
  Device& device;
  ContextPointer& file_context;  // null until GET_CONTEXT

  // Refuses if the file has none.
  auto& context() const { return require_context(file_context); }

  // Returns the descriptor.
  int install_async_events() const {
    auto file =
        std::make_shared<EventFile>(context().machine(), device.name(), EventFile::Kind::kAsync);
    const int fd = call.install(file);
    if (!context().async_events) context().async_events = file;
    call.out("fd={}", fd);
    return fd;
  }
  // Replies with the descriptor.
  void install_completion_channel() const {
    auto channel = std::make_shared<EventFile>(context().machine(), device.name(),
                                               EventFile::Kind::kCompletion);
    reply(-1);  // so that a bad pointer costs no descriptor
    const int fd = call.install(std::move(channel));
    reply(fd);
    call.out("fd={}", fd);
  }

  // The asynchronous event file that the attribute names, or else the context's own.
  std::shared_ptr<EventFile> async_events(std::uint16_t attribute) const {
    if (!attributes.has(attribute)) return context().async_events;
    return event_file("EVENT_FD", attributes.handle(attribute), EventFile::Kind::kAsync);
  }

  template <class T>
  T& object(std::string_view field, std::uint16_t attribute) const {
    return find<T>(field, attributes.handle(attribute));
  }
  template <class T>
  T& find(std::string_view field, std::uint64_t handle) const {
    call.in("{}={}", field, handle);
    return context().objects().template find<T>(field, handle);
  }

  // Destroys an object of kind T. Returns how many of its events the program has read.
  template <class T>
  std::uint32_t destroy(std::uint64_t handle) const {
    std::uint32_t events = 0;
    const T& object = find<T>("handle", handle);
    if constexpr (requires { object.events_read(); }) events = object.events_read();
    context().objects().destroy(call, handle);
    return events;
  }
};

// The port is the hardware's.
ib_uverbs_query_port_resp describe_port(Board& board, unsigned port);
void answer_gid_query(const CoreRequest& request, const Board& board);
void answer_gid_table_query(const CoreRequest& request, const Board& board);

}  // namespace hblsim::kernel
