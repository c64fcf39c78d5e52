"""Host memory around non-blocking uploads. The functions called bad_... change it too early."""

import ctypes
import mmap
import threading
import time

import numpy as np
import pyopencl as cl

context = cl.create_some_context(interactive=False)
flags = cl.mem_flags
COMPLETE = cl.command_execution_status.COMPLETE
queue, other = cl.CommandQueue(context), cl.CommandQueue(context)
loose = cl.CommandQueue(context, properties=cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE)
bump = cl.Program(context, "kernel void bump(global int* a) { ++a[get_global_id(0)]; }").build().bump
scenes = []
scene = scenes.append
events = []  # one of pyopencl's waits when it is dropped


def copy(on, *sides, **options):
    events.append(cl.enqueue_copy(on, *sides, is_blocking=False, **options))
    return events[-1]


def filled():
    return cl.Buffer(context, flags.COPY_HOST_PTR, hostbuf=np.zeros(64, np.int32))


def upload_rectangle(host, buffer):
    places = {"buffer_origin": (0, 0), "host_origin": (8, 2), "buffer_pitches": (32,), "host_pitches": (32,)}
    copy(queue, buffer, host, region=(8, 3), **places)


def upload_image(host):
    pixel = cl.ImageFormat(cl.channel_order.R, cl.channel_type.FLOAT)
    image = cl.Image(context, flags.READ_ONLY, pixel, shape=(4, 4))
    copy(queue, image, host, origin=(0, 0), region=(4, 4), pitches=(32,))


def view_of(pages):
    return (ctypes.c_char * 256).from_address(np.frombuffer(pages, np.uint8).ctypes.data)


@scene
def bad_refilled(host, buffer):
    copy(queue, buffer, host)
    host[63] = 1


@scene
def bad_although_the_driver_was_quick(host, buffer):
    copy(queue, buffer, host)
    queue.flush()
    time.sleep(0.02)
    host[0] = 1


@scene
def bad_and_restored_before_the_wait(host, buffer):
    for value in (1, 2, 1):
        host[:] = value
        copy(queue, buffer, host)


@scene
def bad_wait_for_another_queue(host, buffer):
    copy(queue, buffer, host)
    other.finish()
    host[0] = 1


@scene
def bad_wait_in_a_queue_without_order(host, buffer):
    copy(loose, buffer, host)
    cl.enqueue_copy(loose, host.copy(), filled())
    host[0] = 1


@scene
def bad_before_a_read_into_it(host, buffer):
    copy(queue, buffer, host)
    host[0] = 1
    copy(queue, host, buffer)


@scene
def bad_pinned(_, buffer):
    pinned = cl.Buffer(context, flags.ALLOC_HOST_PTR, 256)
    host, _ = cl.enqueue_map_buffer(queue, pinned, cl.map_flags.WRITE, 0, (64,), np.int32)
    host[:] = 0
    copy(queue, buffer, host)
    host[5] = 1
    host.base.release(queue)


@scene
def bad_rectangle(host, buffer):
    upload_rectangle(host, buffer)
    host[4 * 8 + 3] = 1


@scene
def beside_a_rectangle(host, buffer):
    upload_rectangle(host, buffer)
    host[[2, 2 * 8 + 1, 3 * 8 + 4, 5 * 8 + 2]] = 1


@scene
def bad_image(host, _):
    upload_image(host)
    host[3 * 8 + 3] = 1


@scene
def beside_an_image(host, _):
    upload_image(host)
    host[[4, 4 * 8]] = 1


@scene
def bad_into_shared_memory(host, _):
    shared = cl.SVM(cl.csvm_empty(context, 64, np.int32))
    copy(queue, shared, host)
    host[1] = 1
    queue.finish()


@scene
def bad_unmapped(_, buffer):
    pages, after = mmap.mmap(-1, 4096), mmap.mmap(-1, 4096)
    # These views do not keep their pages alive.
    copy(queue, buffer, view_of(pages))
    # The driver must be done with them, without the program having asked it.
    after[0] = 1
    copy(queue, view_of(after), filled())
    queue.flush()
    while after[0]:
        time.sleep(0.001)
    pages.close()
    queue.finish()


@scene
def two_halves(host, buffer):
    copy(queue, buffer, host[:32])
    host[32:] = 1
    copy(queue, buffer, host[32:])


@scene
def same_values_again(host, buffer):
    copy(queue, buffer, host)
    host[:] = 0


@scene
def after_each_kind_of_wait(host, buffer):
    def poll(event):
        queue.flush()
        while event.command_execution_status != COMPLETE:
            time.sleep(0.001)

    def call_back(event):
        told = threading.Event()
        event.set_callback(COMPLETE, lambda _: told.set())
        queue.flush()
        told.wait()

    def in_a_thread(event):
        thread = threading.Thread(target=event.wait)
        thread.start()
        thread.join()

    def through_another_queue(event):
        queue.flush()
        cl.enqueue_barrier(other, wait_for=[event])
        other.finish()

    for wait in (
        lambda event: event.wait(),
        lambda _: queue.finish(),
        lambda _: bump(queue, (64,), None, buffer).wait(),
        lambda _: cl.enqueue_copy(queue, np.empty(64, np.int32), buffer),
        lambda _: poll(cl.enqueue_marker(queue)),
        poll,
        call_back,
        in_a_thread,
        through_another_queue,
    ):
        wait(copy(queue, buffer, host))
        host += 1


@scene
def blocking(host, buffer):
    cl.enqueue_copy(queue, buffer, host)
    host[0] = 1


@scene
def there_and_back_again(host, buffer):
    gate = cl.UserEvent(context)
    cl.enqueue_barrier(queue, wait_for=[gate])
    for _ in range(3):
        copy(queue, buffer, host)
        bump(queue, (64,), None, buffer)
        copy(queue, host, buffer)
    gate.set_status(COMPLETE)


@scene
def written_by_a_kernel_in_place(host, buffer):
    gate, in_place = cl.UserEvent(context), cl.Buffer(context, flags.USE_HOST_PTR, hostbuf=host)
    bump(queue, (64,), None, in_place, wait_for=[gate])
    copy(queue, buffer, host)
    gate.set_status(COMPLETE)
    queue.finish()


for play in scenes:
    play(np.zeros(64, np.int32), filled())
    for one in (queue, other, loose):
        one.finish()
    print(play.__name__)
