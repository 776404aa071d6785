// The command descriptor of a `next` card.
#include "driver_shim/kernel/next/verbs.h"
#include "driver_shim/kernel/uverbs/dispatch.h"

namespace hblsim::kernel::next {
namespace {

constexpr std::array kCommands{
    command<ib_uverbs_query_device, ib_uverbs_query_device_resp>(
        IB_USER_VERBS_CMD_QUERY_DEVICE, "query_device", verbs::query_device),
    command<ib_uverbs_ex_query_device, ib_uverbs_query_device_resp>(
        kExtended | IB_USER_VERBS_EX_CMD_QUERY_DEVICE, "query_device", verbs::query_device_ex),
    command<ib_uverbs_alloc_pd, ib_uverbs_alloc_pd_resp>(IB_USER_VERBS_CMD_ALLOC_PD, "alloc_pd",
                                                         verbs::alloc_pd),
    command<ib_uverbs_reg_mr, ib_uverbs_reg_mr_resp>(IB_USER_VERBS_CMD_REG_MR, "reg_mr",
                                                     verbs::reg_mr),
    command<ib_uverbs_rereg_mr, ib_uverbs_rereg_mr_resp>(IB_USER_VERBS_CMD_REREG_MR, "rereg_mr",
                                                         verbs::rereg_mr),
    command<ib_uverbs_alloc_mw, ib_uverbs_alloc_mw_resp>(IB_USER_VERBS_CMD_ALLOC_MW, "alloc_mw",
                                                         verbs::alloc_mw),
    command<ib_uverbs_dealloc_mw>(IB_USER_VERBS_CMD_DEALLOC_MW, "dealloc_mw", verbs::dealloc_mw),
    command<ib_uverbs_dereg_mr>(IB_USER_VERBS_CMD_DEREG_MR, "dereg_mr", verbs::dereg_mr),
    command<ib_uverbs_create_ah, ib_uverbs_create_ah_resp>(IB_USER_VERBS_CMD_CREATE_AH, "create_ah",
                                                           verbs::create_ah),
    command<ib_uverbs_destroy_ah>(IB_USER_VERBS_CMD_DESTROY_AH, "destroy_ah", verbs::destroy_ah),
    command<ib_uverbs_open_xrcd, ib_uverbs_open_xrcd_resp>(IB_USER_VERBS_CMD_OPEN_XRCD, "open_xrcd",
                                                           verbs::open_xrcd),
    command<ib_uverbs_close_xrcd>(IB_USER_VERBS_CMD_CLOSE_XRCD, "close_xrcd", verbs::close_xrcd),
    command<ib_uverbs_create_comp_channel, ib_uverbs_create_comp_channel_resp>(
        IB_USER_VERBS_CMD_CREATE_COMP_CHANNEL, "create_comp_channel", verbs::create_comp_channel),
    command<ib_uverbs_resize_cq, ib_uverbs_resize_cq_resp>(IB_USER_VERBS_CMD_RESIZE_CQ, "resize_cq",
                                                           verbs::resize_cq),
    command<ib_uverbs_create_xsrq, ib_uverbs_create_srq_resp>(IB_USER_VERBS_CMD_CREATE_XSRQ,
                                                              "create_srq", verbs::create_srq),
    command<ib_uverbs_modify_srq>(IB_USER_VERBS_CMD_MODIFY_SRQ, "modify_srq", verbs::modify_srq),
    command<ib_uverbs_query_srq, ib_uverbs_query_srq_resp>(IB_USER_VERBS_CMD_QUERY_SRQ, "query_srq",
                                                           verbs::query_srq),
    command<ib_uverbs_destroy_srq, ib_uverbs_destroy_srq_resp>(IB_USER_VERBS_CMD_DESTROY_SRQ,
                                                               "destroy_srq", verbs::destroy_srq),
    command<ib_uverbs_open_qp, ib_uverbs_create_qp_resp>(IB_USER_VERBS_CMD_OPEN_QP, "open_qp",
                                                         verbs::open_qp),
    command<ib_uverbs_modify_qp>(IB_USER_VERBS_CMD_MODIFY_QP, "modify_qp", verbs::modify_qp),
    command<ib_uverbs_attach_mcast>(IB_USER_VERBS_CMD_ATTACH_MCAST, "attach_mcast",
                                    verbs::attach_mcast),
    command<ib_uverbs_detach_mcast>(IB_USER_VERBS_CMD_DETACH_MCAST, "detach_mcast",
                                    verbs::detach_mcast),
    command<ib_uverbs_query_qp, ib_uverbs_query_qp_resp>(IB_USER_VERBS_CMD_QUERY_QP, "query_qp",
                                                         verbs::query_qp),
};

void invoke_write(const Request& request) {
  invoke_write_command<Request>(request, kCommands, "next has no such verb");
}

// The core's methods that have a meaning here, by their names in methods().
using Route = RouteOf<Request>;
constexpr std::array kRoutes{
    Route{kInvokeWrite, invoke_write},
    Route{"get_context", verbs::get_context},
    Route{"alloc_async_event", verbs::alloc_async_event},
    Route{"query_port", verbs::query_port},
    Route{"query_gid", verbs::query_gid},
    Route{"query_gid_table", verbs::query_gid_table},
    Route{"dealloc_pd", verbs::dealloc_pd},
    Route{"create_cq", verbs::create_cq},
    Route{"destroy_cq", verbs::destroy_cq},
    Route{"create_qp", verbs::create_qp},
    Route{"destroy_qp", verbs::destroy_qp},
};

class UverbsFile : public CommandFile<Request, NextDriver, std::unique_ptr<Context>> {
 public:
  using CommandFile::CommandFile;

 private:
  void close(const std::function<void()>& done) override {
    if (const auto context = take_context();
        context && !machine().resources.object_leaks_ignored()) {
      machine().resources.report_leaks("objects", "never destroyed on " + device().name(),
                                       context->objects().list());
    }
    done();
  }
};

}  // namespace

std::shared_ptr<File> NextDriver::open_uverbs(const std::string& path) {
  return std::make_shared<UverbsFile>(*this, path, kRoutes);
}

std::vector<std::string_view> NextDriver::command_names() { return names_of(kCommands); }

}  // namespace hblsim::kernel::next
