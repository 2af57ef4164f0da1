; A CPython fast-call builtin that checks arrays against a table and calls a compiled program.
; Its `self` is a tuple whose first item is the table, an ndarray of words made by launcher.py.

; The leading fields of NumPy 2's PyArrayObject_fields and PyArray_Descr (ndarraytypes.h):
;   reference count, type, data, nd, dimensions, strides, base, descr, flags
%ndarray = type { i64, ptr, ptr, i32, ptr, ptr, ptr, ptr, i32 }
;   reference count, type, typeobj, kind, type, byteorder, (unused), type_num
%descr = type { i64, ptr, ptr, i8, i8, i8, i8, i32 }

; Entry, fixed values, the ndarray type, array count, written count, whether to release the GIL.
; A %spec for each array follows.
%table = type { ptr, ptr, ptr, i64, i64, i64 }
; Descr, two acceptable type numbers, needed flags, bytes, whether written, rank, dimensions.
%spec = type { ptr, i64, i64, i64, i64, i64, i64, [0 x i64] }
; The first address of an array, the one past its end, and whether it is written.
%span = type { i64, i64, i64 }

; A PyMethodDef. 128 is METH_FASTCALL.
@name = internal constant [7 x i8] c"launch\00"
@lamina_launch_method = global { ptr, ptr, i32, ptr } { ptr @name, ptr @launch, i32 128, ptr null }

declare ptr @PyTuple_GetItem(ptr, i64)
declare ptr @PyLong_FromLong(i64)
declare ptr @PyErr_NoMemory()
declare ptr @PyEval_SaveThread()
declare void @PyEval_RestoreThread(ptr)
declare ptr @malloc(i64)
declare void @free(ptr)
declare void @llvm.memset.p0.i64(ptr, i8, i64, i1)
declare i64 @llvm.umax.i64(i64, i64)

; Each array needs 56 bytes of room: its data pointer and, for sorting, two spans.
define internal ptr @launch(ptr %self, ptr %arrays, i64 %count) {
entry:
  %stack_room = alloca [64 x [7 x i64]]
  %table_array = call ptr @PyTuple_GetItem(ptr %self, i64 0)
  %table_field = getelementptr %ndarray, ptr %table_array, i32 0, i32 2
  %table = load ptr, ptr %table_field
  %few = icmp ule i64 %count, 64
  br i1 %few, label %on_stack, label %allocate
on_stack:
  %stack_status = call i32 @check_and_run(ptr %table, ptr %arrays, i64 %count, ptr %stack_room)
  br label %finish
allocate:
  %bytes = mul i64 %count, 56
  %heap_room = call ptr @malloc(i64 %bytes)
  %failed = icmp eq ptr %heap_room, null
  br i1 %failed, label %no_memory, label %on_heap
on_heap:
  %heap_status = call i32 @check_and_run(ptr %table, ptr %arrays, i64 %count, ptr %heap_room)
  call void @free(ptr %heap_room)
  br label %finish
finish:
  %status = phi i32 [%stack_status, %on_stack], [%heap_status, %on_heap]
  %raised = icmp eq i32 %status, -1
  br i1 %raised, label %propagate, label %box
box:
  %wide = sext i32 %status to i64
  %result = call ptr @PyLong_FromLong(i64 %wide)
  ret ptr %result
no_memory:
  call ptr @PyErr_NoMemory()
  br label %propagate
propagate:
  ret ptr null
}

