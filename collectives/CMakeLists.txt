# The schedules that hbl_perf and workloads share.
add_library(hblsim_collectives STATIC progress.cpp schedule.cpp)
hblsim_publish_headers(hblsim_collectives)
