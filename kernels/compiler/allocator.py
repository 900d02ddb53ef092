"""A replacement for Numba's memory runtime, in LLVM's language, for code that one thread runs at a time.

Its state is a few globals, and each thread loads a copy of the code, so nothing is atomic or locked. A freed block
waits in a list of its size. Every block is also on one chain, so that all can be freed after an exception, which
Numba's own code would leak.

A block starts with Numba's MemInfo, whose first word counts its references. Its data follow on the next cache line.
"""

import re

RELEASE = "mcverify_release"  # int64(): frees everything, and says whether an allocation has failed
NUMBAS_FREE = "mcverify_numbas_free"  # the loader must define it

_OFFSETS = {
    "raw": -8,  # what malloc returned
    "destructor": 8,
    "argument": 16,  # of the destructor
    "next_free": 16,  # while the block waits in its list
    "data": 24,
    "bytes": 32,
    "kind": 40,  # 1 for an array, 2 if it may have a destructor, 0 for an array of Numba's that a kernel has returned
    "chain": 48,
    "list": 56,  # of the free blocks of its size
}


def _with_fields(text: str) -> str:
    """Lets a line end in `%block->field`, for the address of that field."""

    def expanded(line: re.Match[str]) -> str:
        start, block, field = line.groups()
        address = f"%at.{line.start()}"
        return f"  {address} = getelementptr i8, ptr {block}, i64 {_OFFSETS[field]}\n{start}{address}"

    return re.sub(r"^(.* )(%\w+)->(\w+)$", expanded, text, flags=re.MULTILINE)


