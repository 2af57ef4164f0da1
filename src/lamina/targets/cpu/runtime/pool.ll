; The thread pool. pool.py appends a placement_*.ll file, @spin_hint and the system's constants.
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
; Whether the worker sleeps, the lock that it sleeps on, and its pthread_t.
%worker = type { i64, ptr, i64, [5 x i64] }

@job = internal global %job zeroinitializer, align 128
@shares = internal global [1024 x %share] zeroinitializer, align 128
@workers = internal global [1024 x %worker] zeroinitializer, align 128
; These belong to the thread that has set @held.
@held = internal global i64 0, align 128
@started_threads = internal global i64 1
@wanted_threads = internal global i64 1
@last_threads = internal global i64 0 ; as in the state, which is slower to read

declare i32 @pthread_attr_init(ptr)
declare i32 @pthread_attr_setstacksize(ptr, i64)
declare i32 @pthread_attr_destroy(ptr)
declare i32 @pthread_create(ptr, ptr, ptr, ptr)
declare i32 @pthread_sigmask(i32, ptr, ptr)
declare i32 @sigfillset(ptr)
declare i32 @sched_yield()
declare i32 @clock_gettime(i32, ptr)
; Python's locks need no GIL and may be released by any thread: they are portable semaphores.
declare ptr @PyThread_allocate_lock()
declare i32 @PyThread_acquire_lock(ptr, i32)
declare void @PyThread_release_lock(ptr)
declare ptr @PyGILState_GetThisThreadState()
declare i32 @PyGILState_Ensure()
declare void @PyGILState_Release(i32)
declare i32 @PyErr_CheckSignals()
declare void @llvm.prefetch.p0(ptr, i32, i32, i32)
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

; If the system refuses a thread, the pool makes do with those that it has.
define internal void @start_workers() {
entry:
  ; Each is at least as large as the C type, on Linux and on macOS.
  %attributes = alloca [16 x i64], align 16
  %all_signals = alloca [16 x i64], align 16
  %own_signals = alloca [16 x i64], align 16
  call i32 @pthread_attr_init(ptr %attributes)
  call i32 @pthread_attr_setstacksize(ptr %attributes, i64 16777216)
  call void @note_caller_core()
  ; A new thread inherits the signal mask.
  %set_mask = load i32, ptr @SIG_SETMASK
  call i32 @sigfillset(ptr %all_signals)
  call i32 @pthread_sigmask(i32 %set_mask, ptr %all_signals, ptr %own_signals)
  %had = load i64, ptr @started_threads
  %wanted = load i64, ptr @wanted_threads
  br label %each
each:
  %index = phi i64 [%had, %entry], [%next, %create]
  %more = icmp ult i64 %index, %wanted
  br i1 %more, label %make_lock, label %done
make_lock:
  %lock = call ptr @PyThread_allocate_lock()
  %no_lock = icmp eq ptr %lock, null
  br i1 %no_lock, label %done, label %create
create:
  %worker = getelementptr %worker, ptr @workers, i64 %index
  %lock_field = getelementptr %worker, ptr %worker, i32 0, i32 1
  %thread_field = getelementptr %worker, ptr %worker, i32 0, i32 2
  call i32 @PyThread_acquire_lock(ptr %lock, i32 0)
  store i64 0, ptr %worker
  store ptr %lock, ptr %lock_field
  %argument = inttoptr i64 %index to ptr
  %error = call i32 @pthread_create(ptr %thread_field, ptr %attributes, ptr @work, ptr %argument)
  %next = add i64 %index, 1
  %created = icmp eq i32 %error, 0
  br i1 %created, label %each, label %done
done:
  store i64 %index, ptr @started_threads
  store i64 %index, ptr @wanted_threads
  call i32 @pthread_sigmask(i32 %set_mask, ptr %own_signals, ptr null)
  call i32 @pthread_attr_destroy(ptr %attributes)
  ret void
}

; Thread i wakes threads 4i + 1 to 4i + 4, so that nobody makes more than four system calls.
define internal void @wake_followers(i64 %leader, i64 %threads) {
entry:
  %base = mul i64 %leader, 4
  %first = add i64 %base, 1
  %past_last = add i64 %base, 5
  %end = call i64 @llvm.umin.i64(i64 %past_last, i64 %threads)
  br label %each
each:
  %index = phi i64 [%first, %entry], [%next, %look], [%next, %claim], [%next, %wake]
  %more = icmp ult i64 %index, %end
  br i1 %more, label %look, label %done
look:
  %next = add i64 %index, 1
  %worker = getelementptr %worker, ptr @workers, i64 %index
  %flag = load atomic i64, ptr %worker seq_cst, align 8
  %asleep = icmp ne i64 %flag, 0
  br i1 %asleep, label %claim, label %each
claim:
  %old_flag = atomicrmw xchg ptr %worker, i64 0 seq_cst
  %still_asleep = icmp ne i64 %old_flag, 0
  br i1 %still_asleep, label %wake, label %each
wake:
  %lock_field = getelementptr %worker, ptr %worker, i32 0, i32 1
  %lock = load ptr, ptr %lock_field
  %thread_field = getelementptr %worker, ptr %worker, i32 0, i32 2
  %thread = load i64, ptr %thread_field
  call void @steer_away(i64 %index, i64 %thread)
  call void @PyThread_release_lock(ptr %lock)
  br label %each
done:
  ret void
}

; ---- The workers' side

