// Prints "passed SIZE MICROSECONDS": when this rank left its first barrier, since the epoch.
#include <mpi.h>
#include <stdio.h>
#include <time.h>

int main(int argc, char **argv) {
  int size;
  struct timespec passed;
  MPI_Init(&argc, &argv);
  MPI_Barrier(MPI_COMM_WORLD);
  clock_gettime(CLOCK_REALTIME, &passed);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  printf("passed %d %lld\n", size, passed.tv_sec * 1000000LL + passed.tv_nsec / 1000);
  return MPI_Finalize();
}
