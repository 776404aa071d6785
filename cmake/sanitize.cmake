# The `sanitize` preset, for Clang: sanitizers everywhere, and libFuzzer's counters in the simulator.

# What is loaded into other people's programs cannot bring a sanitizer's runtime along. So by
# default undefined behaviour is a trap, which needs none.
add_compile_options(-fsanitize=undefined -fsanitize-trap=undefined -fno-sanitize=vptr,function)
add_compile_definitions(_GLIBCXX_ASSERTIONS)
# Some sources choose their own optimisation level, which Clang's precompiled headers object to.
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:SHELL:-Xclang -fno-validate-pch>")

# Whatever links SystemC is the simulator or a test of it, and gets the runtimes and their reports.
set(runtimes -fsanitize=address,undefined -fno-sanitize-trap=undefined -fno-sanitize-recover=all
             -fno-sanitize=vptr,function)
list(JOIN runtimes " " runtimes)
target_compile_options(PkgConfig::SystemC INTERFACE "SHELL:${runtimes}")
target_link_options(PkgConfig::SystemC INTERFACE -fsanitize=address,undefined)

function(hblsim_finish_sanitizing)
  foreach(target hblsim_sim hblsim_kernel hblsim_host)
    target_compile_options(${target} PRIVATE -fsanitize=fuzzer-no-link)
  endforeach()
  # Verilator's tracing stores 64-bit values in an array of 32-bit words.
  target_compile_options(hblsim_verilated PUBLIC -fno-sanitize=alignment)
  # Clang leaves a call to this in Verilator's runtime.
  target_link_libraries(hblsim_verilated PUBLIC atomic)
endfunction()
cmake_language(DEFER CALL hblsim_finish_sanitizing)
