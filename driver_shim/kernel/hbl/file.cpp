// The command descriptor of a Gaudi.
#include "driver_shim/kernel/hbl/driver.h"
#include "driver_shim/kernel/hbl/verbs.h"
#include "driver_shim/kernel/uverbs/dispatch.h"

namespace hblsim::kernel {
namespace {

constexpr std::array kCommands{
    command<ib_uverbs_get_context, ib_uverbs_get_context_resp>(
        IB_USER_VERBS_CMD_GET_CONTEXT, "get_context", verbs::write_get_context),
    command<ib_uverbs_query_device, ib_uverbs_query_device_resp>(
        IB_USER_VERBS_CMD_QUERY_DEVICE, "query_device", verbs::write_query_device),
    WriteCommandOf<Request>{kExtended | IB_USER_VERBS_EX_CMD_QUERY_DEVICE, "query_device",
                            verbs::write_query_device_ex, sizeof(ib_uverbs_ex_query_device),
                            offsetof(ib_uverbs_ex_query_device_resp, odp_caps)},
    command<ib_uverbs_query_port, ib_uverbs_query_port_resp>(IB_USER_VERBS_CMD_QUERY_PORT,
                                                             "query_port", verbs::write_query_port),
    command<ib_uverbs_alloc_pd, ib_uverbs_alloc_pd_resp>(IB_USER_VERBS_CMD_ALLOC_PD, "alloc_pd",
                                                         verbs::write_alloc_pd),
    command<ib_uverbs_dealloc_pd>(IB_USER_VERBS_CMD_DEALLOC_PD, "dealloc_pd",
                                  verbs::write_dealloc_pd),
    command<ib_uverbs_create_comp_channel, ib_uverbs_create_comp_channel_resp>(
        IB_USER_VERBS_CMD_CREATE_COMP_CHANNEL, "create_comp_channel",
        verbs::write_create_comp_channel),
    command<ib_uverbs_create_cq, ib_uverbs_create_cq_resp>(IB_USER_VERBS_CMD_CREATE_CQ, "create_cq",
                                                           verbs::write_create_cq),
    command<ib_uverbs_destroy_cq, ib_uverbs_destroy_cq_resp>(IB_USER_VERBS_CMD_DESTROY_CQ,
                                                             "destroy_cq", verbs::write_destroy_cq),
    command<ib_uverbs_create_qp, ib_uverbs_create_qp_resp>(IB_USER_VERBS_CMD_CREATE_QP, "create_qp",
                                                           verbs::write_create_qp),
    command<ib_uverbs_query_qp, ib_uverbs_query_qp_resp>(IB_USER_VERBS_CMD_QUERY_QP, "query_qp",
                                                         verbs::write_query_qp),
    command<ib_uverbs_modify_qp>(IB_USER_VERBS_CMD_MODIFY_QP, "modify_qp", verbs::write_modify_qp),
    command<ib_uverbs_modify_qp>(kExtended | IB_USER_VERBS_EX_CMD_MODIFY_QP, "modify_qp",
                                 verbs::write_modify_qp_ex),
    command<ib_uverbs_destroy_qp, ib_uverbs_destroy_qp_resp>(IB_USER_VERBS_CMD_DESTROY_QP,
                                                             "destroy_qp", verbs::write_destroy_qp),
};

void invoke_write(const Request& request) {
  invoke_write_command<Request>(request, kCommands,
                                "the driver has only contexts, PDs, CQs and QPs");
}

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
    Route{"set_port_ex", verbs::set_port_ex},
    Route{"query_port_ex", verbs::query_port_ex},
    Route{"reserve_coll_qps", verbs::reserve_coll_qps},
    Route{"create_usr_fifo", verbs::create_usr_fifo},
    Route{"destroy_usr_fifo", verbs::destroy_usr_fifo},
    Route{"create_encap", verbs::create_encap},
    Route{"destroy_encap", verbs::destroy_encap},
};

class UverbsFile : public CommandFile<Request, GaudiDriver, Context*> {
 public:
  using CommandFile::CommandFile;

 private:
  void close(const std::function<void()>& done) override {
    if (take_context() == nullptr) return done();
    device().close_context(done);
  }
};

}  // namespace

std::shared_ptr<File> GaudiDriver::open_uverbs(const std::string& path) {
  return std::make_shared<UverbsFile>(*this, path, kRoutes);
}

std::vector<std::string_view> GaudiDriver::command_names() { return names_of(kCommands); }

}  // namespace hblsim::kernel
