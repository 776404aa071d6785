// The verbs that a command file serves. Each decodes its request, checks what the RDMA core
// checks, and calls the driver. methods.cpp lists them.
#pragma once

#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_verbs.h>

#include "driver_shim/kernel/hbl/nic_device.h"
#include "driver_shim/kernel/uverbs/attributes.h"

namespace hblsim::kernel {

struct Request {
  Call& call;
  const Attributes& attributes;
  NicDevice& device;
  Context*& file_context;  // null until GET_CONTEXT

  // Refuses if the file has none.
  Context& context() const;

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

  // Refuses a descriptor that is not an event file of that kind.
  std::shared_ptr<EventFile> event_file(std::string_view field, std::uint64_t fd,
                                        EventFile::Kind kind) const;
  // The asynchronous event file that the attribute names, or else the context's own.
  std::shared_ptr<EventFile> async_events(std::uint16_t attribute) const;

  // By attribute, a missing object is ENOENT; in a command's struct, it is EINVAL.
  template <class T>
  T& object(std::string_view field, std::uint16_t attribute) const {
    return find<T>(field, attributes.handle(attribute), ENOENT);
  }
  template <class T>
  T& find(std::string_view field, std::uint64_t handle, int missing = EINVAL) const {
    call.in("{}={}", field, handle);
    return context().objects().find<T>(field, handle, missing);
  }

  // Destroys an object of kind T. Returns how many of its events the program has read.
  template <class T>
  std::uint32_t destroy(std::uint64_t handle) const {
    std::uint32_t events = 0;
    const T& object = find<T>("handle", handle, ENOENT);
    if constexpr (requires { object.events_read(); }) events = object.events_read();
    context().objects().destroy(call, handle);
    return events;
  }
};

// A "write_" verb is the older form of the one with the same name, for INVOKE_WRITE.
namespace verbs {

void get_context(const Request& request);
void write_get_context(const Request& request);
void alloc_async_event(const Request& request);
void write_query_device(const Request& request);
void write_query_device_ex(const Request& request);
void query_port(const Request& request);
void write_query_port(const Request& request);
void query_gid(const Request& request);
void query_gid_table(const Request& request);

void write_alloc_pd(const Request& request);
void dealloc_pd(const Request& request);
void write_dealloc_pd(const Request& request);
void write_create_comp_channel(const Request& request);
void create_cq(const Request& request);
void write_create_cq(const Request& request);
void destroy_cq(const Request& request);
void write_destroy_cq(const Request& request);

void create_qp(const Request& request);
void write_create_qp(const Request& request);
void write_modify_qp(const Request& request);
void write_modify_qp_ex(const Request& request);
void write_query_qp(const Request& request);
void destroy_qp(const Request& request);
void write_destroy_qp(const Request& request);

void set_port_ex(const Request& request);
void query_port_ex(const Request& request);
void create_usr_fifo(const Request& request);
void destroy_usr_fifo(const Request& request);
void create_encap(const Request& request);
void destroy_encap(const Request& request);

}  // namespace verbs
}  // namespace hblsim::kernel
