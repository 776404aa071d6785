// The RDMA core's checks of a request, which libibverbs would never fail.
#include <fcntl.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_verbs.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <functional>

#include "tests/linux/checks.h"

namespace hblsim::test {
namespace {

constexpr std::uint16_t kMandatory = UVERBS_ATTR_F_MANDATORY;

// As ib_uverbs_ioctl_hdr, whose flexible array C++ cannot fill.
struct Request {
  std::uint16_t length, object, method, count;
  std::uint64_t reserved;
  std::uint32_t driver, reserved2;
  std::array<ib_uverbs_attr, 4> attributes;

  void add(std::uint16_t id, std::uint16_t bytes, std::uint64_t data,
           std::uint16_t flags = kMandatory) {
    attributes.at(count++) = {.attr_id = id, .len = bytes, .flags = flags, .data = data};
    length += sizeof(ib_uverbs_attr);
  }
  std::string send(int fd) { return result(ioctl(fd, RDMA_VERBS_IOCTL, this)); }
};

std::array<std::uint64_t, 64> reply;
const auto kReply = reinterpret_cast<std::uintptr_t>(reply.data());

Request method(std::uint32_t driver, std::uint16_t id,
               std::uint16_t object = UVERBS_OBJECT_DEVICE) {
  return {sizeof(ib_uverbs_ioctl_hdr), object, id, 0, 0, driver, 0, {}};
}

Request query_port(std::uint32_t driver) {
  Request request = method(driver, UVERBS_METHOD_QUERY_PORT);
  request.add(UVERBS_ATTR_QUERY_PORT_PORT_NUM, 8, 1);
  request.add(UVERBS_ATTR_QUERY_PORT_RESP, 48, kReply);
  return request;
}

Request command(std::uint32_t driver, std::uint64_t number, std::uint16_t in, std::uint16_t out) {
  Request request = method(driver, UVERBS_METHOD_INVOKE_WRITE);
  request.add(UVERBS_ATTR_WRITE_CMD, 8, number);
  request.add(UVERBS_ATTR_CORE_IN, in, 0);
  request.add(UVERBS_ATTR_CORE_OUT, out, kReply);
  return request;
}

void check_method(int fd, std::uint32_t driver) {
  const auto check = [&](const std::string& name, const std::function<void(Request&)>& change) {
    Request request = query_port(driver);
    change(request);
    say("ioctl " + name, request.send(fd));
    return request;
  };
  say("ioctl marks its output valid", check("as it should be", [](auto&) {}).attributes[1].flags);
  check("with a short length", [](auto& r) { --r.length; });
  check("with too many attributes", [](auto& r) { r.length = 24 + 16 * (r.count = 300); });
  check("with reserved bits", [](auto& r) { r.reserved = 1; });
  check("with other reserved bits", [](auto& r) { r.reserved2 = 1; });
  check("for another driver", [](auto& r) { ++r.driver; });
  check("to an unknown object", [](auto& r) { r.object = 99; });
  check("to an unknown method", [](auto& r) { r.method = 30; });
  check("with an unknown attribute", [](auto& r) { r.add(30, 0, 0, 0); });
  check("with an unknown mandatory attribute", [](auto& r) { r.add(30, 0, 0); });
  check("with an attribute twice", [](auto& r) { r.add(UVERBS_ATTR_QUERY_PORT_PORT_NUM, 8, 1); });
  check("with an attribute missing", [](auto& r) { --r.count, r.length -= 16; });
  check("with an attribute's reserved bits",
        [](auto& r) { r.attributes[0].attr_data.reserved = 1; });
  check("with a short constant", [](auto& r) { r.attributes[0].len = 4; });
  check("with a constant past its type", [](auto& r) { r.attributes[0].data = 257; });
  check("with a short output", [](auto& r) { r.attributes[1].len = 8; });
  check("with a bad output address", [](auto& r) { r.attributes[1].data = 8; });
  reply.fill(1);
  check("with a long output", [](auto& r) { r.attributes[1].len = sizeof reply; });
  say("ioctl leaves in the rest of a long output", static_cast<long long>(reply.back()));
  say("ioctl with no argument", result(ioctl(fd, RDMA_VERBS_IOCTL, nullptr)));
  say("ioctl of another number", result(ioctl(fd, RDMA_VERBS_IOCTL + 1, reply.data())));
}

void check_commands(int fd, std::uint32_t driver) {
  constexpr std::uint32_t kExtended = IB_USER_VERBS_CMD_FLAG_EXTENDED;
  constexpr std::uint16_t kAnswer = sizeof(ib_uverbs_query_device_resp);
  const auto send = [&](std::uint64_t number, std::uint16_t in, std::uint16_t out) {
    return command(driver, number, in, out).send(fd);
  };
  say("command as it should be", send(IB_USER_VERBS_CMD_QUERY_DEVICE, 8, kAnswer));
  say("command with a short request", send(IB_USER_VERBS_CMD_QUERY_DEVICE, 4, kAnswer));
  say("command with a short reply", send(IB_USER_VERBS_CMD_QUERY_DEVICE, 8, kAnswer - 8));
  say("command of an unknown number", send(200, 8, 8));
  say("command of an unknown extended number", send(kExtended | 200, 8, 8));
  say("command with unknown flags", send(0x100, 8, 8));
  Request extended = command(driver, kExtended | IB_USER_VERBS_EX_CMD_QUERY_DEVICE, 8, 304);
  extended.attributes[1].data = 1;
  say("command with an unknown comp_mask", extended.send(fd));
}

void check_destruction(const Card& card, std::uint32_t driver) {
  const int fd = card.context->cmd_fd;
  for (const auto& [which, handle] : {std::pair{" with an unknown handle", 9999U},
                                      std::pair{" with an MR's handle", card.mr->handle}}) {
    Request pd = method(driver, UVERBS_METHOD_PD_DESTROY, UVERBS_OBJECT_PD);
    pd.add(UVERBS_ATTR_DESTROY_PD_HANDLE, 0, handle);
    say(std::string("dealloc_pd") + which, pd.send(fd));
    Request cq = method(driver, UVERBS_METHOD_CQ_DESTROY, UVERBS_OBJECT_CQ);
    cq.add(UVERBS_ATTR_DESTROY_CQ_HANDLE, 0, handle);
    cq.add(UVERBS_ATTR_DESTROY_CQ_RESP, 8, kReply);
    say(std::string("destroy_cq") + which, cq.send(fd));
    Request qp = method(driver, UVERBS_METHOD_QP_DESTROY, UVERBS_OBJECT_QP);
    qp.add(UVERBS_ATTR_DESTROY_QP_HANDLE, 0, handle);
    qp.add(UVERBS_ATTR_DESTROY_QP_RESP, 4, kReply);
    say(std::string("destroy_qp") + which, qp.send(fd));
    Request ah = command(driver, IB_USER_VERBS_CMD_DESTROY_AH, 4, 0);
    ah.attributes[1].data = handle;
    say(std::string("destroy_ah") + which, ah.send(fd));
  }
}

void check_without_context(std::uint32_t driver) {
  const int fd = open("/dev/infiniband/uverbs0", O_RDWR);
  say("no context for query_port", query_port(driver).send(fd));
  say("no context for alloc_pd", command(driver, IB_USER_VERBS_CMD_ALLOC_PD, 8, 4).send(fd));
  say("no context for mmap",
      result(reinterpret_cast<long>(mmap(nullptr, kPage, PROT_READ, MAP_SHARED, fd, 0))));
  close(fd);
}

}  // namespace

void check_ioctls() {
  const Card card;
  const int fd = card.context->cmd_fd;
  std::uint32_t driver = 0;
  while (query_port(driver).send(fd) != "ok") require(++driver < 64, "the driver's id");
  check_method(fd, driver);
  check_commands(fd, driver);
  check_destruction(card, driver);
  check_without_context(driver);
  say("a second context on one descriptor", method(driver, UVERBS_METHOD_GET_CONTEXT).send(fd));
  say("mmap at an unknown offset",
      result(reinterpret_cast<long>(mmap(nullptr, kPage, PROT_READ, MAP_SHARED, fd, 1L << 40))));
}

}  // namespace hblsim::test
