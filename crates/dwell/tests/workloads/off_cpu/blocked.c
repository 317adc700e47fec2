/* Two threads that deadlock, and a main thread that waits for one of them. It prints their ids. */
#include "truth.h"

static pthread_mutex_t locks[2] = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER};
static pthread_barrier_t holding;
static int tids[2];

FRAME void take_both(int first)
{
    tids[first] = gettid();
    pthread_mutex_lock(&locks[first]);
    pthread_barrier_wait(&holding);
    pthread_mutex_lock(&locks[!first]);
    KEEP_FRAME();
}

FRAME void *forwards(void *unused)
{
    take_both(0);
    return NULL;
}

FRAME void *backwards(void *unused)
{
    take_both(1);
    return NULL;
}

int main(void)
{
    pthread_t threads[2];
    pthread_barrier_init(&holding, NULL, 3);
    pthread_create(&threads[0], NULL, forwards, NULL);
    pthread_create(&threads[1], NULL, backwards, NULL);
    pthread_barrier_wait(&holding);
    dprintf(1, "%d %d %d\n", gettid(), tids[0], tids[1]);
    pthread_join(threads[0], NULL);
    return 0;
}