define internal ptr @work(ptr %argument) {
entry:
  %index = ptrtoint ptr %argument to i64
  %share = getelementptr %share, ptr @shares, i64 %index
  call void @leave_caller_core(i64 %index)
  br label %idle
idle:
  %seen = phi i64 [0, %entry], [%noticed, %announce], [%joined_state, %leave]
  %noticed = call i64 @await_launch(i64 %index, i64 %seen)
  br label %announce
announce:
  %noticed_threads = call i64 @threads_of(i64 %noticed)
  call void @wake_followers(i64 %index, i64 %noticed_threads)
  %invited = call i1 @invites(i64 %noticed, i64 %index)
  br i1 %invited, label %join, label %idle
join:
  call void @llvm.prefetch.p0(ptr %share, i32 1, i32 3, i32 1) ; for writing, while joining
  ; By now that launch may be closed, or another open: what counts is the state at this addition.
  %joined_state = atomicrmw add ptr @job, i64 1 seq_cst
  %threads = call i64 @threads_of(i64 %joined_state)
  call void @wake_followers(i64 %index, i64 %threads)
  %admitted = call i1 @invites(i64 %joined_state, i64 %index)
  br i1 %admitted, label %run, label %leave
run:
  %kernel = load ptr, ptr getelementptr (%job, ptr @job, i32 0, i32 1)
  %args = load ptr, ptr getelementptr (%job, ptr @job, i32 0, i32 2)
  %scratch = load ptr, ptr getelementptr (%job, ptr @job, i32 0, i32 3)
  %stride = load i64, ptr getelementptr (%job, ptr @job, i32 0, i32 4)
  %offset = mul i64 %index, %stride
  %own_scratch = getelementptr i8, ptr %scratch, i64 %offset
  call void @take_part(ptr %kernel, ptr %args, ptr %own_scratch,
                       ptr @shares, i64 %threads, i64 %index)
  br label %leave
leave:
  atomicrmw sub ptr @job, i64 1 release
  br label %idle
}

define internal i64 @threads_of(i64 %state) {
  %shifted = lshr i64 %state, 17
  %threads = and i64 %shifted, u0x7FFF
  ret i64 %threads
}

define internal i1 @invites(i64 %state, i64 %index) {
  %open_bit = and i64 %state, u0x10000
  %open = icmp ne i64 %open_bit, 0
  %threads = call i64 @threads_of(i64 %state)
  %has_share = icmp ult i64 %index, %threads
  %both = and i1 %open, %has_share
  ret i1 %both
}

define internal i1 @same_launch(i64 %state, i64 %other) {
  %difference = xor i64 %state, %other
  %same = icmp ult i64 %difference, u0x100000000
  ret i1 %same
}

; Returns the state of a later launch than %seen. Every 512 spins, some 10 us, it offers the core
; to others and reads the clock. It sleeps once the state has stood still for 200 us, or for 2 ms
; while others are finishing tiles, as the next launch will probably follow at once.
define internal i64 @await_launch(i64 %index, i64 %seen) {
entry:
  br label %round
round:
  %last_state = phi i64 [-1, %entry], [%state, %rest], [-1, %sleep]
  %last_change = phi i64 [0, %entry], [%change, %rest], [0, %sleep]
  br label %look
look:
  %spins = phi i64 [0, %round], [%next, %spin]
  %state = load atomic i64, ptr @job seq_cst, align 8
  %nothing_new = call i1 @same_launch(i64 %state, i64 %seen)
  br i1 %nothing_new, label %spin, label %launched
spin:
  call void @spin_hint()
  %next = add i64 %spins, 1
  %more = icmp ult i64 %next, 512
  br i1 %more, label %look, label %rest
rest:
  call void @leave_caller_core(i64 %index)
  call i32 @sched_yield()
  %now = call i64 @nanoseconds()
  %unchanged = icmp eq i64 %state, %last_state
  %change = select i1 %unchanged, i64 %last_change, i64 %now
  %quiet_for = sub i64 %now, %change
  %open_or_joined = and i64 %state, u0x1FFFF
  %running = icmp ne i64 %open_or_joined, 0
  %patience = select i1 %running, i64 2000000, i64 200000
  %tired = icmp sgt i64 %quiet_for, %patience
  br i1 %tired, label %sleep, label %round
sleep:
  call void @sleep_until_woken(i64 %index, i64 %seen)
  br label %round
launched:
  ret i64 %state
}

; The worker raises its flag and then reads the state; a waker does the opposite. So at least one
; sees the other. If the waker is the one to lower the flag, it releases the lock exactly once.
define internal void @sleep_until_woken(i64 %index, i64 %seen) {
entry:
  %worker = getelementptr %worker, ptr @workers, i64 %index
  store atomic i64 1, ptr %worker seq_cst, align 8
  %state = load atomic i64, ptr @job seq_cst, align 8
  %nothing_new = call i1 @same_launch(i64 %state, i64 %seen)
  br i1 %nothing_new, label %block, label %withdraw
withdraw:
  %old_flag = atomicrmw xchg ptr %worker, i64 0 seq_cst
  %being_woken = icmp eq i64 %old_flag, 0
  br i1 %being_woken, label %block, label %done
block:
  %lock_field = getelementptr %worker, ptr %worker, i32 0, i32 1
  %lock = load ptr, ptr %lock_field
  call i32 @PyThread_acquire_lock(ptr %lock, i32 1)
  call void @restore_cores(i64 %index)
  br label %done
done:
  ret void
}

define internal i64 @nanoseconds() {
  %time = alloca { i64, i64 }
  %clock = load i32, ptr @CLOCK_MONOTONIC
  call i32 @clock_gettime(i32 %clock, ptr %time)
  %fraction_field = getelementptr { i64, i64 }, ptr %time, i32 0, i32 1
  %seconds = load i64, ptr %time
  %fraction = load i64, ptr %fraction_field
  %whole = mul i64 %seconds, 1000000000
  %total = add i64 %whole, %fraction
  ret i64 %total
}