define internal i32 @check_and_run(ptr %table, ptr %arrays, i64 %count, ptr %pointers) {
entry:
  %header = load %table, ptr %table
  %program = extractvalue %table %header, 0
  %fixed = extractvalue %table %header, 1
  %ndarray_type = extractvalue %table %header, 2
  %wanted_count = extractvalue %table %header, 3
  %written_count = extractvalue %table %header, 4
  %release_gil = extractvalue %table %header, 5
  %first_spec = getelementptr %table, ptr %table, i64 1
  %spans = getelementptr ptr, ptr %pointers, i64 %count
  %right_count = icmp eq i64 %count, %wanted_count
  br i1 %right_count, label %each, label %mismatch
each:
  %index = phi i64 [0, %entry], [%next, %gather]
  %spec = phi ptr [%first_spec, %entry], [%next_spec, %gather]
  %more = icmp ult i64 %index, %count
  br i1 %more, label %check, label %gathered
check:
  %array_slot = getelementptr ptr, ptr %arrays, i64 %index
  %array = load ptr, ptr %array_slot
  %matches = call i1 @matches(ptr %array, ptr %spec, ptr %ndarray_type)
  br i1 %matches, label %gather, label %mismatch
gather:
  %data_field = getelementptr %ndarray, ptr %array, i32 0, i32 2
  %data = load ptr, ptr %data_field
  %pointer_slot = getelementptr ptr, ptr %pointers, i64 %index
  store ptr %data, ptr %pointer_slot
  %fields = load %spec, ptr %spec
  %bytes = extractvalue %spec %fields, 4
  %written = extractvalue %spec %fields, 5
  %rank = extractvalue %spec %fields, 6
  ; An empty array overlaps nothing, wherever it points.
  %address = ptrtoint ptr %data to i64
  %empty = icmp eq i64 %bytes, 0
  %start = select i1 %empty, i64 0, i64 %address
  %end = add i64 %start, %bytes
  %with_start = insertvalue %span poison, i64 %start, 0
  %with_end = insertvalue %span %with_start, i64 %end, 1
  %span = insertvalue %span %with_end, i64 %written, 2
  %span_slot = getelementptr %span, ptr %spans, i64 %index
  store %span %span, ptr %span_slot
  %next = add i64 %index, 1
  %next_spec = getelementptr %spec, ptr %spec, i32 0, i32 7, i64 %rank
  br label %each
gathered:
  %few_written = icmp ule i64 %written_count, 16
  %test = select i1 %few_written, ptr @overlap_by_pairs, ptr @overlap_by_sorting
  %overlaps = call i1 %test(ptr %spans, i64 %count)
  br i1 %overlaps, label %overlap, label %run
run:
  %keep_gil = icmp eq i64 %release_gil, 0
  br i1 %keep_gil, label %with_gil, label %without_gil
with_gil:
  %status = call i32 %program(ptr %pointers, ptr %fixed)
  ret i32 %status
without_gil:
  %thread = call ptr @PyEval_SaveThread()
  %released_status = call i32 %program(ptr %pointers, ptr %fixed)
  call void @PyEval_RestoreThread(ptr %thread)
  ret i32 %released_status
mismatch:
  ret i32 -2
overlap:
  ret i32 -3
}

