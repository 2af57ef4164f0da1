; A NumPy memory handler that keeps freed blocks for reuse. NumPy calls it with the GIL held, which
; makes it safe against both threads and fork.
;
; An idle block is in two lists, newest first: that of its size class, to be taken from the front,
; and that of all idle blocks, to be released from the back.

; Next and previous, in a circular list.
%node = type { ptr, ptr }
; The 64 bytes before the data: nodes by age and by class, capacity, class, and the second at which
; the block fell idle.
%block = type { %node, %node, i64, i64, i64, i64 }

@by_age = internal global %node { ptr @by_age, ptr @by_age }
@by_class = internal global [512 x %node] zeroinitializer
@lamina_idle_bytes = global i64 0
@lamina_idle_limit = global i64 0
@lamina_idle_seconds = global i64 0

; A PyDataMem_Handler of version 1: a name of 127 bytes, the version, a context and four functions.
@lamina_handler = global { [6 x i8], [121 x i8], i8, ptr, ptr, ptr, ptr, ptr } {
  [6 x i8] c"lamina", [121 x i8] zeroinitializer, i8 1,
  ptr null, ptr @take, ptr @take_zeroed, ptr @resize, ptr @give_back
}
@lamina_capsule_name = constant [12 x i8] c"mem_handler\00"

declare i32 @posix_memalign(ptr, i64, i64)
declare void @free(ptr)
declare i32 @madvise(ptr, i64, i32)
declare i64 @time(ptr)
declare void @llvm.memset.p0.i64(ptr, i8, i64, i1)
declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)
declare i64 @llvm.ctlz.i64(i64, i1)
declare i64 @llvm.umax.i64(i64, i64)
declare i64 @llvm.umin.i64(i64, i64)

define void @lamina_start_lists() {
entry:
  br label %each
each:
  %class = phi i64 [0, %entry], [%next, %each]
  %head = getelementptr %node, ptr @by_class, i64 %class
  call void @join(ptr %head, ptr %head)
  %next = add i64 %class, 1
  %more = icmp ult i64 %next, 512
  br i1 %more, label %each, label %done
done:
  ret void
}

; Releases the oldest idle blocks, until at most %limit bytes are idle and none is stale.
define void @lamina_trim(i64 %limit) {
entry:
  %now = call i64 @time(ptr null)
  %longest = load i64, ptr @lamina_idle_seconds
  br label %each
each:
  %oldest = load ptr, ptr getelementptr (%node, ptr @by_age, i32 0, i32 1)
  %none = icmp eq ptr %oldest, @by_age
  br i1 %none, label %done, label %judge
judge:
  %since_field = getelementptr %block, ptr %oldest, i32 0, i32 4
  %since = load i64, ptr %since_field
  %age = sub i64 %now, %since
  %stale = icmp sgt i64 %age, %longest
  %idle = load i64, ptr @lamina_idle_bytes
  %too_much = icmp ugt i64 %idle, %limit
  %unwanted = or i1 %stale, %too_much
  br i1 %unwanted, label %release, label %done
release:
  call void @leave_lists(ptr %oldest)
  call void @free(ptr %oldest)
  br label %each
done:
  ret void
}

; There are eight classes to each doubling, so a block of 512 bytes or more wastes an eighth at most.
define internal ptr @take(ptr %context, i64 %requested) {
entry:
  %bytes = call i64 @llvm.umax.i64(i64 %requested, i64 512)
  %last = sub i64 %bytes, 1
  %zeros = call i64 @llvm.ctlz.i64(i64 %last, i1 true)
  %shift = sub i64 60, %zeros
  %top_bits = lshr i64 %last, %shift ; 8 to 15
  %steps = add i64 %top_bits, 1
  %capacity = shl i64 %steps, %shift
  %doublings = mul i64 %shift, 8
  %class = add i64 %doublings, %top_bits
  %head = getelementptr %node, ptr @by_class, i64 %class
  %newest = load ptr, ptr %head
  %none = icmp eq ptr %newest, %head
  br i1 %none, label %allocate, label %reuse
reuse:
  %block = getelementptr %node, ptr %newest, i64 -1
  call void @leave_lists(ptr %block)
  %data = getelementptr %block, ptr %block, i64 1
  ret ptr %data
allocate:
  %fresh = call ptr @new_block(i64 %capacity, i64 %class)
  %failed = icmp eq ptr %fresh, null
  br i1 %failed, label %retry, label %allocated
allocated:
  ret ptr %fresh
retry:
  call void @lamina_trim(i64 0)
  %second_try = call ptr @new_block(i64 %capacity, i64 %class)
  ret ptr %second_try
}

