// The shim and the host against a mock kernel, whose every store, event and delay is known.
#include <gmock/gmock.h>
#include <linux/capability.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>
#include <list>

#include "driver_shim/host/host.h"
#include "driver_shim/kernel/file_tree.h"
#include "sim/core/timed_event.h"
#include "tests/driver_shim/shim/guest/mock_device.h"
#include "tests/support/command.h"

namespace hblsim::host {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;

template <class Value>
std::span<const std::uint8_t> bytes_of(const Value& value) {
  return {reinterpret_cast<const std::uint8_t*>(&value), sizeof value};
}

struct Store {
  std::uint64_t address;
  std::uint64_t value;
  Time at;
};

class MockSystem final : public kernel::System {
 public:
  MockSystem() {
    const auto nodes = tree_.root().shared("dev").folder("accel");
    nodes.device("accel0", makedev(261, 0));
    nodes.device("accel_controlD0", makedev(261, 1));
    EXPECT_EQ(ftruncate(memory_, kRegisterPage), 0);
  }

  const kernel::FileTree& tree() const override { return tree_; }
  int open(kernel::Process& caller, std::string_view path, int flags,
           std::shared_ptr<kernel::File>& result) override;
  int memory_fd() const override { return memory_; }
  Time drain_time() const override { return {}; }

  void store(std::uint64_t address, std::span<const std::uint8_t> from, Time at) override {
    stores.push_back({address, 0, at});
    std::memcpy(&stores.back().value, from.data(), from.size());
  }

  void load(std::uint64_t address, std::span<std::uint8_t> into) override {
    for (const Store& store : stores) {
      if (store.address == address) std::memcpy(into.data(), &store.value, into.size());
    }
  }

  void after(Time delay, std::function<void()> action) {
    alarms_.emplace_back(std::move(action)).schedule_by(now() + delay);
  }

  void bump_index() {
    ++index_;
    EXPECT_EQ(pwrite(memory_, &index_, sizeof index_, kIndexPage), 4);
    on_memory_written(kIndexPage, sizeof index_);
  }

  std::vector<Store> stores;
  int open_files = 0;
  std::string call_site;
  std::uint64_t call_line = 0;

 private:
  test::Scratch scratch_;
  kernel::FileTree tree_{scratch_ / ""};
  int memory_ = memfd_create("mock", MFD_CLOEXEC);
  std::uint32_t index_ = 0;
  std::list<TimedEvent> alarms_;
};

class MockFile final : public kernel::File {
 public:
  MockFile(MockSystem& system, std::string_view path) : system_(system), path_(path) {
    ++system_.open_files;
  }

  std::string path() const override { return path_; }
  bool readable() const override { return events_read_ < events_; }

  int ioctl(kernel::Process& caller, std::uint32_t request, std::uint64_t argument) override {
    if (request == kBumpIndexAfter) {
      system_.after(std::chrono::nanoseconds{argument},
                    [&system = system_] { system.bump_index(); });
    } else if (request == kFillAfter1Ms) {
      if (!caller.writable(argument, kFillBytes)) return EFAULT;
      system_.after(1ms, [&system = system_, owner = caller.shared_from_this(), argument] {
        const std::vector<std::uint8_t> fill(kFillBytes, 0xab);
        std::vector<std::uint8_t> read_back(kFillBytes);
        EXPECT_TRUE(owner->write(argument, fill) && owner->read(argument, read_back));
        EXPECT_TRUE(read_back == fill);
        system.on_pinned_memory_written(*owner);
      });
    } else if (request == kOpenEvents) {
      const auto file = std::make_shared<MockFile>(system_, "anon_inode:[events]");
      for (int i = 1; i <= 5; ++i) system_.after(i * 1ms, [file] { file->add_event(); });
      const int fd = caller.install(file);
      EXPECT_EQ(caller.file(fd), file);
      EXPECT_EQ(caller.file(STDIN_FILENO), nullptr);
      caller.write(argument, bytes_of(fd));
    } else {
      system_.call_site = caller.call_site();
      system_.call_line = argument;
    }
    return 0;
  }

  int mmap(kernel::Process& /*caller*/, std::uint64_t offset, std::uint64_t /*bytes*/,
           int /*flags*/, kernel::Mapping& result) override {
    using Kind = kernel::Mapping::Kind;
    result = {offset == kRegisterPage ? Kind::kRegisters : Kind::kIndex, offset};
    return 0;
  }

  int read(kernel::Process& caller, std::uint64_t address, std::uint64_t /*bytes*/,
           std::uint64_t& bytes_read) override {
    if (!readable()) return EAGAIN;
    bytes_read = sizeof events_read_;
    return caller.write(address, bytes_of(++events_read_)) ? 0 : EFAULT;
  }

  void release(std::function<void()> done) override {
    const bool slow = path_ == "/dev/accel/accel0";
    system_.after(slow ? kReleaseMs * 1ms : 0ms, [&system = system_, done = std::move(done)] {
      --system.open_files;
      done();
    });
  }

 private:
  void add_event() {
    ++events_;
    on_readiness();
  }

  MockSystem& system_;
  std::string path_;
  std::uint64_t events_ = 0;
  std::uint64_t events_read_ = 0;
};

int MockSystem::open(kernel::Process& /*caller*/, std::string_view path, int /*flags*/,
                     std::shared_ptr<kernel::File>& result) {
  result = std::make_shared<MockFile>(*this, path);
  return 0;
}

class MockDevice : public testing::Test {
 protected:
  Result run(const std::string& name, Launch launch = {}) {
    const std::string guest = test::build_dir() / "tests/bin/shim_guest";
    launch.programs = {{{"sh", "-c", R"(exec "$0" "$1" 2>"$2")", guest, name, scratch_ / "err"}}};
    launch.preload = test::build_dir() / "lib/libhblsim_preload.so";
    Result result = Host(system_, params_, log_).run(launch);
    EXPECT_EQ(system_.open_files, 0);
    return result;
  }