define internal i1 @matches(ptr %array, ptr %spec, ptr %ndarray_type) {
entry:
  %type_field = getelementptr %ndarray, ptr %array, i32 0, i32 1
  %type = load ptr, ptr %type_field
  %is_ndarray = icmp eq ptr %type, %ndarray_type
  br i1 %is_ndarray, label %layout, label %no
layout:
  %actual = load %ndarray, ptr %array
  %wanted = load %spec, ptr %spec
  %narrow_rank = extractvalue %ndarray %actual, 3
  %rank = zext i32 %narrow_rank to i64
  %wanted_rank = extractvalue %spec %wanted, 6
  %right_rank = icmp eq i64 %rank, %wanted_rank
  %narrow_flags = extractvalue %ndarray %actual, 8
  %flags = zext i32 %narrow_flags to i64
  %needed_flags = extractvalue %spec %wanted, 3
  %present_flags = and i64 %flags, %needed_flags
  %right_flags = icmp eq i64 %present_flags, %needed_flags
  %right_layout = and i1 %right_rank, %right_flags
  %dimensions = extractvalue %ndarray %actual, 4
  br i1 %right_layout, label %each_axis, label %no
each_axis:
  %axis = phi i64 [0, %layout], [%next_axis, %compare_axis]
  %more = icmp ult i64 %axis, %rank
  br i1 %more, label %compare_axis, label %dtype
compare_axis:
  %size_slot = getelementptr i64, ptr %dimensions, i64 %axis
  %wanted_size_slot = getelementptr %spec, ptr %spec, i32 0, i32 7, i64 %axis
  %size = load i64, ptr %size_slot
  %wanted_size = load i64, ptr %wanted_size_slot
  %next_axis = add i64 %axis, 1
  %right_size = icmp eq i64 %size, %wanted_size
  br i1 %right_size, label %each_axis, label %no
dtype:
  %descr = extractvalue %ndarray %actual, 7
  %wanted_descr = extractvalue %spec %wanted, 0
  %identical = icmp eq ptr %descr, %wanted_descr
  br i1 %identical, label %yes, label %equivalent_dtype
equivalent_dtype:
  %descr_fields = load %descr, ptr %descr
  %byte_order = extractvalue %descr %descr_fields, 5
  %narrow_number = extractvalue %descr %descr_fields, 7
  %number = sext i32 %narrow_number to i64
  %first_number = extractvalue %spec %wanted, 1
  %second_number = extractvalue %spec %wanted, 2
  %is_first = icmp eq i64 %number, %first_number
  %is_second = icmp eq i64 %number, %second_number
  %right_number = or i1 %is_first, %is_second
  %native = icmp ne i8 %byte_order, 62 ; '>'; both architectures are little-endian
  %equivalent = and i1 %right_number, %native
  ret i1 %equivalent
yes:
  ret i1 true
no:
  ret i1 false
}

; ---- Whether a written span shares a byte with any other

define internal i1 @overlap_by_pairs(ptr %spans, i64 %count) {
entry:
  %past_last = getelementptr %span, ptr %spans, i64 %count
  br label %each
each:
  %slot = phi ptr [%spans, %entry], [%next_slot, %pick], [%next_slot, %advance]
  %more = icmp ne ptr %slot, %past_last
  br i1 %more, label %pick, label %no
pick:
  %span = load %span, ptr %slot
  %start = extractvalue %span %span, 0
  %end = extractvalue %span %span, 1
  %written = extractvalue %span %span, 2
  %next_slot = getelementptr %span, ptr %slot, i64 1
  %is_written = icmp ne i64 %written, 0
  br i1 %is_written, label %compare, label %each
compare:
  %other_slot = phi ptr [%spans, %pick], [%next_other, %advance]
  %other = load %span, ptr %other_slot
  %other_start = extractvalue %span %other, 0
  %other_end = extractvalue %span %other, 1
  %starts_before = icmp ult i64 %start, %other_end
  %ends_after = icmp ugt i64 %end, %other_start
  %meet = and i1 %starts_before, %ends_after
  %distinct = icmp ne ptr %slot, %other_slot
  %clash = and i1 %meet, %distinct
  br i1 %clash, label %yes, label %advance
advance:
  %next_other = getelementptr %span, ptr %other_slot, i64 1
  %more_others = icmp ne ptr %next_other, %past_last
  br i1 %more_others, label %compare, label %each
yes:
  ret i1 true
no:
  ret i1 false
}