; Returns the data's address, or null.
define internal ptr @new_block(i64 %capacity, i64 %class) {
entry:
  %result = alloca ptr
  %bytes = add i64 %capacity, 64
  %error = call i32 @posix_memalign(ptr %result, i64 64, i64 %bytes)
  %failed = icmp ne i32 %error, 0
  br i1 %failed, label %no_memory, label %label
label:
  %block = load ptr, ptr %result
  %capacity_field = getelementptr %block, ptr %block, i32 0, i32 2
  %class_field = getelementptr %block, ptr %block, i32 0, i32 3
  store i64 %capacity, ptr %capacity_field
  store i64 %class, ptr %class_field
  %large = icmp uge i64 %capacity, 4194304
  br i1 %large, label %ask_for_huge_pages, label %done
ask_for_huge_pages:
  ; From 4 MiB, as NumPy's own handler does.
  %address = ptrtoint ptr %block to i64
  %page_bytes = load i64, ptr @PAGE_BYTES
  %into_page = urem i64 %address, %page_bytes
  %page_address = sub i64 %address, %into_page
  %page = inttoptr i64 %page_address to ptr
  %length = add i64 %bytes, %into_page
  %advice = load i32, ptr @MADV_HUGEPAGE
  call i32 @madvise(ptr %page, i64 %length, i32 %advice)
  br label %done
done:
  %data = getelementptr %block, ptr %block, i64 1
  ret ptr %data
no_memory:
  ret ptr null
}

define internal void @give_back(ptr %context, ptr %data, i64 %bytes) {
entry:
  %nothing = icmp eq ptr %data, null
  br i1 %nothing, label %done, label %weigh
weigh:
  %block = getelementptr %block, ptr %data, i64 -1
  %header = load %block, ptr %block
  %capacity = extractvalue %block %header, 2
  %class = extractvalue %block %header, 3
  %limit = load i64, ptr @lamina_idle_limit
  %fits = icmp ule i64 %capacity, %limit
  br i1 %fits, label %keep, label %release
keep:
  %class_node = getelementptr %block, ptr %block, i32 0, i32 1
  %head = getelementptr %node, ptr @by_class, i64 %class
  call void @push(ptr @by_age, ptr %block)
  call void @push(ptr %head, ptr %class_node)
  %now = call i64 @time(ptr null)
  %since_field = getelementptr %block, ptr %block, i32 0, i32 4
  store i64 %now, ptr %since_field
  %idle = load i64, ptr @lamina_idle_bytes
  %more_idle = add i64 %idle, %capacity
  store i64 %more_idle, ptr @lamina_idle_bytes
  call void @lamina_trim(i64 %limit)
  br label %done
release:
  call void @free(ptr %block)
  br label %done
done:
  ret void
}

; NumPy has checked that the product does not overflow.
define internal ptr @take_zeroed(ptr %context, i64 %count, i64 %item_bytes) {
entry:
  %bytes = mul i64 %count, %item_bytes
  %data = call ptr @take(ptr %context, i64 %bytes)
  %failed = icmp eq ptr %data, null
  br i1 %failed, label %done, label %clear
clear:
  call void @llvm.memset.p0.i64(ptr %data, i8 0, i64 %bytes, i1 false)
  br label %done
done:
  ret ptr %data
}

define internal ptr @resize(ptr %context, ptr %old, i64 %bytes) {
entry:
  %data = call ptr @take(ptr %context, i64 %bytes)
  %failed = icmp eq ptr %data, null
  %no_old = icmp eq ptr %old, null
  %nothing_to_move = or i1 %failed, %no_old
  br i1 %nothing_to_move, label %done, label %move
move:
  %capacity_field = getelementptr %block, ptr %old, i64 -1, i32 2
  %capacity = load i64, ptr %capacity_field
  %kept = call i64 @llvm.umin.i64(i64 %capacity, i64 %bytes)
  call void @llvm.memcpy.p0.p0.i64(ptr %data, ptr %old, i64 %kept, i1 false)
  call void @give_back(ptr %context, ptr %old, i64 %capacity)
  br label %done
done:
  ret ptr %data
}

; ---- Lists

define internal void @leave_lists(ptr %block) {
  %header = load %block, ptr %block
  %older = extractvalue %block %header, 0, 0
  %newer = extractvalue %block %header, 0, 1
  %older_in_class = extractvalue %block %header, 1, 0
  %newer_in_class = extractvalue %block %header, 1, 1
  call void @join(ptr %newer, ptr %older)
  call void @join(ptr %newer_in_class, ptr %older_in_class)
  %capacity = extractvalue %block %header, 2
  %idle = load i64, ptr @lamina_idle_bytes
  %less_idle = sub i64 %idle, %capacity
  store i64 %less_idle, ptr @lamina_idle_bytes
  ret void
}

define internal void @push(ptr %head, ptr %node) {
  %first = load ptr, ptr %head
  call void @join(ptr %node, ptr %first)
  call void @join(ptr %head, ptr %node)
  ret void
}

define internal void @join(ptr %previous, ptr %next) {
  %previous_field = getelementptr %node, ptr %next, i32 0, i32 1
  store ptr %next, ptr %previous
  store ptr %previous, ptr %previous_field
  ret void
}
