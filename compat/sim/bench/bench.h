// The path that release 0.1 documents.
#pragma once

#include "sim/core/alarm.h"
#include "testbench/driver/bench.h"
