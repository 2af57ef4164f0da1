; The thread pool's launches and tiles. pool.py appends workers.ll, a placement_*.ll file,
; @spin_hint and the system's constants.
;
; One word, @job's state, describes a launch:
;   bits 0 to 15   how many workers have joined and not yet left
;   bit 16         open: workers may join
;   bits 17 to 31  how many threads have a share of the tiles
;   bits 32 to 63  the launch's number
; The caller opens a launch, works, closes it, and waits until the joined count is zero. So it never
; waits for a worker that did not turn up: that worker's tiles have been stolen.

; Kernel, arguments, scratch and scratch stride lie beside the state: one cache miss fetches all.
%job = type { i64, ptr, ptr, ptr, i64, [11 x i64] }
; One thread's tiles: how many are unclaimed, the first, and the end of those not yet stolen.
; 128 bytes, since processors fetch cache lines in pairs.
%share = type { i64, i64, i64, [13 x i64] }
; A thread's private position: shares, their count, its own index, the share that it is taking
; from, and its own next tile.
%cursor = type { ptr, i64, i64, i64, i64 }

@job = internal global %job zeroinitializer, align 128
@shares = internal global [1024 x %share] zeroinitializer, align 128
; These belong to the thread that has set @held.
@held = internal global i64 0, align 128
@started_threads = internal global i64 1
@wanted_threads = internal global i64 1
@last_threads = internal global i64 0 ; as in the state, which is slower to read

declare i32 @sched_yield()
declare ptr @PyGILState_GetThisThreadState()
declare i32 @PyGILState_Ensure()
declare void @PyGILState_Release(i32)
declare i32 @PyErr_CheckSignals()
declare i64 @llvm.umin.i64(i64, i64)

; ---- What generated code calls

define void @lamina_parallel(ptr %kernel, ptr %args, i64 %tiles, ptr %scratch, i64 %stride) {
entry:
  %only_share = alloca %share
  %several = icmp sgt i64 %tiles, 1
  br i1 %several, label %take_pool, label %alone
take_pool:
  %was_held = atomicrmw xchg ptr @held, i64 1 acquire
  %free = icmp eq i64 %was_held, 0
  br i1 %free, label %together, label %alone
together:
  call void @launch(ptr %kernel, ptr %args, i64 %tiles, ptr %scratch, i64 %stride)
  store atomic i64 0, ptr @held release, align 8
  ret void
alone:
  call void @set_share(ptr %only_share, i64 0, i64 %tiles)
  call void @take_part(ptr %kernel, ptr %args, ptr %scratch, ptr %only_share, i64 1, i64 0)
  ret void
}

; The owner takes tiles from the front of a share and thieves from the back. Both first claim one
; from the unclaimed count, so they never meet.
define i64 @lamina_next_tile(ptr %cursor) {
entry:
  %shares = load ptr, ptr %cursor
  %count_field = getelementptr %cursor, ptr %cursor, i32 0, i32 1
  %own_field = getelementptr %cursor, ptr %cursor, i32 0, i32 2
  %current_field = getelementptr %cursor, ptr %cursor, i32 0, i32 3
  %next_field = getelementptr %cursor, ptr %cursor, i32 0, i32 4
  %own = load i64, ptr %own_field
  br label %look
look:
  ; A plain load first, so that passing an empty share does not take its cache line away.
  %current = load i64, ptr %current_field
  %share = getelementptr %share, ptr %shares, i64 %current
  %unclaimed = load atomic i64, ptr %share monotonic, align 8
  %any = icmp sgt i64 %unclaimed, 0
  br i1 %any, label %claim, label %move_on
claim:
  %before = atomicrmw sub ptr %share, i64 1 monotonic
  %claimed = icmp sgt i64 %before, 0
  br i1 %claimed, label %choose_end, label %move_on
choose_end:
  %is_own = icmp eq i64 %current, %own
  br i1 %is_own, label %front, label %back
front:
  %tile = load i64, ptr %next_field
  %following = add i64 %tile, 1
  store i64 %following, ptr %next_field
  ret i64 %tile
back:
  %end_field = getelementptr %share, ptr %share, i32 0, i32 2
  %end = atomicrmw sub ptr %end_field, i64 1 monotonic
  %stolen = sub i64 %end, 1
  ret i64 %stolen
move_on:
  %count = load i64, ptr %count_field
  %after = add i64 %current, 1
  %wraps = icmp eq i64 %after, %count
  %neighbour = select i1 %wraps, i64 0, i64 %after
  store i64 %neighbour, ptr %current_field
  %full_circle = icmp eq i64 %neighbour, %own
  br i1 %full_circle, label %none, label %look
none:
  ret i64 -1
}

define i32 @lamina_interrupted() {
entry:
  ; A worker has no Python state, and would wait for ever for a GIL that the caller has kept.
  %python_thread = call ptr @PyGILState_GetThisThreadState()
  %unknown = icmp eq ptr %python_thread, null
  br i1 %unknown, label %no, label %check
check:
  %gil = call i32 @PyGILState_Ensure()
  %raised = call i32 @PyErr_CheckSignals()
  call void @PyGILState_Release(i32 %gil)
  ret i32 %raised
no:
  ret i32 0
}

; ---- What pool.py calls

