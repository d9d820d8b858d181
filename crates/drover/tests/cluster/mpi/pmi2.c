/* Uses the PMI-2 client library, as Intel MPI and MVAPICH do. */
#include <slurm/pmi2.h>
#include <stdio.h>
#include <stdlib.h>

#define MUST(call) if ((call) != PMI2_SUCCESS) return fprintf(stderr, "failed: %s\n", #call), 1

int main(void) {
    int spawned, size, rank, application, length, found;
    char job[256], key[64], next[1024], first[1024], mapping[1024], port[1024];
    MUST(PMI2_Init(&spawned, &size, &rank, &application));
    MUST(PMI2_Job_GetId(job, sizeof job));
    sprintf(key, "k%d", rank);
    MUST(PMI2_KVS_Put(key, getenv("SLURMD_NODENAME")));
    if (rank == 0) MUST(PMI2_Nameserv_publish("service", NULL, "port"));
    MUST(PMI2_KVS_Fence());
    sprintf(key, "k%d", (rank + 1) % size);
    MUST(PMI2_KVS_Get(job, PMI2_ID_NULL, key, next, sizeof next, &length));
    if (!atoi(getenv("SLURM_LOCALID"))) MUST(PMI2_Info_PutNodeAttr("first", getenv("SLURM_PROCID")));
    MUST(PMI2_Info_GetNodeAttr("first", first, sizeof first, &found, 1));
    MUST(PMI2_Info_GetJobAttr("PMI_process_mapping", mapping, sizeof mapping, &found));
    MUST(PMI2_Nameserv_lookup("service", NULL, port, sizeof port));
    printf("%d/%d %s %s %s %s\n", rank, size, next, first, mapping, port);
    MUST(PMI2_Finalize());
    return 0;
}
