"""What the host reads back. The functions called unset_... get undefined bytes that are no padding."""

import numpy as np
import pyopencl as cl

SOURCE = """#define I get_global_id(0)
typedef struct { char tag; double value; float3 place; } Item;
kernel void put(global int* to) { to[I] = 1; }
kernel void shifted(global int* to) {
  local int tile[9];
  tile[get_local_id(0)] = 1;
  barrier(CLK_LOCAL_MEM_FENCE);
  to[I] = tile[get_local_id(0) + 1];
}
kernel void items(global Item* to, int has_value) {
  Item item;
  item.tag = 1;
  item.place = 2;
  if (has_value) item.value = 3;
  to[I] = item;
}
kernel void lanes(global float3* to) { to[I].x = 1; to[I].y = 2; to[I].z = 3; }
"""
SIZE = 256
context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
loose = cl.CommandQueue(context, properties=cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE)
program = cl.Program(context, SOURCE).build()
READ, WRITE = cl.map_flags.READ, cl.map_flags.WRITE
scenes = []
scene = scenes.append


def fresh():
    return cl.Buffer(context, cl.mem_flags.READ_WRITE, SIZE)


def launch(name, size, *arguments):
    return cl.Kernel(program, name)(queue, (size,), (8,), *arguments)


def read(buffer, size=SIZE, on=queue, **options):
    return cl.enqueue_copy(on, np.empty(size, np.uint8), buffer, **options)


def read_columns(buffer, width):
    read(buffer, buffer_origin=(0, 0), host_origin=(0, 0), region=(width, 4), buffer_pitches=(64,))


def write_columns(buffer, width):
    places = {"buffer_origin": (0, 0), "host_origin": (0, 0), "buffer_pitches": (64,)}
    cl.enqueue_copy(queue, buffer, np.zeros(SIZE, np.uint8), region=(width, 4), **places)


def map_and_unmap(buffer, access):
    view, _ = cl.enqueue_map_buffer(queue, buffer, access, 0, (SIZE,), np.uint8)
    view.base.release(queue)


@scene
def unset_never_written(buffer):
    read(buffer)


@scene
def unset_tail_read_three_times(buffer):
    launch("put", 56, buffer)
    read(buffer)
    read(buffer, on=loose)
    map_and_unmap(buffer, READ)


@scene
def unset_from_local_memory(buffer):
    launch("shifted", 64, buffer)
    read(buffer, on=loose, is_blocking=False, wait_for=[cl.enqueue_marker(queue)]).wait()


@scene
def unset_mapped(buffer):
    launch("put", 8, buffer)
    map_and_unmap(buffer, READ | WRITE)


@scene
def unset_in_a_sub_buffer(buffer):
    launch("put", 40, buffer)
    read(buffer.get_sub_region(128, 128), 128)


@scene
def unset_column(buffer):
    write_columns(buffer, 40)
    read_columns(buffer, 44)


@scene
def unset_member(buffer):
    launch("items", 8, buffer, np.int32(0))
    read(buffer)


@scene
def only_the_written_part(buffer):
    launch("put", 56, buffer)
    read(buffer, 224)


@scene
def only_the_written_columns(buffer):
    write_columns(buffer, 40)
    read_columns(buffer, 40)


@scene
def padding_of_structs(buffer):
    launch("items", 8, buffer, np.int32(1))
    read(buffer)
    map_and_unmap(buffer, READ)


@scene
def padding_after_a_copy(buffer):
    launch("items", 8, buffer, np.int32(1))
    copied = fresh()
    cl.enqueue_copy(queue, copied, buffer, byte_count=224, dst_offset=8)
    read(copied, 224, src_offset=8)


@scene
def fourth_lane(buffer):
    launch("lanes", 16, buffer)
    read(buffer)


@scene
def mapped_to_be_filled(buffer):
    map_and_unmap(buffer, READ | WRITE)
    read(buffer)


@scene
def mapped_as_pinned_memory(buffer):
    map_and_unmap(buffer, READ)


@scene
def written_after_the_enqueue(buffer):
    gate = cl.UserEvent(context)
    pending = read(buffer, on=loose, is_blocking=False, wait_for=[gate])
    launch("put", 64, buffer).wait()
    gate.set_status(cl.command_execution_status.COMPLETE)
    pending.wait()


for play in scenes:
    play(fresh())
    queue.finish()
