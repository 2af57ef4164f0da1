; In place of placement_linux.ll on systems without thread affinity, whose scheduler has to decide.

define internal void @note_caller_core() { ret void }
define internal void @steer_away(i64 %index, i64 %thread) { ret void }
define internal void @restore_cores(i64 %index) { ret void }
define internal void @leave_caller_core(i64 %index) { ret void }