; Linear time. In order of address, a span must start past every earlier written one, and a written
; span past every earlier one. There is room for %count more spans after %spans.
define internal i1 @overlap_by_sorting(ptr %spans, i64 %count) {
entry:
  %spare = getelementptr %span, ptr %spans, i64 %count
  br label %sort
sort:
  %shift = phi i64 [0, %entry], [%next_shift, %sort]
  %source = phi ptr [%spans, %entry], [%sorted, %sort]
  %sorted = phi ptr [%spare, %entry], [%source, %sort]
  %highest = call i64 @sort_by_byte(ptr %source, ptr %sorted, i64 %count, i64 %shift)
  %next_shift = add i64 %shift, 8
  %higher_bytes = icmp ugt i64 %highest, 255
  br i1 %higher_bytes, label %sort, label %each
each:
  %index = phi i64 [0, %sort], [%next, %advance]
  %reach = phi i64 [0, %sort], [%next_reach, %advance]
  %written_reach = phi i64 [0, %sort], [%next_written_reach, %advance]
  %slot = getelementptr %span, ptr %sorted, i64 %index
  %span = load %span, ptr %slot
  %start = extractvalue %span %span, 0
  %end = extractvalue %span %span, 1
  %written = extractvalue %span %span, 2
  %is_written = icmp ne i64 %written, 0
  %earliest = select i1 %is_written, i64 %reach, i64 %written_reach
  %clash = icmp ult i64 %start, %earliest
  br i1 %clash, label %yes, label %advance
advance:
  %next_reach = call i64 @llvm.umax.i64(i64 %reach, i64 %end)
  %next_written_reach = select i1 %is_written, i64 %end, i64 %written_reach
  %next = add i64 %index, 1
  %more = icmp ult i64 %next, %count
  br i1 %more, label %each, label %no
yes:
  ret i1 true
no:
  ret i1 false
}

; One stable pass of a radix sort, by the low byte of start >> %shift. Returns the largest such
; shifted start.
define internal i64 @sort_by_byte(ptr %source, ptr %target, i64 %count, i64 %shift) {
entry:
  %bins = alloca [256 x i64]
  call void @llvm.memset.p0.i64(ptr %bins, i8 0, i64 2048, i1 false)
  br label %tally
tally:
  %index = phi i64 [0, %entry], [%next, %tally]
  %highest_before = phi i64 [0, %entry], [%highest, %tally]
  %slot = getelementptr %span, ptr %source, i64 %index
  %start = load i64, ptr %slot
  %shifted = lshr i64 %start, %shift
  %highest = call i64 @llvm.umax.i64(i64 %highest_before, i64 %shifted)
  %byte = and i64 %shifted, 255
  %bin = getelementptr i64, ptr %bins, i64 %byte
  %size = load i64, ptr %bin
  %grown = add i64 %size, 1
  store i64 %grown, ptr %bin
  %next = add i64 %index, 1
  %more = icmp ult i64 %next, %count
  br i1 %more, label %tally, label %sizes_to_places
sizes_to_places:
  %value = phi i64 [0, %tally], [%next_value, %sizes_to_places]
  %place = phi i64 [0, %tally], [%next_place, %sizes_to_places]
  %value_bin = getelementptr i64, ptr %bins, i64 %value
  %value_size = load i64, ptr %value_bin
  store i64 %place, ptr %value_bin
  %next_place = add i64 %place, %value_size
  %next_value = add i64 %value, 1
  %more_values = icmp ult i64 %next_value, 256
  br i1 %more_values, label %sizes_to_places, label %move
move:
  %from = phi i64 [0, %sizes_to_places], [%next_from, %move]
  %from_slot = getelementptr %span, ptr %source, i64 %from
  %span = load %span, ptr %from_slot
  %span_start = extractvalue %span %span, 0
  %span_shifted = lshr i64 %span_start, %shift
  %span_byte = and i64 %span_shifted, 255
  %span_bin = getelementptr i64, ptr %bins, i64 %span_byte
  %to = load i64, ptr %span_bin
  %next_to = add i64 %to, 1
  store i64 %next_to, ptr %span_bin
  %to_slot = getelementptr %span, ptr %target, i64 %to
  store %span %span, ptr %to_slot
  %next_from = add i64 %from, 1
  %more_spans = icmp ult i64 %next_from, %count
  br i1 %more_spans, label %move, label %done
done:
  ret i64 %highest
}
