// Random verbs calls, valid and invalid, on two QPs that talk to each other. Each seed is an
// episode with objects of its own. After each call come lines of "SEED.STEP CALL, ASPECT: answer".
#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <random>
#include <vector>

#include "tests/linux/checks.h"

namespace hblsim::test {
namespace {

constexpr int kSteps = 40;
constexpr std::uint32_t kQkey = 0x1111;
constexpr std::uint32_t kRegionBytes = kPage;
constexpr int kAllRights =
    kWritable | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC | IBV_ACCESS_MW_BIND;
constexpr std::array kStates{"RESET", "INIT", "RTR", "RTS", "SQD", "SQE", "ERR"};

template <class T>
struct Named {
  const char* name;
  T value;
};

class Episode {
 public:
  explicit Episode(unsigned seed) : seed_(seed), random_(seed) {
    for (const int fd : {card_.context->async_fd, card_.channel->fd})
      fcntl(fd, F_SETFL, O_NONBLOCK);
    for (std::size_t i = 0; i < kRegions * kRegionBytes; ++i)
      memory_[i] = static_cast<char>(random_());
    ibv_srq_init_attr shared{.attr = {64, 2, 0}};
    if (one_in(4)) srq_ = need(ibv_create_srq(card_.pd, &shared), "ibv_create_srq");
    for (End& end : ends_) {
      for (ibv_cq** cq : {&end.send_cq, &end.receive_cq})
        *cq = need(ibv_create_cq(card_.context, 128, nullptr, card_.channel, 0), "ibv_create_cq");
      ibv_qp_init_attr attributes{
          &end, end.send_cq, end.receive_cq, srq_, {64, 64, 2, 2, 64}, type_.value, 1};
      end.qp = need(ibv_create_qp(card_.pd, &attributes), "ibv_create_qp");
      end.capacities = attributes.cap;
    }
    for (unsigned i = 0; i < kRegions; ++i) {
      const int rights = i == kReadOnly ? 0 : i == kLocal ? IBV_ACCESS_LOCAL_WRITE : kAllRights;
      regions_[i] = need(ibv_reg_mr(i == kForeign ? other_pd_ : card_.pd,
                                    memory_ + i * kRegionBytes, kRegionBytes, rights),
                         "ibv_reg_mr");
    }
    reconnect();
  }

  ~Episode() {
    for (const End& end : ends_) {
      ibv_destroy_qp(end.qp);
      ibv_destroy_cq(end.send_cq);
      ibv_destroy_cq(end.receive_cq);
    }
    ibv_dealloc_mw(window_);
    for (ibv_mr* region : regions_) ibv_dereg_mr(region);
    if (srq_ != nullptr) ibv_destroy_srq(srq_);
    ibv_destroy_ah(ah_);
    ibv_dealloc_pd(other_pd_);
    munmap(memory_, kRegions * kRegionBytes);
  }
  Episode(const Episode&) = delete;
  Episode& operator=(const Episode&) = delete;

  void walk() {
    for (int step = 0; step < kSteps; ++step) {
      const bool flipped = one_in(2);
      near_ = &ends_[flipped ? 1 : 0];
      far_ = &ends_[flipped ? 0 : 1];
      call_ = std::to_string(seed_) + '.' + std::to_string(step) + ' ' + type_.name +
              (srq_ != nullptr ? "+SRQ " : " ") + states() + ' ';
      const std::string answer = act();
      say(call_ + ", result", answer);
      observe();
    }
  }

 private:
  // The last two are each end's own, with every right.
  enum Region : unsigned { kReadOnly, kLocal, kForeign, kOwn, kRegions = kOwn + 2 };

  struct End {
    ibv_qp* qp;
    ibv_cq* send_cq;
    ibv_cq* receive_cq;
    ibv_qp_cap capacities;
    int sends;  // that have not completed
    int receives;
  };

  bool one_in(unsigned count) { return random_() % count == 0; }
  template <class T>
  T any_of(std::initializer_list<T> all) {
    return all.begin()[random_() % all.size()];
  }
  // Adds the choice's name to the call's.
  template <class T>
  T choose(std::initializer_list<Named<T>> all) {
    const Named<T> chosen = any_of(all);
    call_ += chosen.name;
    return chosen.value;
  }
  bool sometimes(unsigned count, const char* name) {
    const bool chosen = one_in(count);
    if (chosen) call_ += name;
    return chosen;
  }

