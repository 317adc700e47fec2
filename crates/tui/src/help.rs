//! The keys of each view.

pub const HINT: &str =
    "? help   Enter open   a annotate   g flame graph   / search   t thread   d library   q quit";

pub const KEYS: &str = "\
Everywhere
  Up Down PgUp PgDn Space Home End   Move         < >   Move sideways
  Esc Left   Go back, or undo a search or a zoom  q     Go back, or quit
  /          Search                               ? h   This help

Table
  Tab Shift-Tab   Show another event              a     Annotate the row's function
  Enter Right +   Open or close callers, callees  g     Show the flame graph
  e               The same, all the way down      t     Zoom to the row's thread
  E C             Open or close all               d k   Zoom to its library, or the kernel
  f z             In top: freeze; show only the latest interval

Flame graph
  Arrows   Move         Enter   Zoom

Code
  H Tab Shift-Tab   The hottest instruction, the next, the last    Enter   Follow a jump
  s   Source on or off     t   Percent, period or samples          n       The next match
  p   Percent of the function or of all                            b       Of periods or samples";
