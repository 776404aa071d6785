#include "driver_shim/kernel/hbl/collective_ids.h"

#include <algorithm>

#include "driver_shim/kernel/base/refusal.h"
#include "formats/patcher.h"

namespace hblsim::kernel {

namespace hbl = formats::abi::hbl;

std::string_view wq_array_name(unsigned array) {
  return std::array{"generic", "scale-up", "scale-out"}.at(array);
}

void CollectiveIds::check_array(unsigned array, const hbl::WqArray& shape) const {
  const std::uint32_t ids = facts_.collective_ids(array).count;
  if (ids == 0) {
    refuse(EINVAL, "wq_arr_attr[{}] must be empty, as only Gaudi3 has collective QPs", array);
  }
  if (array == hbl::wq_array::kScaleUp && shape.max_num_of_wqs > ids) {
    refuse(EINVAL, "max_num_of_wqs {} of the scale-up array must be at most {}",
           shape.max_num_of_wqs, ids);
  }
  const auto found = shapes_.find(array);
  if (found == shapes_.end()) return;
  const hbl::WqArray& others = found->second;
  if (shape.max_num_of_wqs != others.max_num_of_wqs ||
      shape.max_num_of_wqes_in_wq != others.max_num_of_wqes_in_wq) {
    refuse(EINVAL,
           "the {} array has {} WQs of {} entries, but must have {} of {}, as on the ports set up "
           "before",
           wq_array_name(array), shape.max_num_of_wqs, shape.max_num_of_wqes_in_wq,
           others.max_num_of_wqs, others.max_num_of_wqes_in_wq);
  }
}

std::uint32_t CollectiveIds::reserve(unsigned array, std::uint64_t ports_mask) {
  IdRange ids = facts_.collective_ids(array);
  if (shapes_.contains(array)) ids.count = std::min(ids.count, shapes_.at(array).max_num_of_wqs);
  for (std::uint32_t id = ids.first; ids.contains(id); ++id) {
    if (reservations_.try_emplace(id, Reservation{ports_mask}).second) return id;
  }
  refuse(EBUSY,
         "all {} {} ids are reserved; an id is free again once its last QP has been destroyed and "
         "has drained",
         ids.count, wq_array_name(array));
}

Cleanup CollectiveIds::take(std::uint32_t port, std::uint32_t qpn) {
  const std::uint32_t offset = formats::patcher::qpn_on(port - 1, 0);
  const auto found = reservations_.find(qpn - offset);
  const std::uint64_t bit = std::uint64_t{1} << port;
  if (found == reservations_.end() || (found->second.ports_mask & bit) == 0) {
    refuse(
        EINVAL,
        "qp_num_hint {} is not reserved on port {}; give an id from hbldv_reserve_coll_qps, plus "
        "the port's coll_qps_offset of {}",
        qpn, port, offset);
  }
  if ((found->second.taken_mask & bit) != 0) {
    refuse(EINVAL,
           "qp_num_hint {} has been taken on port {} since it was reserved; reserve another id",
           qpn, port);
  }
  found->second.taken_mask |= bit;
  ++found->second.holders;
  return Cleanup([this, found] {
    if (--found->second.holders == 0) reservations_.erase(found);
  });
}

}  // namespace hblsim::kernel