  Result pass(const std::string& name) {
    Result result = run(name);
    EXPECT_EQ(result.status, 0) << errors() << logged_;
    EXPECT_THAT(result.reasons, testing::IsEmpty());
    return result;
  }

  std::string errors() const { return test::read_file(scratch_ / "err"); }

  test::Scratch scratch_;
  MockSystem system_;
  Params params_;
  std::string logged_;
  Log log_{[this](std::string_view line) { logged_ += line; }};
};

TEST_F(MockDevice, EveryFormOfStoreArrivesOnceAndInOrder) {
  params_.store = 70ns;
  pass("mock_every_form_of_store");
  ASSERT_EQ(system_.stores.size(), 11U);
  for (std::uint64_t i = 0; i < system_.stores.size(); ++i) {
    EXPECT_EQ(system_.stores[i].address, kRegisterPage + 8 * i);
    EXPECT_EQ(system_.stores[i].value, i + 1);
  }
  EXPECT_EQ(system_.stores[10].at - system_.stores[4].at, 6 * params_.store);
}

TEST_F(MockDevice, FourThreadsWithSignalsBlockedLoseNoStore) {
  EXPECT_EQ(pass("mock_stores_from_four_threads").traps, 10'000U);
  std::array<std::uint64_t, 4> next{};
  for (const Store& store : system_.stores) {
    ASSERT_EQ(store.value, next.at((store.address - kRegisterPage) / 8)++);
  }
  EXPECT_THAT(next, testing::Each(2500U));
}

// Its deadline reaches a millisecond in ten steps.
TEST_F(MockDevice, AnIdlePollerParks) { EXPECT_LT(pass("mock_poll_of_an_index").traps, 120U); }

TEST_F(MockDevice, EveryFormOfLoadReadsTheIndexPage) { pass("mock_every_form_of_load"); }
TEST_F(MockDevice, LibcMayBeWhatKeepsReadingIt) { pass("mock_index_read_by_libc"); }
TEST_F(MockDevice, APollerWithEntriesToTakeDoesNotPark) { pass("mock_one_entry_for_each_read"); }
TEST_F(MockDevice, ASpinnerWakesWhenItsBufferIsWritten) { pass("mock_spin_on_a_buffer"); }
TEST_F(MockDevice, EventsWakeReadPollSelectAndEpoll) { pass("mock_event_descriptor"); }
TEST_F(MockDevice, OnlyTheLastCloseWaitsForTheRelease) { pass("mock_last_close_waits"); }
TEST_F(MockDevice, DeathReleasesFilesBeforeTheNextOpen) { pass("mock_death_releases_the_file"); }

TEST_F(MockDevice, ForkAndExecKeepFilesAndMappings) {
  pass("mock_fork_and_exec_keep_the_file");
  EXPECT_EQ(system_.stores.size(), 1U);
}

TEST_F(MockDevice, AMappingBeyondTheLastTrappedPageFailsWithEnomem) {
  pass("mock_too_many_trapped_pages");
  EXPECT_EQ(system_.stores.size(), 1U);
}

TEST_F(MockDevice, DmaWorksWhenDirectAccessIsRefused) {
  // Root could read any process, so this one gives that up.
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, 2> capabilities{};
  ASSERT_EQ(syscall(SYS_capget, &header, capabilities.data()), 0);
  capabilities[0].effective &= ~(1U << CAP_SYS_PTRACE);
  ASSERT_EQ(syscall(SYS_capset, &header, capabilities.data()), 0);
  pass("mock_undumpable_process");
  EXPECT_THAT(logged_, HasSubstr("refuses direct access"));
}

TEST_F(MockDevice, AStoreToAnUnmappedPageIsTheProgramsOwnFault) {
  EXPECT_EQ(run("mock_unmapped_page_faults").status, 128 + SIGSEGV);
  EXPECT_TRUE(system_.stores.empty());
}

TEST_F(MockDevice, AnInstructionThatCannotBeEmulatedIsNamed) {
  EXPECT_EQ(run("mock_unknown_instruction").status, 128 + SIGABRT);
  EXPECT_THAT(errors(), HasSubstr("cannot emulate the instruction at"));
  EXPECT_THAT(errors(), HasSubstr("push (bytes ff "));
}

TEST_F(MockDevice, AStoreTooNarrowForARegisterIsNamed) {
  EXPECT_EQ(run("mock_narrow_store").status, 128 + SIGABRT);
  EXPECT_THAT(errors(), HasSubstr("registers take 4 or 8"));
}

TEST_F(MockDevice, TheCallSiteGivesFunctionFileAndLine) {
  pass("mock_call_site");
  EXPECT_THAT(system_.call_site,
              testing::StartsWith(fmt::format("mock_call_site (device.c:{})", system_.call_line)));
}

TEST_F(MockDevice, ATimeoutSaysWhatThreadsAndModelWaitFor) {
  const auto describe = [] { return std::vector<std::string>{"QP 7 waits for an ACK"}; };
  const Launch launch{.timeout = 50ms, .describe_model = describe};
  EXPECT_EQ(run("mock_poll_of_an_index", launch).status, kTimedOut);
  EXPECT_THAT(logged_, HasSubstr("rank 0 (shim_guest) waits in a poll of a queue index"));
  EXPECT_THAT(logged_, HasSubstr("QP 7 waits for an ACK"));
}

}  // namespace
}  // namespace hblsim::host
