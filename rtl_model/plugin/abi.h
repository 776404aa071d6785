// What an RTL plug-in exports. HblsimRtl.cmake makes one from SystemVerilog, but any simulator that
// can fill in this table will do.
#pragma once

#include <stddef.h>
#include <stdint.h>

// Tables of every earlier version load too.
#define HBLSIM_RTL_ABI_VERSION 2
// The exported symbol: `const struct hblsim_rtl_plugin* hblsim_rtl_entry(void)`, with C linkage.
#define HBLSIM_RTL_ENTRY_NAME "hblsim_rtl_entry"

struct hblsim_rtl_port {
  const char* name;
  uint32_t width;
  uint32_t is_input;
};

typedef void (*hblsim_rtl_text_sink)(void* context, const char* text, size_t size);

struct hblsim_rtl_plugin {
  uint32_t abi_version;
  uint32_t port_count;
  const struct hblsim_rtl_port* ports;

  void* (*create)(void);
  void (*destroy)(void* instance);
  // Where a port's value lives: an integer of 1, 2, 4 or 8 bytes, whichever is the least that holds
  // it, or beyond 64 bits an array of 32-bit words, lowest first.
  void* (*storage)(void* instance, uint32_t port);
  // Settles the logic after inputs have changed. Returns null, or what an assertion had to say.
  const char* (*eval)(void* instance, uint64_t time_ps);
  // Gives, as VCD text, what has changed since the last call; the first call starts with the
  // header, in which the top module is a scope within a scope. Time stamps are ignored. May be
  // null.
  void (*trace)(void* instance, hblsim_rtl_text_sink sink, void* context);
  // Writes a Verilator coverage file. May be null.
  void (*write_coverage)(void* instance, const char* path);

  // Since version 2. As create(), with every register and memory at a random value that depends
  // only on `seed`, which is not 0. May be null.
  void* (*create_random)(uint32_t seed);
};
