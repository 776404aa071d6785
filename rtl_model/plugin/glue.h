// Fills in the plug-in's table for a Verilated model. verilate.cmake writes the source that uses
// it.
#pragma once

#include <verilated.h>
#include <verilated_vcd_c.h>
#if VM_COVERAGE
#include <verilated_cov.h>
#endif

#include <memory>
#include <string>
#include <vector>

#include "abi.h"
#include "runtime.h"

namespace hblsim::rtl {

template <class Model, std::vector<void*> (*list_storage)(Model&)>
class Glue : private VerilatedVcdFile {
 public:
  template <uint32_t kCount>
  static constexpr hblsim_rtl_plugin plugin(const hblsim_rtl_port (&ports)[kCount]) {
    return {
      HBLSIM_RTL_ABI_VERSION, kCount, ports, []() -> void* { return new Glue(0); },
          [](void* self) { delete &enter(self); },
          [](void* self, uint32_t port) { return enter(self).storage_[port]; },
          [](void* self, uint64_t time_ps) { return enter(self).eval(time_ps); },
          [](void* self, hblsim_rtl_text_sink sink, void* context) {
            enter(self).trace(sink, context);
          },
#if VM_COVERAGE
          [](void* self, const char* path) { enter(self).context_.coveragep()->write(path); },
#else
          nullptr,
#endif
          [](uint32_t seed) -> void* { return new Glue(seed); }
    };
  }

 private:
  explicit Glue(uint32_t seed) {
    Verilated::threadContextp(&context_);
    if (seed != 0) {
      context_.randReset(2);
      context_.randSeed(static_cast<int>(seed >> 1 | 1));
    }
    context_.threads(1);
    context_.traceEverOn(true);
    model_ = std::make_unique<Model>(&context_, "");
    storage_ = list_storage(*model_);
  }
  ~Glue() override {
    sink_ = nullptr;
    model_->final();
    runtime::failure.clear();
  }

  static Glue& enter(void* self) {
    Glue& glue = *static_cast<Glue*>(self);
    Verilated::threadContextp(&glue.context_);
    return glue;
  }

  const char* eval(uint64_t time_ps) {
    runtime::failure.clear();
    context_.time(time_ps);
    model_->eval();
    return runtime::failure.empty() ? nullptr : runtime::failure.c_str();
  }

  void trace(hblsim_rtl_text_sink sink, void* context) {
    sink_ = sink;
    sink_context_ = context;
    if (!vcd_) {
      vcd_ = std::make_unique<VerilatedVcdC>(static_cast<VerilatedVcdFile*>(this));
      model_->trace(vcd_.get(), 99);
      vcd_->open("unused");
    }
    vcd_->dump(++dumps_);
    vcd_->flush();
  }

  bool open(const std::string& /*name*/) override { return true; }
  void close() override {}
  ssize_t write(const char* text, ssize_t size) override {
    if (sink_ != nullptr) sink_(sink_context_, text, size);
    return size;
  }

  hblsim_rtl_text_sink sink_ = nullptr;
  void* sink_context_ = nullptr;
  uint64_t dumps_ = 0;
  VerilatedContext context_;
  std::unique_ptr<Model> model_;
  std::vector<void*> storage_;
  std::unique_ptr<VerilatedVcdC> vcd_;
};

}  // namespace hblsim::rtl