  static ibv_qp_state state_of(const End& end) {
    ibv_qp_attr now{};
    ibv_qp_init_attr created{};
    require(ibv_query_qp(end.qp, &now, IBV_QP_STATE, &created) == 0, "ibv_query_qp");
    return now.qp_state;
  }
  std::string states() const {
    return std::string(kStates.at(state_of(*near_))) + '/' + kStates.at(state_of(*far_));
  }
  const char* name_of(const End* end) const { return end == near_ ? "near" : "far"; }
  ibv_mr& region_of(const End& end) const { return *regions_[kOwn + (&end - ends_.data())]; }

  std::string act() {
    const bool broken = state_of(*near_) != IBV_QPS_RTS || state_of(*far_) != IBV_QPS_RTS;
    if (broken && one_in(3)) {
      call_ += "reconnect";
      return reconnect();
    }
    const auto draw = random_() % 20;
    if (draw < 6) return post_receive();
    if (draw < 14) return post_send();
    if (draw < 16) return modify_qp();
    if (draw < 17) return bind_window();
    return draw < 18 ? arm() : use_other_object();
  }

  int mask_of(ibv_qp_state state) const {
    const int mask = mask_for(state);
    constexpr int kUnreliable = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_SQ_PSN;
    constexpr int kConnected =
        IBV_QP_ACCESS_FLAGS | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
    if (type_.value == IBV_QPT_RC) return mask;
    if (type_.value == IBV_QPT_UC) return mask & (kUnreliable | kConnected);
    return (mask & kUnreliable) | (state == IBV_QPS_INIT ? IBV_QP_QKEY : 0);
  }

  // Retries end within some 20 ms.
  ibv_qp_attr attributes_for(const End& peer, ibv_qp_state state) const {
    ibv_qp_attr attributes = card_.path_to(peer.qp, state);
    attributes.qp_access_flags |= IBV_ACCESS_REMOTE_ATOMIC;
    attributes.qkey = kQkey;
    attributes.timeout = 10;
    attributes.retry_cnt = attributes.rnr_retry = attributes.min_rnr_timer = 1;
    return attributes;
  }

  std::string reconnect() {
    for (const ibv_qp_state state : {IBV_QPS_RESET, IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS}) {
      for (unsigned i = 0; i < 2; ++i) {
        ibv_qp_attr attributes = attributes_for(ends_[1 - i], state);
        if (const int error = ibv_modify_qp(ends_[i].qp, &attributes, mask_of(state)))
          return code(error);
        ends_[i].sends = ends_[i].receives = 0;
      }
    }
    return code(0);
  }

  std::string modify_qp() {
    const ibv_qp_state from = state_of(*near_);
    const auto to =
        static_cast<ibv_qp_state>(from < IBV_QPS_RTS && !one_in(4) ? from + 1 : random_() % 7);
    call_ += std::string("modify_qp to ") + kStates.at(to);
    ibv_qp_attr attributes = attributes_for(*far_, to);
    int mask = to == from + 1 ? mask_of(to) : int{IBV_QP_STATE};
    if (sometimes(8, " lacking an attribute")) mask = IBV_QP_STATE | (mask & (mask - 2));
    if (one_in(6)) {
      attributes.port_num = 200;
      attributes.pkey_index = 200;
      mask |= choose<int>({{" with a bad port", IBV_QP_PORT},
                           {" with a bad pkey", IBV_QP_PKEY_INDEX},
                           {" with a qkey", IBV_QP_QKEY},
                           {" with an RNR timer", IBV_QP_MIN_RNR_TIMER}});
    }
    const int error = ibv_modify_qp(near_->qp, &attributes, mask);
    if (error == 0 && to == IBV_QPS_RESET) near_->sends = near_->receives = 0;
    return code(error);
  }

