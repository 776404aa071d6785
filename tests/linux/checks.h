// A program that asks its kernel many questions, and prints each answer as "name: answer". It holds
// no expected values: the same binary runs on Linux and under hblsim, and the outputs are compared.
#pragma once

#include <infiniband/verbs.h>

#include <cerrno>
#include <cstdint>
#include <string>

namespace hblsim::test {

inline constexpr std::size_t kPage = 4096;
inline constexpr int kWritable = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE;

void say(const std::string& name, const std::string& answer);
void say(const std::string& name, long long answer);

// "ok", or the errno's name, for each way that a call has of failing.
std::string code(int error);
inline std::string result(long value) { return code(value < 0 ? errno : 0); }
inline std::string made(const void* object) { return code(object == nullptr ? errno : 0); }

// Also destroys the object, if there is one.
template <class T, class Destroy>
std::string made(T* object, Destroy destroy) {
  std::string answer = made(object);
  if (object != nullptr) destroy(object);
  return answer;
}

std::string octal(unsigned value);

// Ends the program if a step that only prepares a check fails.
void require(bool done, const char* step);
template <class T>
T* need(T* object, const char* step) {
  require(object != nullptr, step);
  return object;
}

char* new_pages(std::size_t count);
ibv_context* open_card();

// A context on hbl_0 with one of each common object, and two QPs that are connected to each other.
struct Card {
  Card();
  ~Card();
  Card(const Card&) = delete;
  Card& operator=(const Card&) = delete;

  ibv_qp_init_attr qp_attributes(ibv_qp_type type = IBV_QPT_RC) const;
  ibv_qp* new_qp(ibv_qp_type type = IBV_QPT_RC) const;
  // Valid attributes for every move up to RTS.
  ibv_qp_attr path_to(const ibv_qp* peer, ibv_qp_state state) const;
  // From RESET.
  void advance(ibv_qp* qp, const ibv_qp* peer, ibv_qp_state state) const;
  // Moves 8 bytes between the start of `buffer` and `remote`, and waits for the completion.
  ibv_wc_status transfer(ibv_wr_opcode opcode, const void* remote, std::uint32_t rkey,
                         unsigned flags = 0) const;
  ibv_wc_status await() const;

  ibv_context* context = open_card();
  ibv_device_attr limits{};
  ibv_ah_attr address{};  // port 1's own
  char* buffer = new_pages(1);
  ibv_pd* pd;
  ibv_mr* mr;
  ibv_comp_channel* channel;
  ibv_cq* cq;
  ibv_qp* requester;
  ibv_qp* responder;
};

// What an RC QP's move to INIT, RTR or RTS requires.
int mask_for(ibv_qp_state state);

void check_objects();
void check_qp_states();
void check_ioctls();
void check_cm_commands();
void check_cm_addresses();
void check_cm_connections();
void check_descriptors();
void check_memory();
// `pci_function` is the folder of a PCI Express device, since Soft-RoCE has none of its own.
void check_trees(const std::string& pci_function);
void check_paths();

void walk(unsigned first_seed, unsigned episodes);

}  // namespace hblsim::test