RUNTIME = _with_fields("""
define void @NRT_incref(ptr %block) alwaysinline {
  %is_null = icmp eq ptr %block, null
  br i1 %is_null, label %done, label %count
count:
  %old = load i64, ptr %block
  %new = add i64 %old, 1
  store i64 %new, ptr %block
  br label %done
done:
  ret void
}

define void @NRT_decref(ptr %block) alwaysinline {
  %is_null = icmp eq ptr %block, null
  br i1 %is_null, label %done, label %count
count:
  %old = load i64, ptr %block
  %new = sub i64 %old, 1
  store i64 %new, ptr %block
  %is_last = icmp eq i64 %new, 0
  br i1 %is_last, label %free, label %done
free:
  %kind = load i64, ptr %block->kind
  %is_plain = icmp eq i64 %kind, 1
  br i1 %is_plain, label %plain, label %other
plain:
  call void @set_aside(ptr %block)
  br label %done
other:
  call void @NRT_MemInfo_call_dtor(ptr %block) cold
  br label %done
done:
  ret void
}

define ptr @NRT_MemInfo_data_fast(ptr %block) alwaysinline {
  %data = load ptr, ptr %block->data
  ret ptr %data
}

@free_lists = internal global [65 x ptr] zeroinitializer
@chain = internal global ptr null
@has_failed = internal global i64 0

declare ptr @malloc(i64)
declare void @free(ptr)
declare void @mcverify_numbas_free(ptr)
declare i64 @llvm.ctlz.i64(i64, i1)
declare i64 @llvm.umin.i64(i64, i64)
declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)

define internal ptr @new_block(i64 %class) noinline cold {
  %possible = call i64 @llvm.umin.i64(i64 %class, i64 62)
  %capacity = shl i64 1, %possible
  %bytes = add i64 %capacity, 136
  %raw = call ptr @malloc(i64 %bytes)
  %is_null = icmp eq ptr %raw, null
  br i1 %is_null, label %fail, label %link
fail:
  store i64 1, ptr @has_failed
  ret ptr null
link:
  %address = ptrtoint ptr %raw to i64
  %beyond = add i64 %address, 71
  %aligned = and i64 %beyond, -64
  %skip = sub i64 %aligned, %address
  %block = getelementptr i8, ptr %raw, i64 %skip
  store ptr %raw, ptr %block->raw
  %others = load ptr, ptr @chain
  store ptr %others, ptr %block->chain
  store ptr %block, ptr @chain
  %list = getelementptr ptr, ptr @free_lists, i64 %class
  store ptr %list, ptr %block->list
  store ptr null, ptr %block->destructor
  store i64 1, ptr %block->kind
  ret ptr %block
}

define internal ptr @take(i64 %bytes) alwaysinline {
entry:
  %at_least_a_line = or i64 %bytes, 63
  %zeros = call i64 @llvm.ctlz.i64(i64 %at_least_a_line, i1 true)
  %class = sub i64 64, %zeros
  %list = getelementptr ptr, ptr @free_lists, i64 %class
  %waiting = load ptr, ptr %list
  %is_empty = icmp eq ptr %waiting, null
  br i1 %is_empty, label %grow, label %reuse
reuse:
  %next = load ptr, ptr %waiting->next_free
  store ptr %next, ptr %list
  br label %start
grow:
  %fresh = call ptr @new_block(i64 %class)
  %is_null = icmp eq ptr %fresh, null
  br i1 %is_null, label %fail, label %start
fail:
  ret ptr null
start:
  %block = phi ptr [%waiting, %reuse], [%fresh, %grow]
  store i64 1, ptr %block
  %data = getelementptr i8, ptr %block, i64 64
  store ptr %data, ptr %block->data
  ret ptr %block
}

define ptr @NRT_MemInfo_alloc_aligned(i64 %bytes, i32 %alignment) alwaysinline {
  %block = call ptr @take(i64 %bytes)
  ret ptr %block
}

define ptr @NRT_MemInfo_alloc_dtor(i64 %bytes, ptr %destructor) noinline {
  %block = call ptr @take(i64 %bytes)
  %is_null = icmp eq ptr %block, null
  br i1 %is_null, label %done, label %describe
describe:
  store ptr %destructor, ptr %block->destructor
  store i64 %bytes, ptr %block->bytes
  store i64 2, ptr %block->kind
  br label %done
done:
  ret ptr %block
}

define ptr @NRT_MemInfo_alloc(i64 %bytes) {
  %block = call ptr @NRT_MemInfo_alloc_dtor(i64 %bytes, ptr null)
  ret ptr %block
}

define internal void @destroy(ptr %block) alwaysinline {
  %destructor = load ptr, ptr %block->destructor
  %has_none = icmp eq ptr %destructor, null
  br i1 %has_none, label %done, label %run
run:
  store ptr null, ptr %block->destructor
  %argument = load ptr, ptr %block->argument
  %data = load ptr, ptr %block->data
  %bytes = load i64, ptr %block->bytes
  call void %destructor(ptr %data, i64 %bytes, ptr %argument)
  br label %done
done:
  ret void
}

define void @NRT_MemInfo_call_dtor(ptr %block) noinline {
  %kind = load i64, ptr %block->kind
  %is_ours = icmp ne i64 %kind, 0
  br i1 %is_ours, label %ours, label %numbas
numbas:
  call void @mcverify_numbas_free(ptr %block)
  ret void
ours:
  call void @destroy(ptr %block)
  store i64 1, ptr %block->kind
  call void @set_aside(ptr %block)
  ret void
}

define internal void @set_aside(ptr %block) alwaysinline {
  %list = load ptr, ptr %block->list
  %next = load ptr, ptr %list
  store ptr %next, ptr %block->next_free
  store ptr %block, ptr %list
  ret void
}

define ptr @NRT_Allocate(i64 %bytes) noinline {
  %block = call ptr @NRT_MemInfo_alloc(i64 %bytes)
  %is_null = icmp eq ptr %block, null
  %data = getelementptr i8, ptr %block, i64 64
  %result = select i1 %is_null, ptr null, ptr %data
  ret ptr %result
}

define void @NRT_Free(ptr %data) noinline {
  %is_null = icmp eq ptr %data, null
  br i1 %is_null, label %done, label %free
free:
  %block = getelementptr i8, ptr %data, i64 -64
  call void @NRT_MemInfo_call_dtor(ptr %block)
  br label %done
done:
  ret void
}

; A list or a set keeps its items in a second block, which can be replaced by a larger one.
define internal void @free_items(ptr %data, i64 %bytes, ptr %destructor) {
  %has_none = icmp eq ptr %destructor, null
  br i1 %has_none, label %free, label %run
run:
  call void %destructor(ptr %data)
  br label %free
free:
  call void @NRT_Free(ptr %data)
  ret void
}

define ptr @NRT_MemInfo_varsize_alloc(ptr %block, i64 %bytes) noinline {
  %data = call ptr @NRT_Allocate(i64 %bytes)
  store ptr %data, ptr %block->data
  store i64 %bytes, ptr %block->bytes
  ret ptr %data
}

define ptr @NRT_MemInfo_new_varsize_dtor(i64 %bytes, ptr %destructor) noinline {
  %block = call ptr @NRT_MemInfo_alloc_dtor(i64 0, ptr @free_items)
  %is_null = icmp eq ptr %block, null
  br i1 %is_null, label %fail, label %items
fail:
  ret ptr null
items:
  store ptr %destructor, ptr %block->argument
  %data = call ptr @NRT_MemInfo_varsize_alloc(ptr %block, i64 %bytes)
  %has_no_data = icmp eq ptr %data, null
  %result = select i1 %has_no_data, ptr null, ptr %block
  ret ptr %result
}

define ptr @NRT_MemInfo_new_varsize(i64 %bytes) {
  %block = call ptr @NRT_MemInfo_new_varsize_dtor(i64 %bytes, ptr null)
  ret ptr %block
}

define ptr @NRT_MemInfo_varsize_realloc(ptr %block, i64 %bytes) noinline {
  %old = load ptr, ptr %block->data
  %old_bytes = load i64, ptr %block->bytes
  %new = call ptr @NRT_MemInfo_varsize_alloc(ptr %block, i64 %bytes)
  %is_null = icmp eq ptr %new, null
  br i1 %is_null, label %done, label %move
move:
  %common = call i64 @llvm.umin.i64(i64 %bytes, i64 %old_bytes)
  call void @llvm.memcpy.p0.p0.i64(ptr %new, ptr %old, i64 %common, i1 false)
  call void @NRT_Free(ptr %old)
  br label %done
done:
  ret ptr %new
}

define void @NRT_MemInfo_varsize_free(ptr %block, ptr %data) noinline {
  call void @NRT_Free(ptr %data)
  %current = load ptr, ptr %block->data
  %is_current = icmp eq ptr %current, %data
  %left = select i1 %is_current, ptr null, ptr %current
  store ptr %left, ptr %block->data
  ret void
}

; Destructors run first, since a dictionary holds memory of its own. A list's is all on the chain.
define i64 @mcverify_release() noinline {
entry:
  %has_failed = load i64, ptr @has_failed
  %first = load ptr, ptr @chain
  br label %visit
visit:
  %live = phi ptr [%first, %entry], [%next_live, %advance]
  %is_visited = icmp eq ptr %live, null
  br i1 %is_visited, label %sweep, label %inspect
inspect:
  %destructor = load ptr, ptr %live->destructor
  %is_list = icmp eq ptr %destructor, @free_items
  br i1 %is_list, label %advance, label %finish
finish:
  call void @destroy(ptr %live)
  br label %advance
advance:
  %next_live = load ptr, ptr %live->chain
  br label %visit
sweep:
  %block = phi ptr [%first, %visit], [%next, %free]
  %is_swept = icmp eq ptr %block, null
  br i1 %is_swept, label %done, label %free
free:
  %next = load ptr, ptr %block->chain
  %raw = load ptr, ptr %block->raw
  call void @free(ptr %raw)
  br label %sweep
done:
  store ptr null, ptr @chain
  store [65 x ptr] zeroinitializer, ptr @free_lists
  store i64 0, ptr @has_failed
  ret i64 %has_failed
}
""")