  // At most one thing is wrong with it. A request uses one half of its end's region, and the peer's
  // requests the other.
  ibv_sge buffer(const End& end, std::uint32_t bytes, bool remote) {
    const ibv_mr* region = &region_of(end);
    std::uint64_t offset = remote ? kRegionBytes / 2 : 0;
    std::uint32_t key_error = 0;
    if (one_in(10)) {
      call_ += remote ? ", remote" : ", local";
      const auto fault = choose<unsigned>({{" read-only", kReadOnly},
                                           {" without remote rights", kLocal},
                                           {" of another PD", kForeign},
                                           {" past the end", kOwn},
                                           {" with a bad key", kRegions}});
      if (fault < kOwn) region = regions_[fault];
      if (fault == kOwn) offset = kRegionBytes;
      if (fault == kRegions) key_error = 0x7000'0000;
    }
    return {reinterpret_cast<std::uintptr_t>(region->addr) + offset, bytes,
            (remote ? region->rkey : region->lkey) ^ key_error};
  }

  std::string post_receive() {
    call_ += "post_recv";
    std::vector<ibv_sge> pieces{
        buffer(*near_, sometimes(8, " of 48 bytes") ? 48 : kRegionBytes / 2, false)};
    if (sometimes(30, ", too many SGEs")) pieces.resize(100);
    ibv_recv_wr request{++requests_, nullptr, pieces.data(), static_cast<int>(pieces.size())};
    ibv_recv_wr* refused = nullptr;
    const int error = srq_ != nullptr ? ibv_post_srq_recv(srq_, &request, &refused)
                                      : ibv_post_recv(near_->qp, &request, &refused);
    if (error == 0) ++near_->receives;
    return code(error);
  }

  ibv_wr_opcode choose_opcode() {
    const bool any = type_.value == IBV_QPT_RC || one_in(20);
    if (any && one_in(3)) {
      return choose<ibv_wr_opcode>({{"read", IBV_WR_RDMA_READ},
                                    {"fetch_add", IBV_WR_ATOMIC_FETCH_AND_ADD},
                                    {"compare_swap", IBV_WR_ATOMIC_CMP_AND_SWP}});
    }
    const bool can_write = any || type_.value == IBV_QPT_UC;
    // Most sends would find no buffer otherwise.
    if (can_write && far_->receives == 0 && !one_in(4))
      return choose<ibv_wr_opcode>({{"write", IBV_WR_RDMA_WRITE}});
    if (can_write && sometimes(3, "write_imm")) return IBV_WR_RDMA_WRITE_WITH_IMM;
    return choose<ibv_wr_opcode>({{"send", IBV_WR_SEND}, {"send_imm", IBV_WR_SEND_WITH_IMM}});
  }

  std::string post_send() {
    call_ += "post_send ";
    ibv_send_wr request{.wr_id = ++requests_, .opcode = choose_opcode()};
    request.imm_data = 7;
    const bool atomic = request.opcode >= IBV_WR_ATOMIC_CMP_AND_SWP;
    const auto bytes = atomic ? 8U : any_of({0U, 8U, 61U, 1024U, 2000U});
    call_ += " of " + std::to_string(bytes);
    if (request.opcode < IBV_WR_RDMA_READ && bytes < 64 && sometimes(4, " inline"))
      request.send_flags |= IBV_SEND_INLINE;
    std::vector<ibv_sge> pieces{buffer(*near_, bytes, false)};
    if (sometimes(40, ", too many SGEs")) pieces.resize(100);
    if (sometimes(4, ", solicited")) request.send_flags |= IBV_SEND_SOLICITED;
    request.sg_list = pieces.data();
    request.num_sge = static_cast<int>(pieces.size());
    if (type_.value == IBV_QPT_UD) {
      request.wr.ud = {ah_, far_->qp->qp_num, sometimes(10, ", wrong qkey") ? kQkey + 1 : kQkey};
    } else if (request.opcode != IBV_WR_SEND && request.opcode != IBV_WR_SEND_WITH_IMM) {
      ibv_sge remote = buffer(*far_, bytes, true);
      if (window_->rkey != unbound_key_ && sometimes(3, ", by the window"))
        remote.lkey = window_->rkey;
      if (atomic && sometimes(10, ", misaligned")) remote.addr += 4;
      request.wr.rdma = {remote.addr, remote.lkey};
      if (atomic) request.wr.atomic = {remote.addr, 3, 5, remote.lkey};
    }
    ibv_send_wr* refused = nullptr;
    const int error = ibv_post_send(near_->qp, &request, &refused);
    if (error == 0) ++near_->sends;
    return code(error);
  }

