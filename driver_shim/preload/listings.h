// Lists the fake folders in order of name. The real file system under them has an order of its
// own, which would decide the card that a program takes for the first.
#pragma once

#include <dirent.h>

namespace hblsim::preload {

void list_in_order(DIR* folder);

}  // namespace hblsim::preload
