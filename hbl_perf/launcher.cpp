// What is installed as bin/hbl_perf. A search path built into the program would put hblsim's libhbl
// before the system's, so this adds that path only where the loader finds no libhbl at all.
#include <dlfcn.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <string>

int main(int /*argc*/, char** argv) {
  const auto prefix = std::filesystem::read_symlink("/proc/self/exe").parent_path().parent_path();
  const std::string folder = prefix / "lib/hblsim";
  if (dlopen("libhbl.so.1", RTLD_LAZY) == nullptr) {
    const char* old = std::getenv("LD_LIBRARY_PATH");
    const std::string path = old != nullptr && *old != '\0' ? old + (":" + folder) : folder;
    setenv("LD_LIBRARY_PATH", path.c_str(), 1);
  }
  const std::string program = folder + "/hbl_perf";
  execv(program.c_str(), argv);
  std::perror(program.c_str());
  return 127;
}