  std::string bind_window() {
    call_ += "bind_mw";
    ibv_mr* const region =
        sometimes(8, " without the right") ? regions_[kLocal] : &region_of(*near_);
    const auto rights = choose<unsigned>(
        {{" to write", IBV_ACCESS_REMOTE_WRITE}, {" to read", IBV_ACCESS_REMOTE_READ}});
    ibv_mw_bind bind{++requests_,
                     IBV_SEND_SIGNALED,
                     {region, reinterpret_cast<std::uintptr_t>(region->addr),
                      sometimes(8, " past the end") ? 2 * kRegionBytes : kRegionBytes, rights}};
    const int error = ibv_bind_mw(near_->qp, window_, &bind);
    if (error == 0) ++near_->sends;
    return code(error);
  }

  std::string arm() {
    if (srq_ != nullptr && one_in(2)) {
      ibv_srq_attr attributes{.srq_limit = choose<std::uint32_t>(
                                  {{"srq_limit 1", 1}, {"srq_limit too high", 1 << 20}})};
      return code(ibv_modify_srq(srq_, &attributes, IBV_SRQ_LIMIT));
    }
    auto* const cq =
        choose<ibv_cq*>({{"arm send CQ", near_->send_cq}, {"arm receive CQ", near_->receive_cq}});
    return code(ibv_req_notify_cq(cq, sometimes(2, " for solicited") ? 1 : 0));
  }

  std::string use_other_object() {
    if (sometimes(8, "destroy_cq in use")) return code(ibv_destroy_cq(near_->send_cq));
    if (sometimes(8, "dealloc_pd in use")) return code(ibv_dealloc_pd(other_pd_));
    if (srq_ != nullptr && sometimes(4, "destroy_srq in use")) return code(ibv_destroy_srq(srq_));
    if (sometimes(4, "resize_cq")) {
      return code(ibv_resize_cq(
          near_->receive_cq, choose<int>({{" to 300", 300}, {" to 0", 0}, {" too far", 1 << 30}})));
    }
    if (sometimes(3, "create_ah")) {
      ibv_ah_attr address = card_.address;
      if (sometimes(4, ", bad port")) address.port_num = 200;
      if (sometimes(4, ", no GRH")) address.is_global = 0;
      if (sometimes(4, ", bad GID index")) address.grh.sgid_index = 200;
      return made(ibv_create_ah(card_.pd, &address), ibv_destroy_ah);
    }
    if (sometimes(2, "create_qp")) {
      ibv_qp_init_attr attributes = card_.qp_attributes(type_.value);
      if (sometimes(5, ", too many WRs")) attributes.cap.max_send_wr = 1 << 30;
      if (sometimes(5, ", too many SGEs")) attributes.cap.max_recv_sge = 1000;
      if (sometimes(5, ", no receive queue")) attributes.cap.max_recv_wr = 0;
      if (sometimes(5, ", too much inline")) attributes.cap.max_inline_data = 1 << 20;
      return made(ibv_create_qp(card_.pd, &attributes), ibv_destroy_qp);
    }
    const auto rights = static_cast<unsigned>(random_() % 32);
    call_ += "reg_mr with rights " + std::to_string(rights);
    return made(ibv_reg_mr(card_.pd, sometimes(6, ", unmapped") ? nullptr : memory_, 100, rights),
                ibv_dereg_mr);
  }

  // Only the status of a failed request is defined.
  std::string take_completions(End& end, ibv_cq* cq) {
    std::string text;
    for (ibv_wc done{}; ibv_poll_cq(cq, 1, &done) == 1;) {
      const bool sent = cq == end.send_cq;
      (sent ? end.sends : end.receives) = std::max((sent ? end.sends : end.receives) - 1, 0);
      text += std::string(" [") + name_of(&end) + (sent ? " send " : " receive ") +
              std::to_string(done.wr_id) + ' ' + ibv_wc_status_str(done.status);
      if (done.status == IBV_WC_SUCCESS) {
        text += ", opcode " + std::to_string(done.opcode);
        if (!sent) text += ", " + std::to_string(done.byte_len) + " bytes";
        if (!sent && (done.wc_flags & IBV_WC_WITH_IMM) != 0)
          text += ", immediate " + std::to_string(done.imm_data);
      }
      text += ']';
    }
    return text;
  }

