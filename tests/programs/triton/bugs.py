"""One bug in each kernel: bugs.py bug|fixed [SCENE...]. Without scenes, all those of SCENES run."""

import os
import sys
import warnings

import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

warnings.simplefilter("ignore")
BUG = tl.constexpr(sys.argv[1] == "bug")
torch.set_default_device(os.environ.get("KERNELS_ON", "cuda"))
torch.manual_seed(0)
SCENES = []


def scene(function):
    SCENES.append(function)
    return function


@triton.jit
def fetch(x_ptr, offsets, count):
    if BUG:
        # @tl-no-mask
        return tl.load(x_ptr + offsets)
    else:
        return tl.load(x_ptr + offsets, mask=offsets < count)


@triton.jit
def double(x_ptr, out, count):
    offsets = tl.program_id(0) * 128 + tl.arange(0, 128)
    # @tl-no-mask-caller
    tl.store(out + offsets, 2 * fetch(x_ptr, offsets, count), mask=offsets < count)


@scene
def no_mask():
    x, out = torch.ones(1000), torch.empty(1000)
    # @tl-no-mask-launch
    double[(8,)](x, out, 1000)
    assert out.sum() == 2000


@triton.jit
def clear_rows(out, stride, WIDTH: tl.constexpr):
    # @tl-view
    tl.store(out + tl.arange(0, 4)[:, None] * stride + tl.arange(0, WIDTH)[None, :], 0)


@scene
def strided_view():
    columns = torch.ones(4, 16)[:, :8]
    clear_rows[(1,)](columns, 8 if BUG else 16, 8)


@triton.jit
def read_words(data, out):
    # @tl-misaligned
    tl.store(out, tl.load((data + (1 if BUG else 4)).to(tl.pointer_type(tl.int32))))


@scene
def misaligned():
    read_words[(1,)](torch.zeros(16, dtype=torch.int8), torch.empty(1, dtype=torch.int32))


@triton.jit
def follow_table(table, out):
    row = tl.load(table).to(tl.pointer_type(tl.float32))
    # @tl-table
    tl.store(out, tl.load(row + (1 << 30 if BUG else 7)))


@scene
def table_of_addresses():
    row = torch.ones(8)
    follow_table[(1,)](torch.tensor([row.data_ptr()]), torch.empty(1))


@triton.jit
def either(first, second, out):
    chosen = first if tl.program_id(0) == 0 else second
    # @tl-either
    tl.store(out + tl.program_id(0), tl.load(chosen + 15))


@scene
def chosen_pointer():
    either[(2,)](torch.ones(16), torch.ones(8 if BUG else 16), torch.empty(2))


@triton.jit
def tiles(described, out):
    # @tl-descriptor
    tl.store(out, tl.sum(described.load([8, 0])))


@scene
def descriptor_too_large():
    tiles[(1,)](
        TensorDescriptor(torch.ones(12, 16), [16 if BUG else 12, 16], [16, 1], [8, 16]), torch.empty(1)
    )


@triton.autotune([triton.Config({"BLOCK": size}) for size in (16, 32, 128 if BUG else 64)], key=[])
@triton.jit
def tuned(out, BLOCK: tl.constexpr):
    # @tl-tuned
    tl.store(out + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK), 1)


@scene
def last_configuration():
    tuned[lambda meta: (triton.cdiv(64, meta["BLOCK"]),)](torch.empty(64))


@triton.jit
def inside_operator(out, BLOCK: tl.constexpr):
    # @tl-operator
    tl.atomic_add(out + tl.arange(0, BLOCK), 1)


@torch.library.custom_op("scenes::count", mutates_args=(), device_types="cuda")
def count_up(x: torch.Tensor) -> torch.Tensor:
    out = torch.empty_like(x) if BUG else torch.empty_like(x).zero_()
    inside_operator[(1,)](out, x.numel())
    return out


@scene
def custom_operator():
    count_up(torch.ones(8))


@triton.jit
def smooth(x, count):
    lanes = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    # @tl-neighbour-read
    total = tl.load(x + lanes) + tl.load(x + (lanes + (1 if BUG else 0)) % count)
    # @tl-neighbour-write
    tl.store(x + lanes, total / 2)


@scene
def in_place_stencil():
    """It is large enough to run on several threads."""
    x = torch.arange(1024.0 * 1024)
    smooth[(1024,)](x, x.numel())
    print(x.double().sum().item())


@triton.jit
def flag(out):
    if BUG or tl.program_id(0) == 0:
        # @tl-equal
        tl.store(out, 1)


@scene
def equal_writes():
    flag[(4,)](torch.zeros(1))


@triton.jit
def scatter(indices, out):
    lanes = tl.arange(0, 4)
    # @tl-lanes
    tl.store(out + tl.load(indices + lanes), lanes)


@scene
def lanes_collide():
    scatter[(1,)](torch.tensor([3, 1, 3 if BUG else 2, 0]), torch.zeros(4))


