// The device of device_test.cpp, as its guests see it.
#pragma once

// Pages, by offset.
enum { kMemoryPage = 0, kIndexPage = 0x1000, kRegisterPage = 0x2000 };

enum {
  kBumpIndexAfter = 1,  // adds one to the index page's first word, `argument` ns from now
  kFillAfter1Ms,        // sets the kFillBytes at `argument` to 0xab, 1 ms from now
  kOpenEvents,          // writes a new descriptor to `argument`; it has one event each millisecond
  kNoteCallSite,
};

enum { kFillBytes = 300000, kReleaseMs = 2000 };
