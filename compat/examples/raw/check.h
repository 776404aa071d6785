// Release 0.1 had this header here.
#pragma once

#include "hbl_perf/lib/check.h"