@triton.jit
def add_under_lock(lock, total, ORDER: tl.constexpr, SCOPE: tl.constexpr):
    while tl.atomic_cas(lock, 0, 1, sem="acquire", scope=SCOPE) == 1:
        pass
    # @tl-locked
    tl.store(total, tl.load(total) + 1)
    tl.debug_barrier()
    tl.atomic_xchg(lock, 0, sem=ORDER, scope=SCOPE)


@scene
def lock_without_release():
    total = torch.zeros(1)
    add_under_lock[(300,)](torch.zeros(1, dtype=torch.int32), total, "relaxed" if BUG else "release", "gpu")
    assert total == 300


@triton.jit
def count_in_own_scope(total):
    # @tl-scope
    tl.atomic_add(total, 1, scope="cta" if BUG else "gpu")


@scene
def narrow_scope():
    count_in_own_scope[(2,)](torch.zeros(1))


@triton.jit
def last_one_sums(partial, tickets, out, PROGRAMS: tl.constexpr):
    tl.store(partial + tl.program_id(0), tl.program_id(0))
    tl.debug_barrier()
    if tl.atomic_add(tickets, 1, sem="relaxed" if BUG else "acq_rel") == PROGRAMS - 1:
        # @tl-ticket
        tl.store(out, tl.sum(tl.load(partial + tl.arange(0, PROGRAMS))))


@scene
def split_reduction():
    out = torch.empty(1)
    last_one_sums[(64,)](torch.empty(64), torch.zeros(1, dtype=torch.int32), out, 64)
    assert out == 64 * 63 / 2


@triton.jit
def wait_for_next(ready, values):
    """Each program waits for the one after it, which has not started."""
    own = tl.program_id(0)
    after = 0
    if own + 1 < tl.num_programs(0):
        while tl.atomic_add(ready + own + 1, 0, sem="acquire") == 0:
            pass
        # @tl-chain
        after = tl.load(values + own + 1)
    if BUG:
        tl.atomic_xchg(ready + own, 1, sem="release")
    tl.store(values + own, after + 1)
    tl.debug_barrier()
    if not BUG:
        tl.atomic_xchg(ready + own, 1, sem="release")


@scene
def released_too_early():
    values = torch.zeros(100, dtype=torch.int32)
    wait_for_next[(100,)](torch.zeros_like(values), values)
    assert values[0] == 100


@triton.jit
def raise_to(x, top):
    """A plain read as the first guess of a compare-and-swap is no race."""
    own, seen = tl.load(x + tl.program_id(0)), tl.load(top)
    guess = seen - 1
    while guess != seen:
        guess = seen
        seen = tl.atomic_cas(top, guess, tl.maximum(guess, own))


@scene
def innocent_guess():
    top = torch.zeros(1, dtype=torch.int32)
    raise_to[(8,)](torch.arange(8, dtype=torch.int32), top)
    assert top == 7


@triton.jit
def shift_through_memory(scratch, out):
    lanes = tl.arange(0, 256)
    # @tl-own-store
    tl.store(scratch + lanes, lanes)
    same_lanes = tl.load(scratch + lanes)
    if not BUG:
        tl.debug_barrier()
    # @tl-own-load
    tl.store(out + lanes, same_lanes + tl.load(scratch + (lanes + 1) % 256))


@scene
def missing_barrier():
    shift_through_memory[(1,)](torch.empty(256), torch.empty(256))


@triton.jit
def copy(source, target, COUNT: tl.constexpr):
    tl.store(target + tl.arange(0, COUNT), tl.load(source + tl.arange(0, COUNT)))


@triton.jit
def total_of(x, out):
    # @tl-undefined-read
    numbers = tl.load(x + tl.arange(0, 16))
    # @tl-undefined-use
    tl.store(out, tl.sum(numbers))


@scene
def undefined_through_copies():
    # @tl-empty
    half, copied = torch.empty(4, 4), torch.zeros(4, 4)
    half[:, : 3 if BUG else 4] = 1
    half += 1
    copy[(1,)](half.clone().double(), copied, 16)
    total_of[(1,)](copied, torch.empty(1))


@triton.jit
def look_up(indices, table, out):
    # @tl-undefined-index
    tl.store(out, tl.load(table + tl.load(indices)))


@scene
def undefined_index():
    look_up[(1,)]((torch.empty if BUG else torch.zeros)(1, dtype=torch.int32), torch.ones(4), torch.empty(1))


@triton.jit
def largest(x, out, count):
    lanes = tl.arange(0, 16)
    numbers = tl.load(x + lanes, mask=lanes < count)
    if not BUG:
        numbers = tl.where((lanes < count) & (numbers < 0), numbers, -float("inf"))
    # @tl-no-other
    tl.store(out, tl.max(numbers))


@scene
def masked_lanes():
    largest[(1,)](-torch.ones(10), torch.empty(1), 10)


@triton.jit
def fill(out, count):
    lanes = tl.program_id(0) * 16 + tl.arange(0, 16)
    tl.store(out + lanes, 1, mask=lanes < count)