define void @lamina_start_threads(i64 %count) {
entry:
  br label %take_pool
take_pool:
  %was_held = atomicrmw xchg ptr @held, i64 1 acquire
  %free = icmp eq i64 %was_held, 0
  br i1 %free, label %start, label %wait
wait:
  call i32 @sched_yield()
  br label %take_pool
start:
  store i64 %count, ptr @wanted_threads
  call void @start_workers()
  store atomic i64 0, ptr @held release, align 8
  ret void
}

; A forked child has only the thread that forked. Its next launch starts new workers.
define void @lamina_forget_threads() {
  store i64 0, ptr @job
  store i64 0, ptr @last_threads
  store i64 0, ptr @held
  store i64 1, ptr @started_threads
  ret void
}

; ---- The caller's side

define internal void @launch(ptr %kernel, ptr %args, i64 %tiles, ptr %scratch, i64 %stride) {
entry:
  %had = load i64, ptr @started_threads
  %wanted = load i64, ptr @wanted_threads
  %too_few = icmp ult i64 %had, %wanted
  br i1 %too_few, label %restart, label %open
restart:
  call void @start_workers()
  br label %open
open:
  %started = load i64, ptr @started_threads
  %threads = call i64 @llvm.umin.i64(i64 %started, i64 %tiles)
  call void @divide(i64 %tiles, i64 %threads)
  call void @note_caller_core()
  store ptr %kernel, ptr getelementptr (%job, ptr @job, i32 0, i32 1)
  store ptr %args, ptr getelementptr (%job, ptr @job, i32 0, i32 2)
  store ptr %scratch, ptr getelementptr (%job, ptr @job, i32 0, i32 3)
  store i64 %stride, ptr getelementptr (%job, ptr @job, i32 0, i32 4)
  ; An addition, since a late worker may be counted in the low bits for a moment.
  %last_threads = load i64, ptr @last_threads
  store i64 %threads, ptr @last_threads
  %more_threads = sub i64 %threads, %last_threads
  %threads_change = shl i64 %more_threads, 17
  %change = add i64 %threads_change, u0x100010000 ; the next number, and open
  atomicrmw add ptr @job, i64 %change seq_cst
  call void @wake_followers(i64 0, i64 %threads)
  call void @take_part(ptr %kernel, ptr %args, ptr %scratch, ptr @shares, i64 %threads, i64 0)
  atomicrmw sub ptr @job, i64 u0x10000 seq_cst ; close
  call void @await_workers()
  ret void
}

; Contiguous shares whose lengths differ by one at most, the longer ones first.
define internal void @divide(i64 %tiles, i64 %threads) {
entry:
  %shortest = udiv i64 %tiles, %threads
  %longer_shares = urem i64 %tiles, %threads
  br label %each
each:
  %index = phi i64 [0, %entry], [%next, %each]
  %first = phi i64 [0, %entry], [%end, %each]
  %is_longer = icmp ult i64 %index, %longer_shares
  %extra = zext i1 %is_longer to i64
  %length = add i64 %shortest, %extra
  %end = add i64 %first, %length
  %share = getelementptr %share, ptr @shares, i64 %index
  call void @set_share(ptr %share, i64 %first, i64 %end)
  %next = add i64 %index, 1
  %more = icmp ult i64 %next, %threads
  br i1 %more, label %each, label %done
done:
  ret void
}

define internal void @set_share(ptr %share, i64 %first, i64 %end) {
  %first_field = getelementptr %share, ptr %share, i32 0, i32 1
  %end_field = getelementptr %share, ptr %share, i32 0, i32 2
  %length = sub i64 %end, %first
  store i64 %length, ptr %share
  store i64 %first, ptr %first_field
  store i64 %end, ptr %end_field
  ret void
}

define internal void @take_part(ptr %kernel, ptr %args, ptr %scratch,
                                ptr %shares, i64 %count, i64 %index) {
  %cursor = alloca %cursor
  %first_field = getelementptr %share, ptr %shares, i64 %index, i32 1
  %first = load i64, ptr %first_field
  %with_shares = insertvalue %cursor poison, ptr %shares, 0
  %with_count = insertvalue %cursor %with_shares, i64 %count, 1
  %with_own = insertvalue %cursor %with_count, i64 %index, 2
  %with_current = insertvalue %cursor %with_own, i64 %index, 3
  %position = insertvalue %cursor %with_current, i64 %first, 4
  store %cursor %position, ptr %cursor
  call void %kernel(ptr %args, ptr %scratch, ptr %cursor)
  ret void
}

; After 2048 spins, some 50 us, the awaited worker may be in need of this very core.
define internal void @await_workers() {
entry:
  br label %look
look:
  %spins = phi i64 [0, %entry], [%next, %spin], [%spins, %yield]
  %state = load atomic i64, ptr @job acquire, align 8
  %joined = and i64 %state, u0xFFFF
  %all_left = icmp eq i64 %joined, 0
  br i1 %all_left, label %done, label %wait
wait:
  %long = icmp uge i64 %spins, 2048
  br i1 %long, label %yield, label %spin
spin:
  call void @spin_hint()
  %next = add i64 %spins, 1
  br label %look
yield:
  call i32 @sched_yield()
  br label %look
done:
  ret void
}
