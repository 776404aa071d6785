// Ten all-reduces of 4 KiB, so nearly all of a run is MPI's own start and end.
#include <mpi.h>
#include <stdio.h>

enum { kCount = 4096 / sizeof(int), kRounds = 10 };

int main(int argc, char** argv) {
  int rank = 0;
  int ranks = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);

  static int mine[kCount];
  static int sums[kCount];
  int wrong = 0;
  for (int round = 0; round < kRounds; ++round) {
    for (int i = 0; i < kCount; ++i) mine[i] = rank + round + i;
    MPI_Allreduce(mine, sums, kCount, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    for (int i = 0; i < kCount; ++i)
      wrong += sums[i] != ranks * (ranks - 1) / 2 + ranks * (round + i);
  }
  if (rank == 0 || wrong != 0) printf("%d ranks, %d wrong\n", ranks, wrong);
  MPI_Finalize();
  return wrong != 0;
}
