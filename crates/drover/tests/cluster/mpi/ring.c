/* Rank 0 prints how many ranks share each rank's node, after a message has gone round them all.
 * Arguments make the last rank misbehave: "abort STATUS", "exit STATUS" or "crash".
 * With "appnum", it prints each rank's component instead.
 * With "linger", every rank stays until it is killed. */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char **argv) {
    int rank, size, left, neighbours, all[64];
    MPI_Comm node;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_size(node, &neighbours);
    int before = (rank + size - 1) % size;
    MPI_Sendrecv(&rank, 1, MPI_INT, (rank + 1) % size, 0, &left, 1, MPI_INT, before, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    if (left != before) return 99;
    const char *act = argc > 1 ? argv[1] : "";
    int *shown = &neighbours, found;
    if (!strcmp(act, "appnum")) MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_APPNUM, &shown, &found);
    MPI_Gather(shown, 1, MPI_INT, all, 1, MPI_INT, 0, MPI_COMM_WORLD);
    for (int i = 0; rank == 0 && i < size; i++) printf("%d%s", all[i], i == size - 1 ? "\n" : " ");
    fflush(stdout);
    MPI_Barrier(MPI_COMM_WORLD);

    while (!strcmp(act, "linger")) pause();
    if (rank == size - 1) {
        if (!strcmp(act, "abort")) MPI_Abort(MPI_COMM_WORLD, atoi(argv[2]));
        if (!strcmp(act, "exit")) exit(atoi(argv[2]));
        if (!strcmp(act, "crash")) raise(SIGKILL);
    }
    /* In place of a wait for the last rank, which some transports would break off by themselves. */
    while (!strcmp(act, "abort") || !strcmp(act, "exit") || !strcmp(act, "crash")) pause();
    return MPI_Finalize();
}
