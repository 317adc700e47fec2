// A function for a machine that the tests don't run on.
.globl _start
.type _start, %function
_start:
  mov x1, #0
.Lagain:
  add x1, x1, x0
  ldr x2, [x0, #8]
  subs x0, x0, #1
  b.ne .Lagain
  bl helper
  ret
.size _start, . - _start

.type helper, %function
helper:
  ret
.size helper, . - helper