@scene
def grid_rounded_down():
    out = torch.empty(40)
    # @tl-short-grid
    fill[(40 // 16 if BUG else triton.cdiv(40, 16),)](out, 40)
    assert out[:32].sum() == 32
    # @tl-left-undefined
    out.half().max()


@triton.jit
def per_group(out, size):
    # @tl-division
    tl.store(out, 12 // size)


@scene
def division_by_zero():
    per_group[(1,)](torch.empty(1), 0 if BUG else 4)


@triton.jit
def strided(out, stride):
    # @tl-assume
    tl.assume(stride > 0)
    tl.store(out + stride, 1)


@scene
def false_assumption():
    strided[(1,)](torch.zeros(4), 0 if BUG else 2)


@triton.jit
def hinted(starts, out):
    # @tl-hint
    start = tl.multiple_of(tl.load(starts), 4)
    tl.store(out + start, 1)


@scene
def false_hint():
    hinted[(1,)](torch.tensor([6 if BUG else 4]), torch.zeros(8))


@triton.jit
def quietly_sure(x):
    # @tl-quiet-assert
    assert tl.load(x) > 0, "positive"
    tl.store(x, 5)


@scene
def assertion_without_debug():
    x = torch.tensor([0 if BUG else 1])
    quietly_sure[(1,)](x)
    assert x == 5


@triton.jit
def negate(x, out, count):
    lanes = tl.arange(0, 16)
    # @tl-override
    tl.store(out + lanes, -tl.load(x + lanes, mask=lanes < count + BUG), mask=lanes < count)


def own_neg(x):
    out = torch.empty_like(x)
    assert out.is_cuda
    negate[(1,)](x, out, x.numel())
    return out


def replaced_operator():
    library = torch.library.Library("aten", "IMPL")
    library.impl("neg", own_neg, "CUDA")
    print(torch.ones(3).neg().tolist(), torch.ones(2).cpu().neg().tolist())


def forgotten_cuda():
    copy[(1,)](torch.ones(2, device="cpu"), torch.empty(2), 2)


@triton.jit
def softmax(x, out, count):
    lanes = tl.arange(0, 16)
    numbers = tl.load(x + lanes, mask=lanes < count, other=-float("inf"))
    # @tl-overflow
    weights = tl.exp(numbers if BUG else numbers - tl.max(numbers))
    # The lanes beyond the count make a NaN, which is never stored.
    tl.store(out + lanes, weights / tl.sum(weights) + numbers * 0, mask=lanes < count)


@scene
def overflow():
    softmax[(1,)](torch.tensor([1.0, 100.0, 3.0]), torch.empty(3), 3)


@triton.jit
def square(a, out):
    places = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]
    # @tl-narrowing
    tl.store(out + places, tl.dot(tl.load(a + places), tl.load(a + places)))


@scene
def narrowing():
    a = torch.full((16, 16), 100.0, dtype=torch.float16)
    square[(1,)](a, torch.empty_like(a, dtype=torch.float16 if BUG else torch.float32))


@triton.jit
def pass_on(x, out):
    """Neither a NaN that it is given nor a constant is its doing."""
    numbers = tl.load(x + tl.arange(0, 2))
    tl.store(out + tl.arange(0, 2), tl.where(numbers == 0, float("inf"), 1 / (1 + tl.exp(-numbers))))


@scene
def innocent_values():
    for first in (float("nan"), 0.0):
        pass_on[(1,)](torch.tensor([first, -200.0]), torch.empty(2))


@triton.jit
def wait_for_nobody(ready):
    rounds = 0
    # @tl-endless
    while tl.atomic_cas(ready + tl.program_id(0), 1, 2) == 0:
        rounds += 1
        tl.store(ready + 3, 1)


def endless():
    wait_for_nobody[(3,)](torch.tensor([1, 0, 1, 0], dtype=torch.int32))


@triton.jit
def count_for_ever(total):
    # @tl-busy
    while tl.atomic_add(total, 2) != 1:
        pass


def busy():
    count_for_ever[(1,)](torch.zeros(1, dtype=torch.int32))


@triton.jit
def search(x, out):
    place = 0
    # @tl-search
    while tl.load(x + place) != 5:
        place += 1
    tl.store(out, place)


@scene
def lost_search():
    search[(1,)](torch.tensor([1, 2, 3 if BUG else 5]), torch.zeros(1))


@triton.jit(debug=True)
def insist(x):
    numbers = tl.load(x + tl.program_id(0) * 2 + tl.arange(0, 2))
    tl.device_print("seen", numbers)
    # @tl-assert
    tl.device_assert(numbers < 3, 'less than "3"')


def failed_assertion():
    insist[(2,)](torch.arange(4))


@triton.jit
def assembled(out):
    lanes = tl.arange(0, 4)
    # @tl-assembly
    tl.store(out + lanes, tl.inline_asm_elementwise("brev.b32 $0, $1;", "=r,r", [lanes], tl.int32, True, 1))


def inline_assembly():
    assembled[(1,)](torch.zeros(4))


if __name__ == "__main__":
    for chosen in [globals()[name] for name in sys.argv[2:]] or SCENES:
        chosen()
