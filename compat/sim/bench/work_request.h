// The path that release 0.1 documents.
#pragma once

#include "testbench/driver/work_request.h"
