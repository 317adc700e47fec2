#!/bin/busybox sh
# shellcheck shell=dash
# The first process of a virtual machine. It runs each job, and writes all that they print to the second serial port.
[ $$ = 1 ] || exit 1 # It ends by switching the machine off.
/bin/busybox --install -s /bin
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs dev /dev
exec </dev/null >/dev/ttyS1 2>&1
cd /tmp || exit

job() {
  echo "=== $1"
  sh -ec "$2" || echo "FAILED with $?"
}
stacks='dwell script -F period,event,ip,sym'

job release 'uname -r'
job off-cpu "dwell record --off-cpu -e dummy -- sleeps; $stacks"
job threshold 'dwell record -q --off-cpu --off-cpu-thresh 900us -e dummy -- sleeps; dwell script -G -F time,period'
job why 'dwell why -o why.data -- sleeps >/dev/null; dwell why -i why.data --json'
job stat 'dwell stat -x, -e duration_time,user_time,system_time -- burn 2 400; cat used'
job trace 'dwell trace -s --bpf-summary -- sleeps'
# Under emulation the default clock strays from the workload's by milliseconds.
job syscalls "dwell trace record -q -k mono --call-graph dwarf -- sleeps
  dwell inject -t -i perf.data -o merged; $stacks -i merged"
job sleeps "dwell record -q -a -g -e sched:sched_stat_sleep,sched:sched_switch -- sleeps
  dwell inject -s -i perf.data -o merged; $stacks -i merged --comms sleeps"
job statistics 'dwell script -G -F trace'
job unprivileged 'su nobody -c "dwell why --json -- sleeps 2>/dev/null"'
job no-btf 'mount -t tmpfs none /sys/kernel/btf; dwell record --off-cpu -e dummy -- sleeps; dwell script -G -F period,event'
job no-btf-trace 'dwell trace -s -- sleeps; dwell trace -e openat -- cat /etc/passwd'
job inherited "! dwell record -e '{cpu-clock,page-faults}:S' -- true"
echo '=== end'
poweroff -f
