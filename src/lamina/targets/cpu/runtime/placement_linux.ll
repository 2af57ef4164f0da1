; Keeps workers off the caller's core. Linux tends to wake a thread on its waker's core, above all
; in a virtual machine, and can leave the two there for many milliseconds beside an idle core.
; Nothing stays pinned: a worker's affinity is narrowed only until it runs again.

; A cpu_set_t, of 1024 bits. With more cores than that the calls fail, and nothing is steered.
%cores = type [16 x i64]

@caller_core = internal global i32 -1, align 128
@allowed_cores = internal global [1024 x %cores] zeroinitializer, align 128

declare i32 @sched_getcpu()
declare i64 @pthread_self()
declare i32 @pthread_getaffinity_np(i64, i64, ptr)
declare i32 @pthread_setaffinity_np(i64, i64, ptr)
declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)

; Stores only a change, so that the cache line stays shared with the workers.
define internal void @note_caller_core() {
entry:
  %core = call i32 @sched_getcpu()
  %noted = load atomic i32, ptr @caller_core monotonic, align 4
  %moved = icmp ne i32 %core, %noted
  br i1 %moved, label %note, label %done
note:
  store atomic i32 %core, ptr @caller_core monotonic, align 4
  br label %done
done:
  ret void
}

; Bars worker %index from this core and the caller's. Linux refuses that if no other core is left.
define internal void @steer_away(i64 %index, i64 %thread) {
  %narrowed = alloca %cores
  %allowed = getelementptr %cores, ptr @allowed_cores, i64 %index
  call i32 @pthread_getaffinity_np(i64 %thread, i64 128, ptr %allowed)
  call void @llvm.memcpy.p0.p0.i64(ptr %narrowed, ptr %allowed, i64 128, i1 false)
  %this_core = call i32 @sched_getcpu()
  %caller_core = load atomic i32, ptr @caller_core monotonic, align 4
  call void @remove_core(ptr %narrowed, i32 %this_core)
  call void @remove_core(ptr %narrowed, i32 %caller_core)
  call i32 @pthread_setaffinity_np(i64 %thread, i64 128, ptr %narrowed)
  ret void
}

; Worker %index undoes @steer_away.
define internal void @restore_cores(i64 %index) {
  %thread = call i64 @pthread_self()
  %allowed = getelementptr %cores, ptr @allowed_cores, i64 %index
  call i32 @pthread_setaffinity_np(i64 %thread, i64 128, ptr %allowed)
  ret void
}

; For a spinning worker that was started on the caller's core, or that the caller has moved in with.
define internal void @leave_caller_core(i64 %index) {
entry:
  %this_core = call i32 @sched_getcpu()
  %caller_core = load atomic i32, ptr @caller_core monotonic, align 4
  %shared = icmp eq i32 %this_core, %caller_core
  br i1 %shared, label %move, label %done
move:
  %thread = call i64 @pthread_self()
  call void @steer_away(i64 %index, i64 %thread)
  call void @restore_cores(i64 %index)
  br label %done
done:
  ret void
}

define internal void @remove_core(ptr %set, i32 %core) {
  %bounded = and i32 %core, 1023
  %word_index = lshr i32 %bounded, 5
  %bit_index = and i32 %bounded, 31
  %slot = getelementptr i32, ptr %set, i32 %word_index
  %word = load i32, ptr %slot
  %bit = shl i32 1, %bit_index
  %others = xor i32 %bit, -1
  %without = and i32 %word, %others
  store i32 %without, ptr %slot
  ret void
}
