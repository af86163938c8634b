// One rank is killed during a loop of 4 MiB all-reduces, and Open MPI's survivors shrink the group.
// Each prints "recovered MILLISECONDS", from the kill to its first finished all-reduce.
// benchmarks/recover builds and runs it. Usage: mpi_recover VICTIM
#include <mpi.h>
#include <mpi-ext.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { COUNT = 1 << 20, SECOND = 1000000000, LIFETIME = SECOND / 10 * 3 };
static float in[COUNT], out[COUNT];

static int64_t now(void) {
  struct timespec t;
  clock_gettime(CLOCK_MONOTONIC, &t);
  return t.tv_sec * SECOND + t.tv_nsec;
}

int main(int argc, char **argv) {
  int rank, size;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  int victim = atoi(argv[1]);
  for (int i = 0; i < COUNT; i++) in[i] = 1;
  MPI_Barrier(MPI_COMM_WORLD);
  int64_t death = now() + LIFETIME;
  MPI_Bcast(&death, 1, MPI_INT64_T, victim, MPI_COMM_WORLD);
  if (rank == victim) {
    timer_t timer;
    timer_create(CLOCK_MONOTONIC, &(struct sigevent){.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL}, &timer);
    timer_settime(timer, TIMER_ABSTIME, &(struct itimerspec){.it_value = {death / SECOND, death % SECOND}}, NULL);
  }
  while (MPI_Allreduce(in, out, COUNT, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD) == MPI_SUCCESS) {}
  MPI_Comm survivors;
  MPIX_Comm_revoke(MPI_COMM_WORLD);
  MPIX_Comm_shrink(MPI_COMM_WORLD, &survivors);
  if (MPI_Allreduce(in, out, 4, MPI_FLOAT, MPI_SUM, survivors) == MPI_SUCCESS && out[0] == size - 1)
    printf("recovered %.3f\n", (now() - death) / 1e6);
  fflush(stdout);
  MPI_Finalize();
}
