// The moves of a QP, and the attributes that each takes.
#include <array>
#include <functional>

#include "tests/linux/checks.h"

namespace hblsim::test {
namespace {

constexpr std::array kStateNames{"RESET", "INIT", "RTR", "RTS", "SQD", "SQE", "ERR"};

using Change = std::function<void(ibv_qp_attr&)>;

// Tries one move on a new QP. If it succeeds, `after` receives what a query then gives.
std::string try_move(const Card& card, ibv_qp_state from, ibv_qp_state to, int mask,
                     const Change& change = {}, ibv_qp_attr* after = nullptr) {
  ibv_qp* qp = card.new_qp();
  card.advance(qp, qp, from);
  ibv_qp_attr attributes = card.path_to(qp, to);
  attributes.cur_qp_state = from;
  if (change) change(attributes);
  const int error = ibv_modify_qp(qp, &attributes, mask);
  ibv_qp_init_attr init{};
  if (after != nullptr) ibv_query_qp(qp, after, mask, &init);
  ibv_destroy_qp(qp);
  return code(error);
}

void check_every_move(const Card& card) {
  constexpr std::array kStates{IBV_QPS_RESET, IBV_QPS_INIT, IBV_QPS_RTR,
                               IBV_QPS_RTS,   IBV_QPS_SQD,  IBV_QPS_ERR};
  for (const ibv_qp_state from : kStates) {
    for (const ibv_qp_state to : kStates) {
      const int mask = to == from + 1 ? mask_for(to) : IBV_QP_STATE;
      say(std::string("move from ") + kStateNames.at(from) + " to " + kStateNames.at(to),
          try_move(card, from, to, mask));
    }
  }
  say("move to SQE", try_move(card, IBV_QPS_RTS, IBV_QPS_SQE, IBV_QP_STATE));
  say("move to state 7", try_move(card, IBV_QPS_RTS, IBV_QPS_UNKNOWN, IBV_QP_STATE));
  say("move with an empty mask", try_move(card, IBV_QPS_RTS, IBV_QPS_RTS, 0));
}

// Lists the bits of the mask that a move still succeeds with, when each alone is flipped.
void check_masks(const Card& card) {
  constexpr int kOfOtherFeatures = IBV_QP_ALT_PATH | IBV_QP_PATH_MIG_STATE;
  using Move = std::pair<ibv_qp_state, ibv_qp_state>;
  for (const auto& [from, to] : {Move{IBV_QPS_RESET, IBV_QPS_INIT},
                                 Move{IBV_QPS_INIT, IBV_QPS_INIT}, Move{IBV_QPS_INIT, IBV_QPS_RTR},
                                 Move{IBV_QPS_RTR, IBV_QPS_RTS}, Move{IBV_QPS_RTS, IBV_QPS_RTS},
                                 Move{IBV_QPS_RTS, IBV_QPS_SQD}, Move{IBV_QPS_RTS, IBV_QPS_ERR}}) {
    const int mask = to == from + 1 ? mask_for(to) : IBV_QP_STATE;
    std::string bits = "bits";
    for (int bit = 0; 1 << bit <= IBV_QP_DEST_QPN; ++bit) {
      if ((1 << bit & kOfOtherFeatures) == 0 && try_move(card, from, to, mask ^ 1 << bit) == "ok") {
        bits += ' ' + std::to_string(bit);
      }
    }
    say(std::string("options from ") + kStateNames.at(from) + " to " + kStateNames.at(to), bits);
  }
}

void check_values(const Card& card) {
  ibv_qp_attr after{};
  const auto move_to = [&](ibv_qp_state to, const Change& change, int more = 0) {
    return try_move(card, static_cast<ibv_qp_state>(to - 1), to, mask_for(to) | more, change,
                    &after);
  };
  say("INIT on port 0", move_to(IBV_QPS_INIT, [](auto& a) { a.port_num = 0; }));
  say("INIT on port 200", move_to(IBV_QPS_INIT, [](auto& a) { a.port_num = 200; }));
  say("a refused move keeps the state", kStateNames.at(after.qp_state));
  say("RTR with no GRH", move_to(IBV_QPS_RTR, [](auto& a) { a.ah_attr.is_global = 0; }));
  say("RTR towards port 0", move_to(IBV_QPS_RTR, [](auto& a) { a.ah_attr.port_num = 0; }));
  say("RTR with MTU code 6",
      move_to(IBV_QPS_RTR, [](auto& a) { a.path_mtu = static_cast<ibv_mtu>(6); }));
  say("RTR with a 25-bit PSN", move_to(IBV_QPS_RTR, [](auto& a) { a.rq_psn = 0x100'0007; }));
  say("RTR keeps of that PSN", after.rq_psn);
  say("RTR with a 25-bit QP number",
      move_to(IBV_QPS_RTR, [](auto& a) { a.dest_qp_num = 0x100'0007; }));
  say("RTR with 255 reads", move_to(IBV_QPS_RTR, [](auto& a) { a.max_dest_rd_atomic = 255; }));
  say("RTS with 255 reads", move_to(IBV_QPS_RTS, [](auto& a) { a.max_rd_atomic = 255; }));
  say("RTS with timeout 32", move_to(IBV_QPS_RTS, [](auto& a) { a.timeout = 32; }));
  say("RTS with a 25-bit PSN", move_to(IBV_QPS_RTS, [](auto& a) { a.sq_psn = 0x100'0007; }));
  say("RTS keeps of that PSN", after.sq_psn);
  const auto from_init = [](auto& a) { a.cur_qp_state = IBV_QPS_INIT; };
  say("RTS from a wrong cur_qp_state", move_to(IBV_QPS_RTS, from_init, IBV_QP_CUR_STATE));
}

void check_query(const Card& card) {
  ibv_qp_attr now{};
  ibv_qp_init_attr init{};
  say("query_qp", code(ibv_query_qp(card.requester, &now, (IBV_QP_DEST_QPN << 1) - 1, &init)));
  say("query_qp state", kStateNames.at(now.qp_state));
  say("query_qp cur_qp_state", kStateNames.at(now.cur_qp_state));
  say("query_qp path_mtu", now.path_mtu);
  say("query_qp access", now.qp_access_flags);
  say("query_qp peer", now.dest_qp_num == card.responder->qp_num);
  say("query_qp port", now.port_num);
  say("query_qp is_global", now.ah_attr.is_global);
  say("query_qp timeout", now.timeout);
  say("query_qp retry_cnt", now.retry_cnt);
  say("query_qp rnr_retry", now.rnr_retry);
  say("query_qp min_rnr_timer", now.min_rnr_timer);
  say("query_qp max_rd_atomic", now.max_rd_atomic);
  say("query_qp type", init.qp_type);
  say("query_qp sq_sig_all", init.sq_sig_all);
}

void check_datagram_qp(const Card& card) {
  ibv_qp* qp = card.new_qp(IBV_QPT_UD);
  constexpr int kToInit = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY;
  const auto move_to = [&](ibv_qp_state state, int mask, std::uint32_t qkey = 0x1111) {
    ibv_qp_attr attributes = card.path_to(qp, state);
    attributes.qkey = qkey;
    return code(ibv_modify_qp(qp, &attributes, mask));
  };
  say("UD to INIT with RC's mask", move_to(IBV_QPS_INIT, mask_for(IBV_QPS_INIT)));
  say("UD to INIT", move_to(IBV_QPS_INIT, kToInit));
  say("UD with a controlled qkey", move_to(IBV_QPS_INIT, kToInit, 0x8000'0001));
  say("UD to RTR with RC's mask", move_to(IBV_QPS_RTR, mask_for(IBV_QPS_RTR)));
  say("UD to RTR", move_to(IBV_QPS_RTR, IBV_QP_STATE));
  say("UD to RTS with no PSN", move_to(IBV_QPS_RTS, IBV_QP_STATE));
  say("UD to RTS", move_to(IBV_QPS_RTS, IBV_QP_STATE | IBV_QP_SQ_PSN));
  ibv_destroy_qp(qp);
}

}  // namespace

void check_qp_states() {
  const Card card;
  check_every_move(card);
  check_masks(card);
  check_values(card);
  check_query(card);
  check_datagram_qp(card);
}

}  // namespace hblsim::test
