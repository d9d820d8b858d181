/* For four ranks. The even ones swap 3 MiB through a barrier of their own; the odd ones fetch each
 * other's value with no barrier at all. */
#include <pmix.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MUST(call) if ((call) != PMIX_SUCCESS) return fprintf(stderr, "failed: %s\n", #call), 1
#define BULK (3 << 20)

int main(void) {
    pmix_proc_t me, other, evens[2];
    pmix_value_t *got, *bulk, value = {.type = PMIX_STRING, .data.string = getenv("SLURMD_NODENAME")};
    MUST(PMIx_Init(&me, NULL, 0));
    MUST(PMIx_Put(PMIX_GLOBAL, "node", &value));
    char *bytes = malloc(BULK);
    for (int i = 0; i < BULK; i++) bytes[i] = rand();
    value = (pmix_value_t){.type = PMIX_BYTE_OBJECT, .data.bo = {bytes, BULK}};
    if (me.rank % 2 == 0) MUST(PMIx_Put(PMIX_GLOBAL, "bulk", &value));
    MUST(PMIx_Commit());
    if (me.rank % 2 == 0) {
        pmix_info_t collect = {.key = PMIX_COLLECT_DATA, .value = {.type = PMIX_BOOL, .data.flag = true}};
        evens[0] = evens[1] = other = me;
        evens[0].rank = 0, evens[1].rank = 2, other.rank = 2 - me.rank;
        MUST(PMIx_Fence(evens, 2, &collect, 1));
        MUST(PMIx_Get(&other, "bulk", NULL, 0, &bulk));
        if (bulk->data.bo.size != BULK || memcmp(bulk->data.bo.bytes, bytes, BULK)) return 99;
    }
    other = me;
    other.rank = (me.rank + 2) % 4;
    MUST(PMIx_Get(&other, "node", NULL, 0, &got));
    printf("%d %s\n", me.rank, got->data.string);
    MUST(PMIx_Fence(NULL, 0, NULL, 0));
    MUST(PMIx_Finalize(NULL, 0));
    return 0;
}
