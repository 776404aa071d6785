/* For test programs in C: ends the program unless the condition holds. */
#pragma once

#include <errno.h>
#include <error.h>

#define CHECK(condition) \
  ((condition) ? (void)0 : error_at_line(1, errno, __FILE__, __LINE__, "%s", #condition))
