// The path that release 0.1 documents.
#pragma once

#include "sim/probes/probe.h"
