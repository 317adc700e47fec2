/* Counts a child's waits that reach a threshold, given in nanoseconds. */
#include "truth.h"

/* How far two measures of one wait may differ: the switch itself takes time. */
enum { SLACK_NS = 20000 };

static long threshold;
static struct bounds *reaching;

static void work(void)
{
    static const long lengths[] = {1, 300, 1, 3000, 300, 1, 20000, 70000};
    struct mark last = mark();
    long first_switches = last.switches;
    for (int i = 0; i < 40; i++) {
        nap(lengths[i % 8]);
        struct mark now = mark();
        long waits = now.switches - last.switches, time = now.off_cpu - last.off_cpu;
        last = now;
        if (threshold == 0) {
            reaching->least += waits;
            reaching->most += waits;
        } else if (waits > 0) {
            /* The longest of several waits is at least their mean. */
            long fitting = (time + waits * SLACK_NS) / threshold;
            reaching->least += time / waits >= threshold + SLACK_NS;
            reaching->most += fitting < waits ? fitting : waits;
        }
    }
    /* The parent adds every switch, so that those outside the loop may count. */
    reaching->most -= last.switches - first_switches;
}

int main(int count, char **arguments)
{
    threshold = atol(arguments[1]);
    reaching = mmap(NULL, sizeof *reaching, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    struct life *child = start_child(work);
    reaching->most += join_child(child);
    tell("count", child->tid, *reaching);
    return 0;
}