  std::string take_events() {
    std::vector<std::string> events;
    for (ibv_async_event event{}; ibv_get_async_event(card_.context, &event) == 0;) {
      const bool of_qp = event.element.qp == near_->qp || event.element.qp == far_->qp;
      events.push_back(
          std::string(of_qp ? name_of(static_cast<End*>(event.element.qp->qp_context)) : "other") +
          ' ' + ibv_event_type_str(event.event_type));
      ibv_ack_async_event(&event);
    }
    ibv_cq* cq = nullptr;
    for (void* context = nullptr; ibv_get_cq_event(card_.channel, &cq, &context) == 0;) {
      events.push_back(
          std::string(cq == near_->send_cq || cq == near_->receive_cq ? "near" : "far") + " CQ");
      ibv_ack_cq_events(cq, 1);
    }
    std::ranges::sort(events);
    std::string text;
    for (const std::string& event : events) text += " [" + event + ']';
    return text;
  }

  void observe() {
    std::array<std::string, 4> completions;
    // The last pass comes after every send has completed, or can be taken never to.
    for (int waited_ms = 0, quiet = 0; waited_ms < 100 && quiet < 2; ++waited_ms) {
      usleep(1000);
      for (unsigned i = 0; i < completions.size(); ++i) {
        End& end = i < 2 ? *near_ : *far_;
        completions[i] += take_completions(end, i % 2 == 0 ? end.send_cq : end.receive_cq);
      }
      quiet = near_->sends + far_->sends == 0 ? quiet + 1 : 0;
    }
    const std::string all = completions[0] + completions[1] + completions[2] + completions[3];
    say(call_ + ", completions", all.empty() ? "none" : all.substr(1));
    say(call_ + ", states", states());
    const std::string events = take_events();
    say(call_ + ", events", events.empty() ? "none" : events.substr(1));
    // A failed request may leave part of its data, and a datagram starts with its own IP header.
    for (unsigned i = 0; i < kRegions && type_.value == IBV_QPT_UD; ++i)
      std::memset(memory_ + i * kRegionBytes, 0, 40);
    if (all.find("error") != std::string::npos) {
      for (std::size_t i = kOwn * kRegionBytes; i < kRegions * kRegionBytes; ++i)
        memory_[i] = static_cast<char>(i % 251);
    }
    say(call_ + ", memory",
        static_cast<long long>(std::hash<std::string_view>{}({memory_, kRegions * kRegionBytes})));
  }

  unsigned seed_;
  std::mt19937 random_;
  Named<ibv_qp_type> type_ = any_of<Named<ibv_qp_type>>(
      {{"RC", IBV_QPT_RC}, {"RC", IBV_QPT_RC}, {"UC", IBV_QPT_UC}, {"UD", IBV_QPT_UD}});
  Card card_;
  ibv_pd* other_pd_ = need(ibv_alloc_pd(card_.context), "ibv_alloc_pd");
  ibv_ah* ah_ = need(ibv_create_ah(card_.pd, &card_.address), "ibv_create_ah");
  ibv_mw* window_ = need(ibv_alloc_mw(card_.pd, IBV_MW_TYPE_1), "ibv_alloc_mw");
  std::uint32_t unbound_key_ = window_->rkey;
  ibv_srq* srq_ = nullptr;
  char* memory_ = new_pages(kRegions);
  std::array<ibv_mr*, kRegions> regions_{};
  std::array<End, 2> ends_{};
  End* near_ = nullptr;  // makes the call
  End* far_ = nullptr;
  std::uint64_t requests_ = 0;
  std::string call_;
};

}  // namespace

void walk(unsigned first_seed, unsigned episodes) {
  for (unsigned seed = first_seed; seed < first_seed + episodes; ++seed) Episode(seed).walk();
}

}  // namespace hblsim::test
