; The life of a worker of pool.ll: how it is started, joins launches, spins, sleeps and is woken.

; Whether the worker sleeps, the lock that it sleeps on, and its pthread_t.
%worker = type { i64, ptr, i64, [5 x i64] }

@workers = internal global [1024 x %worker] zeroinitializer, align 128

declare i32 @pthread_attr_init(ptr)
declare i32 @pthread_attr_setstacksize(ptr, i64)
declare i32 @pthread_attr_destroy(ptr)
declare i32 @pthread_create(ptr, ptr, ptr, ptr)
declare i32 @pthread_sigmask(i32, ptr, ptr)
declare i32 @sigfillset(ptr)
declare i32 @clock_gettime(i32, ptr)
; Python's locks need no GIL and may be released by any thread: they are portable semaphores.
declare ptr @PyThread_allocate_lock()
declare i32 @PyThread_acquire_lock(ptr, i32)
declare void @PyThread_release_lock(ptr)
declare void @llvm.prefetch.p0(ptr, i32, i32, i32)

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
